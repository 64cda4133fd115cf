"""Tensors with a JSON header, in safetensors: a format that cannot run code."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from surefoot.errors import InputError, shown
from surefoot.files.atomic import write_bytes
from surefoot.runs.layout import FORMAT_VERSION, check_format_version


def snapshot(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Copies on the CPU that share no memory, as tied weights would."""
    return {
        name: tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }


def write_tensors(path: Path, tensors: Mapping[str, Tensor], about: Mapping[str, Any]) -> None:
    header = {"surefoot": json.dumps({"format_version": FORMAT_VERSION, **about})}
    write_bytes(path, safetensors.torch.save(snapshot(tensors), header))


def read_tensors(path: Path, fix: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """`fix` is what to tell the user if the file is damaged."""
    try:
        with safetensors.safe_open(path, "pt") as stored:
            about = json.loads((stored.metadata() or {})["surefoot"])
            check_format_version(about.get("format_version"), path)
            return {name: stored.get_tensor(name).clone() for name in stored.keys()}, about  # noqa: SIM118
    except (safetensors.SafetensorError, json.JSONDecodeError, KeyError) as error:
        raise InputError(f"{shown(path)} is damaged ({error}). {fix}") from error

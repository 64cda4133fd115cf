"""Samples from Python: an (x, y) pair, a DataFrame or a list of strings; and npz files."""

from pathlib import Path
from typing import Any

import numpy as np

from surefoot.arrays import Array, as_array
from surefoot.data.corpus import Corpus
from surefoot.data.parts import Part, row_ids
from surefoot.errors import InputError
from surefoot.files.cache import digest
from surefoot.files.npz import read_npz

_CHANNELS = (1, 3, 4)


def part_from_arrays(x: Any, y: Any) -> Part:
    inputs, labels = as_inputs(x), label_names(y)
    if len(inputs) != len(labels):
        raise InputError(
            f"There are {len(inputs):,} samples and {len(labels):,} labels. Give a label a sample."
        )
    return Part(inputs, labels, row_ids(len(labels)), digest(inputs))


def read_npz_corpus(path: Path) -> Corpus:
    arrays = read_npz(path, ("x_train", "y_train"))

    def part(split: str) -> Part | None:
        x, y = arrays.get(f"x_{split}"), arrays.get(f"y_{split}")
        if (x is None) != (y is None):
            raise InputError(f"{path} has only one of x_{split} and y_{split}. Save both.")
        return None if x is None else part_from_arrays(x, y)

    train = part_from_arrays(arrays["x_train"], arrays["y_train"])
    return Corpus(path.stem, train, part("val"), part("test"))


def as_inputs(x: Any) -> Array:
    """Features as float32; images channels-last, as uint8 where that loses nothing."""
    inputs = as_array(x, "samples")
    if inputs.ndim not in (2, 3, 4) or inputs.size == 0:
        raise InputError(
            f"The samples have shape {inputs.shape}. Give samples × features, samples × height × "
            "width, or images with a channel axis, and one sample at least."
        )
    inputs = _numbers(inputs)
    if inputs.ndim == 3:
        inputs = inputs[..., None]
    elif inputs.ndim == 4 and inputs.shape[3] not in _CHANNELS:
        channels_first = inputs.shape[1] in _CHANNELS or inputs.shape[1] < inputs.shape[3]
        inputs = inputs.transpose(0, 2, 3, 1) if channels_first else inputs
    dtype = np.uint8 if inputs.ndim == 4 and _are_bytes(inputs) else np.float32
    return np.require(inputs, dtype, ["C", "W"])


def _numbers(inputs: Array) -> Array:
    if inputs.dtype.kind in "biu":
        return inputs
    try:
        with np.errstate(over="ignore"):
            inputs = inputs.astype(np.float32, copy=False)
    except (ValueError, TypeError) as error:
        raise InputError(f"The samples are not all numbers ({error}). Encode them.") from error
    usable = np.isfinite(inputs).reshape(len(inputs), -1).all(axis=1)
    if not usable.all():
        raise InputError(
            f"Sample {usable.argmin()} holds NaN or infinity. Fill it in or remove it."
        )
    return inputs


def _are_bytes(inputs: Array) -> bool:
    if inputs.dtype == np.uint8:
        return True
    in_range = inputs.min() >= 0 and inputs.max() <= 255
    return bool(in_range and (inputs.astype(np.uint8) == inputs).all())


def label_names(y: Any) -> Array:
    labels = as_array(y, "labels")
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise InputError(
            f"The labels have shape {labels.shape}. Give one class a sample; for one-hot rows, "
            "y.argmax(1)."
        )
    if labels.dtype.kind == "f":
        whole = np.isfinite(labels) & (labels == np.round(labels))
        if not whole.all():
            raise InputError(
                f"Sample {whole.argmin()} has the label {labels[whole.argmin()]}, which is no "
                "class. Give whole numbers or names."
            )
        labels = labels.astype(np.int64)
    if labels.dtype.kind == "O":
        for row, label in enumerate(labels):
            if not isinstance(label, str | int | np.integer | np.bool_):
                raise InputError(f"Sample {row} has the label {label}. Label it or remove it.")
    return labels.astype(str)


def is_strings(value: Any) -> bool:
    """Whether this is a list, array or Series of texts or paths."""
    is_flat = isinstance(value, list | tuple) or len(getattr(value, "shape", ())) == 1
    return is_flat and any(isinstance(item, str | Path) for item in value)

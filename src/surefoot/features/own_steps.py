"""The steps that a pretrained model's own library takes around it, read from the model's files.

They are plain JSON, and are stored with a run. A run without them predicts as it always did: with
the first token or the mean of all, and with the processor's mean and standard deviation.
"""

import json
import re
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from surefoot.errors import InputError
from surefoot.features.hub import POOLING, Pinned, is_whole

Steps = dict[str, Any]
MOST_TOKENS = 256

_POOLINGS = {
    "cls": "cls_token",
    "max": "max_tokens",
    "mean": "mean_tokens",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean": "weightedmean_tokens",
    "lasttoken": "lasttoken",
}
"""Sentence Transformers' names today, and in its older files, in the order that it joins them."""
_ACTIVATIONS = {
    kind.__name__: kind for kind in (nn.Identity, nn.Tanh, nn.ReLU, nn.GELU, nn.Sigmoid)
}
# The first E5 models need a prompt, and say so only in their read-mes.
_E5 = re.compile(r"(^|[/-])e5-(small|base|large)(-v2|-unsupervised)?$")


def own_steps(pinned: Pinned, reads_text: bool) -> Steps | None:
    """None where the usual steps are the model's own."""
    if not reads_text:
        processor = _settings(pinned.folder / "preprocessor_config.json")
        divides_twice = processor.get("include_top", "EfficientNet" in str(processor))
        steps = {"include_top": divides_twice, "rescale_offset": processor.get("rescale_offset")}
        return {name: True for name, is_on in steps.items() if is_on} or None
    steps = _text_steps(pinned)
    # Files that are fetched later must not change what a trained model is given.
    return None if steps == usual_text_steps(pinned) and is_whole(pinned) else steps


def usual_text_steps(pinned: Pinned) -> Steps:
    takes_first = _settings(pinned.folder / POOLING).get("pooling_mode_cls_token")
    return {"pooling": ["cls" if takes_first else "mean"]}


def _text_steps(pinned: Pinned) -> Steps:
    listed = _settings(pinned.folder / "modules.json") or []
    modules = [(module["type"].rpartition(".")[2], module["path"]) for module in listed]
    while modules and modules[-1][0] in ("Normalize", "Dropout"):
        modules.pop()  # the head standardizes its inputs anyway
    for kind, path in modules:
        if kind not in ("Transformer", "Pooling", "Dense", "Normalize", "Dropout"):
            raise InputError(f"`model`: {pinned.name} has a {kind} module. Give another model.")
        needed = ["config.json", *["model.safetensors"] * (kind == "Dense")]
        for name in needed if kind in ("Pooling", "Dense") else ():
            if not (pinned.folder / path / name).is_file():
                raise InputError(
                    f"`model`: this copy of {pinned.name} lacks {path}/{name}. Fetch it whole, "
                    "with a network, or give another model."
                )
    folder = next((path for kind, path in modules if kind == "Pooling"), Path(POOLING).parent)
    pooling = _settings(pinned.folder / folder / "config.json")
    modes = pooling.get("pooling_mode") or [
        mode for mode, old in _POOLINGS.items() if pooling.get(f"pooling_mode_{old}")
    ]
    modes = [modes] if isinstance(modes, str) else modes or ["mean"]
    if not set(modes) <= set(_POOLINGS):
        raise InputError(f"`model`: {pinned.name} pools by {modes}. Give another model.")
    prompt, own = _prompt(pinned), _settings(pinned.folder / "sentence_bert_config.json")
    most_tokens = own.get("max_seq_length") or MOST_TOKENS
    steps = {
        "pooling": modes,
        "layers": [
            path if kind == "Dense" else None
            for kind, path in modules
            if kind in ("Dense", "Normalize")
        ],
        "prompt": prompt,
        "pools_without_prompt": bool(prompt) and not pooling.get("include_prompt", True),
        "lower_case": own.get("do_lower_case"),
        "most_tokens": most_tokens < MOST_TOKENS and most_tokens,
    }
    return {name: value for name, value in steps.items() if value}


def _prompt(pinned: Pinned) -> str:
    about = _settings(pinned.folder / "config_sentence_transformers.json")
    prompts = {name.lower(): text for name, text in (about.get("prompts") or {}).items()}
    origin = _settings(pinned.folder / "config.json").get("_name_or_path") or ""
    is_e5 = _E5.search(pinned.name) or _E5.search(origin) or prompts.get("query") == "query: "
    default = prompts.get((about.get("default_prompt_name") or "classification").lower())
    return default or ("query: " if is_e5 else "")


def _settings(file: Path) -> Any:
    try:
        return json.loads(file.read_bytes()) if file.is_file() else {}
    except ValueError as error:
        raise InputError(f"`model`: {file} is damaged ({error}). Fetch it again.") from error


def pooled(states: Tensor, mask: Tensor, mode: str) -> Tensor:
    """One vector a text. `mask` marks the tokens that count, which stand together."""
    places = torch.arange(1, mask.shape[1] + 1, device=mask.device)
    if mode == "max":
        return states.masked_fill(~mask[..., None], -1e9).amax(dim=1)
    weights = mask * places if mode == "weightedmean" else mask
    if mode in ("cls", "lasttoken"):
        counted = mask.long().cumsum(dim=1)
        weights = mask & (counted == (1 if mode == "cls" else counted[:, -1:]))
    total = weights.sum(dim=1, keepdim=True).clamp_min(1)
    total = total.sqrt() if mode == "mean_sqrt_len_tokens" else total
    return (states * weights[..., None]).sum(dim=1) / total


class _Normalize(nn.Module):
    def forward(self, vectors: Tensor) -> Tensor:
        return nn.functional.normalize(vectors)


def layer_after_pooling(pinned: Pinned, path: str | None) -> nn.Module:
    """The Dense module in that folder; with None, scaling to unit length."""
    from safetensors.torch import load_file

    if path is None:
        return _Normalize()
    about = _settings(pinned.folder / path / "config.json")
    activation = _ACTIVATIONS.get(about.get("activation_function", "Tanh").rpartition(".")[2])
    if activation is None or about.get("use_residual"):
        raise InputError(f"`model`: {path} of {pinned.name} is not supported. Give another model.")
    linear = nn.Linear(about["in_features"], about["out_features"], about.get("bias", True))
    weights = load_file(pinned.folder / path / "model.safetensors")
    linear.load_state_dict({name.removeprefix("linear."): w for name, w in weights.items()})
    return nn.Sequential(linear, activation())

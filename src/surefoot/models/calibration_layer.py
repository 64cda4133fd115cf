"""A stored recalibrator as torch operations, so that it can be exported with its network."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

_SHORTEST_STRETCH = 1e-6


def recalibrate(logits: Tensor, stored: Mapping[str, Any] | None) -> Tensor:
    if stored is None:
        return logits
    match stored["method"]:
        case "temperature":
            return logits / float(stored["temperature"])
        case "noise-aware":
            return _noise_aware(logits / float(stored["temperature"]), stored)
        case "vector":
            scale, bias = (torch.tensor(stored[name]) for name in ("scale", "bias"))
            return logits.log_softmax(dim=1) * scale + bias
        case "platt":
            return _mapped(logits, lambda odds: stored["slope"] * odds + stored["intercept"])
        case "isotonic":
            return _mapped(logits, lambda odds: _interpolate(odds, stored))
    raise NotImplementedError(stored["method"])


def _noise_aware(scaled: Tensor, stored: Mapping[str, Any]) -> Tensor:
    if not (stored["given_label"] and stored["rate"]):
        return scaled
    probs, rate = scaled.softmax(dim=1), float(stored["rate"])
    if stored["matrix"] is None:
        return ((1 - rate) * probs + rate / scaled.shape[1]).log()
    return (probs @ torch.tensor(stored["matrix"])).log()


def _mapped(logits: Tensor, map_: Callable[[Tensor], Tensor]) -> Tensor:
    if logits.shape[1] == 2:
        mapped = map_(logits[:, 1] - logits[:, 0])
        return torch.stack([torch.zeros_like(mapped), mapped], dim=1)
    mapped = map_(_log_odds(logits))
    return -(-mapped).relu() - (1 + (-mapped.abs()).exp()).log()


def _log_odds(logits: Tensor) -> Tensor:
    """The top class's come from the others' sum, because its own probability may round to 1."""
    logs = logits.log_softmax(dim=1)
    is_top = torch.arange(logits.shape[1]) == logits.argmax(dim=1, keepdim=True)
    others = torch.where(is_top, -1e30, logs)
    rest = torch.where(is_top, others.logsumexp(dim=1, keepdim=True), (1 - others.exp()).log())
    return logs - rest


def _interpolate(odds: Tensor, stored: Mapping[str, Any]) -> Tensor:
    knots, values = stored["knots"], stored["values"]
    stretches = [max(b - a, _SHORTEST_STRETCH) for a, b in pairwise(knots)]
    rises = [b - a for a, b in pairwise(values)]
    shares = ((odds[..., None] - torch.tensor(knots[:-1])) / torch.tensor(stretches)).clamp(0, 1)
    return (shares * torch.tensor(rises)).sum(dim=-1) + float(values[0])

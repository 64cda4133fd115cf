"""The unfamiliar flag as torch operations, which are traced for the export."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from surefoot.decisions.unfamiliar import FURTHEST, NEIGHBOURS, Detector, Space
from surefoot.features.terms import PADDING


def flag(
    detector: Detector, false_alarms: float, inputs: Tensor, logits: Tensor, skipped: Tensor | None
) -> dict[str, Tensor]:
    """As `Detector.columns`."""
    points, rows = _points(detector.space, inputs), torch.from_numpy(detector.rows.T.copy())
    squares = 1.0 if detector.space.by_angle else (points * points).sum(dim=1, keepdim=True)
    gaps = torch.tensor(detector.squares) - (2 * detector.step * points) @ rows.float()
    nearest = gaps.topk(min(NEIGHBOURS, rows.shape[1]), dim=1, largest=False).values
    logs = (logits / detector.temperature).log_softmax(dim=1)
    entropy = -(logs.exp() * logs).sum(dim=1)
    distances = (nearest + squares).relu().sqrt().mean(dim=1)
    scores = (
        distances if skipped is None else distances * ~skipped
    ) + detector.entropy_weight * entropy
    if not len(detector.space.mean):
        marks = detector.space.is_unknown(inputs), inputs != PADDING
        unknown, terms = (own.float().sum(dim=1) for own in marks)
        scores = scores + unknown / terms.clamp_min(1)
    lower = (scores.double()[:, None] > _exact(detector.held_out)).float().sum(dim=1)
    return {
        "unfamiliar": scores.double() > _exact(detector.limit(false_alarms)),
        "unfamiliarity": lower / (len(detector.held_out) + 1),
    }


def _points(space: Space, inputs: Tensor) -> Tensor:
    inputs, scale = inputs[..., space.start :], torch.tensor(space.scale)
    if len(space.mean):
        values = (inputs.flatten(1) - torch.tensor(space.mean)) * scale
        padded = functional.pad(values.clamp(-FURTHEST, FURTHEST), (0, -len(scale) % space.width))
        points = padded.unflatten(1, (-1, space.width)).sum(dim=1)
    else:
        terms = inputs.long().clamp(0, len(scale) - 1)
        points = scale.new_zeros(inputs.shape[0], space.width)
        points = points.scatter_add(1, terms % space.width, scale[terms] * (inputs >= 0))
    return functional.normalize(points, dim=1) if space.by_angle else points


def _exact(values: Any) -> Tensor:
    return torch.tensor(np.array(values, np.float64, ndmin=1))

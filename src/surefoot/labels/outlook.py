"""What more checks would give. These are forecasts by the label model, and promise nothing."""

from typing import Any

import numpy as np

from surefoot.arrays import Array, Floats
from surefoot.labels.check_sample import CheckSample
from surefoot.labels.estimate import LabelEstimate
from surefoot.shares import Z

_MORE = (50, 100, 300, 1000)
_LENIENCE = 1.5
"""A promise may be decided among rows whose forecast error is up to so many times the allowed."""


def of_estimates(sample: CheckSample, estimate: LabelEstimate) -> list[dict[str, Any]]:
    """How far the widest interval of a class's share would reach."""
    drawn, classes = int(sample.checks.random.sum()), estimate.clues.classes
    if sample.checks.can_estimate:
        reach = max(np.ptp(sample.share(code).interval) for code in range(classes)) / 2
        spread = reach * drawn**0.5
    else:
        spread = Z * float(np.sqrt((estimate.doubts * (1 - estimate.doubts)).mean(axis=0).max()))
    return [{"more": more, "reach": float(spread / (drawn + more) ** 0.5)} for more in _MORE]


def may_be_answered(confidence: Floats, wrong: Floats, target: float) -> Array:
    order = np.argsort(-confidence, kind="stable")
    errors = wrong[order].cumsum() / np.arange(1, len(order) + 1)
    most = max(np.flatnonzero(errors <= _LENIENCE * (1 - target)).max(initial=0), len(order) // 4)
    return np.asarray(confidence >= confidence[order[most]])


def of_promise(
    sample: CheckSample, confidence: Floats, wrong: Floats, target: float, spent: int
) -> list[dict[str, Any]]:
    """The share of rows that could be answered. The next `spent` checks will carry no promise."""
    drawn, counts = int(sample.checks.random.sum()), np.arange(1, len(wrong) + 1)
    errors = wrong[np.argsort(-confidence, kind="stable")].cumsum() / counts
    found = []
    for more in _MORE:
        checks = np.maximum((drawn + more - spent / 2) * counts / len(counts), 1e-9)
        is_shown = errors + Z * np.sqrt(target * (1 - target) / checks) <= 1 - target
        found.append(
            {"more": more, "answered": float(counts[is_shown].max(initial=0) / len(counts))}
        )
    return found

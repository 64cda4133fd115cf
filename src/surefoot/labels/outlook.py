"""What more checks would give. These are forecasts by the label model, and promise nothing."""

from typing import Any

import numpy as np

from surefoot.arrays import Floats
from surefoot.labels.check_sample import CheckSample, quantile
from surefoot.labels.estimate import LabelEstimate
from surefoot.shares import Z

_MORE = (50, 100, 300, 1000)
_LEARNING = 0.3
"""Mistakes among the surest rows fall about as this power of the number of checks."""


def of_estimates(sample: CheckSample, estimate: LabelEstimate) -> list[dict[str, Any]]:
    """How far the widest interval of a class's share would reach."""
    drawn, classes = int(sample.checks.random.sum()), estimate.clues.classes
    if sample.checks.can_estimate:
        reach = max(np.ptp(sample.share(code).interval) for code in range(classes)) / 2
        spread = reach * drawn**0.5 / quantile(drawn)
    else:
        spread = float(np.sqrt((estimate.doubts * (1 - estimate.doubts)).mean(axis=0).max()))
    return [
        {"more": more, "reach": float(quantile(drawn + more) * spread / (drawn + more) ** 0.5)}
        for more in _MORE
    ]


def of_promise(
    sample: CheckSample, confidence: Floats, wrong: Floats, target: float, spent: int
) -> list[dict[str, Any]]:
    """The share of rows that could be answered. The next `spent` checks will carry no promise.

    Until enough checks can tell, the labels are taken to be right: it `is_early`.
    """
    drawn, counts = int(sample.checks.random.sum()), np.arange(1, len(wrong) + 1)
    errors = wrong[np.argsort(-confidence, kind="stable")].cumsum() / counts
    found, is_early = [], not sample.checks.can_estimate
    for more in _MORE:
        checks = np.maximum((drawn + more - spent / 2) * counts / len(counts), 1e-9)
        left = 1 if is_early else (1 + more / len(sample.checks)) ** -_LEARNING
        is_shown = left * errors + Z * np.sqrt(target * (1 - target) / checks) <= 1 - target
        answered = float(counts[is_shown].max(initial=0) / len(counts))
        found.append({"more": more, "answered": answered, "is_early": is_early})
    return found

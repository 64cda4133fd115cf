"""What more checks would give. These are forecasts by the label model, and promise nothing."""

from typing import Any

import numpy as np
from scipy.special import ndtr

from surefoot.arrays import Floats
from surefoot.labels.check_sample import CheckSample, quantile
from surefoot.labels.estimate import LabelEstimate

_MORE = (50, 100, 300, 1000)
_LEARNING = 0.3
"""Mistakes among the surest rows fall about as this power of the number of checks."""
_MISJUDGED = 0.3
"""The label model's count of mistakes is off by about this share."""
_Z = 2.3
"""About as strict as a promise's test is, on some hundred rows."""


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
    """The share of rows to be answered, on average. The next `spent` checks will carry no promise.

    Until enough checks can tell, the labels are taken to be right: it `is_early`.
    """
    drawn, counts = int(sample.checks.random.sum()), np.arange(1, len(wrong) + 1)
    errors = wrong[np.argsort(-confidence, kind="stable")].cumsum() / counts
    found, is_early = [], not sample.checks.can_estimate
    for more in _MORE:
        checks = np.maximum((drawn + more - spent / 2) * counts / len(counts), 1e-9)
        left = errors * (1 if is_early else (1 + more / len(sample.checks)) ** -_LEARNING)
        room = 1 - target - _Z * np.sqrt(target * (1 - target) / checks) - left
        passes = ndtr(room / np.sqrt(left / checks + (_MISJUDGED * left) ** 2 + 1e-12))
        # A row is answered if the test passes at its confidence, or at any lower one.
        answered = round(float(np.maximum.accumulate(passes[::-1]).mean()), 2)
        found.append({"more": more, "answered": answered, "is_early": is_early})
    return found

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
_WORTH_IN_CHECKS = 40
"""Of the label model's own count of mistakes."""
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
    sample: CheckSample, estimate: LabelEstimate, log_probs: Floats, target: float, spent: int
) -> list[dict[str, Any]]:
    """The share of rows to be answered, on average. The next `spent` checks will carry no promise.

    Until enough checks can tell, the labels are taken to be right: it `is_early`.
    """
    rows, guesses = np.arange(len(log_probs)), log_probs.argmax(axis=1)
    drawn, order = sample.checks.take(sample.checks.random), np.argsort(-log_probs.max(axis=1))
    marks = np.zeros((3, len(rows)))
    marks[0] = (1 - estimate.doubts[rows, guesses]).clip(0)
    marks[1, drawn.rows], marks[2, drawn.rows] = 1, drawn.answers != guesses[drawn.rows]
    # Among the rows down to each confidence.
    expected, checks, mistakes = marks[:, order].cumsum(axis=1)
    known = checks + _WORTH_IN_CHECKS
    errors = (mistakes + _WORTH_IN_CHECKS * expected / (rows + 1)) / known
    found, is_early = [], not sample.checks.can_estimate
    for more in _MORE:
        total = np.maximum(checks + (more - spent / 2) * (rows + 1) / len(rows), 1e-9)
        left = errors * (1 if is_early else (1 + more / len(sample.checks)) ** -_LEARNING)
        room = 1 - target - _Z * np.sqrt(target * (1 - target) / total) - left
        passes = ndtr(room / np.sqrt(left * (1 - checks / total).clip(0) / known + 1e-12))
        # A row is answered if the test passes at its confidence, or at any lower one.
        answered = round(float(np.maximum.accumulate(passes[::-1]).mean()), 2)
        found.append({"more": more, "answered": answered, "is_early": is_early})
    return found

"""The confidence below which a prediction is left to a person, for a target accuracy."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv

from surefoot.arrays import Array, Floats

RISK = 0.05
_STARTS = 5


@dataclass(frozen=True)
class Threshold:
    confidence: float
    coverage: float
    """The share of the held-out predictions that reach it."""
    accuracy: float
    lower_bound: float


def lowest_threshold(confidence: Floats, correct: Array, target: float) -> Threshold | None:
    """The lowest one above which the accuracy is `target` or more, with probability 1 − RISK.

    Trying every threshold and keeping the best would find one by luck. So this is Learn then Test
    (Angelopoulos et al.): from each of a few starts, which share the risk, go down while the
    Clopper-Pearson bound holds, and stop at its first failure.
    """
    order = np.argsort(-confidence, kind="stable")
    # A threshold cannot part equal confidences.
    counts = np.flatnonzero(np.diff(confidence[order], append=-1) != 0) + 1
    right = np.cumsum(correct[order])[counts - 1]
    risk = RISK / _STARTS
    bounds = np.where(right > 0, betaincinv(np.maximum(right, 1), counts - right + 1, risk), 0)
    fewest = np.ceil(np.log(risk) / np.log(target))
    starts = np.geomspace(min(fewest, len(order)), len(order), _STARTS).round()
    failures = np.append(np.flatnonzero(bounds < target), len(counts))
    ends = [
        failures[np.searchsorted(failures, start)] - 1
        for start in np.searchsorted(counts, starts)
        if bounds[start] >= target
    ]
    if not ends:
        return None
    end = max(ends)
    return Threshold(
        float(confidence[order[counts[end] - 1]]),
        float(counts[end] / len(order)),
        float(right[end] / counts[end]),
        float(bounds[end]),
    )


def highest_target(confidence: Floats, correct: Array) -> float | None:
    """The highest whole percentage that has a threshold."""
    targets = (percent / 100 for percent in range(99, 0, -1))
    return next((t for t in targets if lowest_threshold(confidence, correct, t)), None)

"""The confidence below which a prediction is left to a person, for a target accuracy."""

from dataclasses import asdict, dataclass
from typing import ClassVar

import numpy as np
from scipy.special import betaincinv, softmax

from surefoot.arrays import Array, Floats
from surefoot.calibration.predictions import Predictions
from surefoot.calibration.stage import Stage
from surefoot.errors import InputError

RISK = 0.05
_STARTS = 5


@dataclass(frozen=True)
class Threshold:
    confidence: float
    coverage: float
    """The share of the held-out predictions that reach it."""
    accuracy: float
    lower_bound: float


@dataclass(frozen=True)
class Abstention(Stage):
    method: ClassVar[str] = "abstention"
    target_accuracy: float
    validation: int
    """The number of held-out predictions."""
    threshold: dict[str, float] | None
    """A `Threshold`'s fields. None where the target is out of reach, so that every row abstains."""
    highest_target: float | None

    @classmethod
    def fit(cls, fitted_on: Predictions, *, target_accuracy: float = 0.95) -> "Abstention":
        check_target(target_accuracy)
        # As a model computes its confidence, so that a row at the threshold is answered.
        probs = softmax(fitted_on.logits(), axis=1)
        held_out = probs.max(axis=1), probs.argmax(axis=1) == fitted_on.labels
        found = lowest_threshold(*held_out, target_accuracy)
        return cls(
            target_accuracy, len(probs), asdict(found) if found else None, highest_target(*held_out)
        )

    def decide(self, probs: Floats) -> dict[str, Array]:
        least = self.threshold["confidence"] if self.threshold else np.inf
        return {"abstain": probs.max(axis=1) < least}


def check_target(target: float) -> None:
    if not 0 < target < 1:
        raise InputError(
            f"`target_accuracy` must lie between 0 and 1, as 0.98 does, not {target:g}."
        )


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

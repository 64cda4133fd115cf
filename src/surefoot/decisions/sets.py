"""Prediction sets, which hold a row's class with a stated probability."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from surefoot.arrays import Array, Floats
from surefoot.calibration.predictions import pick
from surefoot.calibration.stage import Stage
from surefoot.decisions.evidence import JUST_BELOW, RISK, SPENT, Evidence
from surefoot.decisions.shortfalls import more_rows, thin_classes

SEPARATOR = "|"
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Sets(Stage):
    """Split conformal prediction, with a class's probability as its score.

    No other score gives smaller sets on average (Sadinle, Lei and Wasserman). A set may be empty.
    """

    method: ClassVar[str] = "sets"
    coverage: float
    per_class: bool
    least: list[float]
    """A class is in the set from this probability up."""
    size: float
    """The mean on the held-out rows."""
    lower_bound: float | None
    """`coverage` is met on average over draws of the held-out rows; this, with 1 − RISK."""
    fewest_rows: int
    """That the coverage takes: in all, or with `per_class` of each class."""
    classes: list[dict[str, Any]]
    """Of each class's held-out `rows`, the share `covered`."""
    basis: dict[str, Any]

    @classmethod
    def shown_by(cls, evidence: Evidence, coverage: float, *, per_class: bool) -> "Sets":
        names, labels, weights = evidence.predictions.class_names, evidence.labels, evidence.weights
        if per_class:
            least = np.array([_least(evidence.of_class(c), coverage) for c in range(len(names))])
        else:
            least = np.full(len(names), _least(evidence, coverage))
        is_missed = pick(evidence.probs, labels) < least[labels]
        missed = weights * is_missed
        rate = evidence.error_rate(missed.sum(), weights.sum(), missed @ weights)
        rows, misses = (np.bincount(labels, m, len(names)).tolist() for m in (None, is_missed))
        unit = evidence.design_effect if per_class else evidence.one_more
        return cls(
            coverage=coverage,
            per_class=per_class,
            least=least.tolist(),
            size=float(np.average(np.count_nonzero(evidence.probs >= least, 1), weights=weights)),
            lower_bound=None if per_class else float(rate.least_accuracy(SPENT * RISK)),
            fewest_rows=math.ceil(unit * (coverage - _ROUNDING) / (1 - coverage)),
            classes=[
                {"class": name, "rows": n, "covered": 1 - miss / n if n else None}
                for name, n, miss in zip(names, rows, misses, strict=True)
            ],
            basis=evidence.record(),
        )

    def decide(self, probs: Floats) -> dict[str, Array]:
        """The classes of a set are in the order of their probabilities."""
        rows, codes = np.nonzero(probs >= self.least)
        names = np.array([entry["class"] for entry in self.classes], object)
        members = names[codes[np.lexsort((-probs[rows, codes], rows))]].tolist()
        ends = np.searchsorted(rows, np.arange(len(probs) + 1)).tolist()
        sets = [SEPARATOR.join(members[a:b]) for a, b in pairwise(ends)]
        return {"set": np.array(sets, object)}

    def decide_in_torch(self, probs: Any) -> dict[str, Any]:
        return {"set": probs >= probs.new_tensor(self.least)}

    def shortfall(self) -> str | None:
        aim, rows = f"A coverage of {100 * self.coverage:g}%", self.basis["rows"]
        if self.per_class:
            result = "Such a class is in every set. "
            return thin_classes(
                self.classes, self.fewest_rows, f"{aim} in a class", result, self.basis
            )
        if rows >= self.fewest_rows:
            return None
        return (
            f"{aim} is out of reach: it takes {self.fewest_rows:,} rows, and there are {rows:,} "
            f"{self.basis['source']}, so every set holds every class. "
            + more_rows(self.fewest_rows - rows, self.basis)
        )


def _least(evidence: Evidence, coverage: float) -> float:
    """The highest probability that leaves out few enough rows, even if the next is one of them."""
    if not len(evidence):
        return 0.0
    own = pick(evidence.probs, evidence.labels)
    order = np.argsort(own)
    weights, one_more = evidence.weights[order], evidence.one_more
    allowed = (1 - coverage) * (weights.sum() + one_more) - one_more + _ROUNDING
    if allowed < 0:
        return 0.0
    return JUST_BELOW * float(own[order[np.searchsorted(weights.cumsum(), allowed, "right")]])

"""Which predictions are left to a person, so that the others meet a target accuracy."""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from surefoot.arrays import Array, Floats
from surefoot.calibration.stage import Stage, other_classes_in_torch
from surefoot.decisions.evidence import JUST_BELOW, RISK, SPENT, ErrorRate, Evidence
from surefoot.decisions.shortfalls import more_rows, rounded_up, thin_classes
from surefoot.errors import InputError

_ROUNDING = 1e-4
"""Of a threshold's distance from 1, so that float32 logits cannot drop a row that equals it."""
_LEAST_ANSWERED = 0.1
"""More rows are advised only for a threshold that would answer this share."""


@dataclass(frozen=True)
class Threshold:
    confidence: float
    coverage: float
    """The share of the held-out predictions that are answered."""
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
    ruled_out_below: list[float] | None
    """To bound each class's error: a row is answered only if every class but the predicted one has
    a probability below its entry here."""
    highest_target: float | None
    more_rows: int | None
    """About how many would bring the target within reach, if it is not, and any number would."""
    rows_a_class: int | None
    """The fewest that can bound a class's error."""
    classes: list[dict[str, Any]]
    """Of each class's held-out `rows`, the shares `answered`, and answered but `wrong`."""
    basis: dict[str, Any]

    @classmethod
    def shown_by(cls, evidence: Evidence, target: float, *, per_class: bool) -> "Abstention":
        search = _Search(evidence, per_class)
        limits, found = search.rule(target)
        targets = (percent / 100 for percent in range(99, 0, -1))
        answered = search.is_familiar & ~_abstains(evidence.probs, found and asdict(found), limits)
        fewest = _fewest_rows(target, search.class_risk) if per_class else None
        return cls(
            target_accuracy=target,
            validation=len(evidence),
            threshold=asdict(found) if found else None,
            ruled_out_below=limits,
            highest_target=next((t for t in targets if search.rule(t)[1]), None),
            more_rows=None if found else search.more_rows(target),
            rows_a_class=fewest and math.ceil(fewest * evidence.design_effect),
            classes=_by_class(evidence, answered, answered & search.is_wrong),
            basis=evidence.record(),
        )

    def decide(self, probs: Floats) -> dict[str, Array]:
        return {"abstain": _abstains(probs, self.threshold, self.ruled_out_below)}

    def decide_in_torch(self, probs: Any) -> dict[str, Any]:
        least = self.threshold["confidence"] if self.threshold else 2.0
        abstain = probs.amax(dim=1) < probs.new_tensor([least - _ROUNDING * (1 - least)])
        if self.ruled_out_below is not None:
            is_possible = probs >= probs.new_tensor(self.ruled_out_below)
            abstain = abstain | (is_possible & other_classes_in_torch(probs)).any(dim=1)
        return {"abstain": abstain}

    def shortfall(self) -> str | None:
        target, highest = self.target_accuracy, self.highest_target
        thin = self.rows_a_class and thin_classes(
            self.classes,
            self.rows_a_class,
            f"Bounding a class's error at {100 * (1 - target):.4g}%",
            "Only rows that are predicted as that class are answered. " * bool(self.threshold),
            self.basis,
        )
        if self.threshold:
            return thin or None
        fix = " ".join(own for own in self.basis["assumes"] if "count as wrong" in own)
        fix = (
            fix or "The model is too often wrong even where it is sure, so more rows would not do."
        )
        return (
            f"An accuracy of {100 * target:g}% is out of reach: the {self.validation:,} "
            f"{self.basis['source']} show it at no threshold, so every row would abstain. "
            + (
                f"They do show {highest:.0%}: give `target_accuracy={highest:g}`. "
                if highest and highest < target
                else ""
            )
            + (thin or (more_rows(self.more_rows, self.basis) if self.more_rows else fix))
        )


def refuse_to_answer_nothing(stages: Iterable[Stage]) -> None:
    for stage in (own for own in stages if isinstance(own, Abstention) and not own.threshold):
        raise InputError(f"{stage.shortfall()} Nothing was written.")


def _abstains(probs: Floats, threshold: Any, limits: list[float] | None) -> Array:
    unsure = probs.max(axis=1) < (threshold["confidence"] if threshold else np.inf)
    return np.asarray(unsure if limits is None else unsure | _has_rival(probs >= limits, probs))


def _has_rival(is_possible: Array, probs: Floats) -> Array:
    is_possible[np.arange(len(probs)), probs.argmax(axis=1)] = False
    return np.asarray(is_possible.any(axis=1))


def risk_a_threshold(risk: float, mistakes: float) -> float:
    """Each threshold's part of the `risk`, where the target would allow so many `mistakes` in all.

    Neighbouring thresholds share most of their rows, so thousands count as a few. The formula
    follows the exact chance that any passes, for a model that just misses the target at each.
    """
    return risk * min(SPENT, 1 / (0.5 + 0.42 * math.log(max(mistakes, 1)) ** 2))


def _fewest_rows(target: float, risk: float) -> int:
    """Those that show the target if all are right."""
    return math.ceil(math.log(risk) / math.log(target))


def _by_class(evidence: Evidence, answered: Array, wrong: Array) -> list[dict[str, Any]]:
    names = evidence.predictions.class_names
    counts = [np.bincount(evidence.labels, marks, len(names)) for marks in (None, answered, wrong)]
    return [
        {"class": name, "rows": int(rows)}
        | {"answered": kept / rows if rows else None, "wrong": missed / rows if rows else None}
        for name, rows, kept, missed in zip(names, *(c.tolist() for c in counts), strict=True)
    ]


class _Search:
    """With `per_class`, half of the risk goes to the classes and half to the accuracy overall."""

    def __init__(self, evidence: Evidence, per_class: bool) -> None:
        self.evidence, self.per_class = evidence, per_class
        self.risk = RISK / 2 if per_class else RISK
        self.class_risk = self.risk / evidence.predictions.classes
        self.confidence = evidence.probs.max(axis=1)
        self.is_wrong = evidence.is_wrong
        flags = evidence.unfamiliar
        self.is_familiar = np.ones(len(evidence), bool) if flags is None else ~flags
        self.order = np.argsort(-self.confidence, kind="stable")

    def rule(self, target: float) -> tuple[list[float] | None, Threshold | None]:
        if not self.per_class:
            return None, self._lowest_threshold(self.is_familiar, target)
        limits = [
            float(scores[np.count_nonzero(shown >= target)]) for scores, shown in self._mistakes
        ]
        # The mistake that sets a limit is counted here, since the limit hides it by design.
        probs = self.evidence.probs
        rivalled = _has_rival((probs > limits) | np.equal(limits, 0), probs)
        found = self._lowest_threshold(self.is_familiar & ~rivalled, target)
        return [JUST_BELOW * limit for limit in limits], found

    @cached_property
    def _mistakes(self) -> list[tuple[Floats, Floats]]:
        """For each class: 0, the probabilities that its mistaken rows gave it, and 1; and the
        accuracy that is shown if none, one, two, … of those rows are answered.
        """
        found, evidence = [], self.evidence
        for code in range(evidence.predictions.classes):
            own = evidence.of_class(code)
            is_mistaken = (self.is_wrong & self.is_familiar)[evidence.may_be(code)]
            order = np.argsort(own.probs[is_mistaken, code])
            scores, weights = own.probs[is_mistaken, code][order], own.weights[is_mistaken][order]
            wrong, squares = (np.r_[0, term.cumsum()] for term in (weights, weights**2))
            rates = own.error_rate(wrong, own.weights.sum(), squares)
            found.append((np.r_[0, scores, 1], rates.least_accuracy(self.class_risk)))
        return found

    def _sums(self, eligible: Array, wrong: Array) -> tuple[Floats, Floats, Floats, Floats]:
        """Down to each threshold: its confidence, and the sums for an `ErrorRate`."""
        rows = self.order[eligible[self.order]]
        weights, confidence = self.evidence.weights[rows], self.confidence[rows]
        # A threshold cannot part equal confidences.
        ends = np.flatnonzero(np.diff(confidence, append=-1) != 0)
        terms = weights * wrong[rows], weights, weights**2 * wrong[rows]
        missed, total, squares = (np.cumsum(term)[ends] for term in terms)
        return confidence[ends], missed, total, squares

    def _lowest_threshold(self, eligible: Array, target: float) -> Threshold | None:
        """The lowest that passes a test so strict that luck is unlikely to pass it anywhere."""
        if not eligible.any():
            return None
        confidence, wrong, total, squares = self._sums(eligible, self.is_wrong)
        rates = self.evidence.error_rate(wrong, total, squares)
        risk = risk_a_threshold(self.risk, (1 - target) * total[-1] / self.evidence.one_more)
        if not len(passed := np.flatnonzero(rates.p_value(target) <= risk)):
            return None
        at = passed[-1]
        return Threshold(
            float(confidence[at]),
            float(total[at] / self.evidence.weights.sum()),
            float(1 - wrong[at] / total[at]),
            float(ErrorRate(rates.wrong[at], rates.right[at]).least_accuracy(risk)),
        )

    def more_rows(self, target: float) -> int | None:
        """If the mistakes go on at their rate so far. Where the most confident rows had fewer than
        their confidence expects, half of the difference is put down to luck.
        """
        if not self.is_familiar.any():
            return None
        _, wrong, total, squares = self._sums(self.is_familiar, self.is_wrong)
        expected = self._sums(self.is_familiar, 1 - self.confidence)[1]
        luck = np.maximum(expected - wrong, 0) / 2
        sums = np.stack([wrong + luck, total, squares + luck * self.evidence.heaviest])
        sums = sums[:, total >= _LEAST_ANSWERED * total[-1]]
        sums = sums[:, :: 1 + sums.shape[1] // 200]
        for times in np.geomspace(1.25, 1000, 60):
            p_values = self.evidence.error_rate(*(sums * times)).p_value(target)
            if p_values.min() <= self.risk / 50:  # a margin for bad luck
                return rounded_up((times - 1) * len(self.evidence))
        return None

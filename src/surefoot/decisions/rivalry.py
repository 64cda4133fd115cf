"""An old model against a new one, on the same rows: what differs, and whether that matters."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.calibration.audit import audit_predictions
from surefoot.calibration.comparison import share_difference
from surefoot.calibration.design import Design
from surefoot.calibration.predictions import Predictions
from surefoot.calibration.result import figure_of
from surefoot.labels.targets import NO_LABEL

BETTER, WORSE, UNCLEAR = "better", "worse", "unclear"
FEWEST_LABELS = 20
_FEWEST_OF_A_CLASS = 10
_OF_NEW = {"this": BETTER, "other": WORSE, None: UNCLEAR}
_METRICS = ("accuracy", "auroc", "binary_ece", "ece", "nll", "brier")


@dataclass(frozen=True)
class Side:
    """Each array has an entry a row."""

    probs: Floats
    """With a column for every class of either model."""
    is_answered: Array
    """Under the promise."""

    @cached_property
    def guesses(self) -> Integers:
        return np.asarray(self.probs.argmax(axis=1))


@dataclass(frozen=True)
class Rivalry:
    old: Side
    new: Side
    classes: tuple[str, ...]
    labels: Integers
    """NO_LABEL where there is none. Chance picked the others."""
    answers: Integers
    """The same, for a random sample of the changed rows that have no label."""
    clusters: Integers | None

    @cached_property
    def is_changed(self) -> Array:
        return np.asarray(self.old.guesses != self.new.guesses)

    @property
    def is_labelled(self) -> Array:
        return np.asarray(self.labels != NO_LABEL)

    @cached_property
    def known(self) -> Integers:
        return np.where(self.is_labelled, self.labels, self.answers)

    def metrics(self) -> dict[str, dict[str, Any]]:
        """Each one's `old` and `new` value, and the new less the old."""
        found = self._of_labelled_rows() if self.is_labelled.sum() >= FEWEST_LABELS else {}
        is_checked = self.is_changed & ~self.is_labelled & (self.answers != NO_LABEL)
        if is_checked.any() or not self.is_changed.any():
            # Rows that both answer alike add nothing to the difference, whatever their class.
            is_settled = self.is_labelled | ~self.is_changed
            weights = is_settled + is_checked * (~is_settled).sum() / max(1, is_checked.sum())
            old, new = (side.guesses == self.known for side in (self.old, self.new))
            values = found.get("accuracy", dict.fromkeys(("old", "new")))
            paired = self._paired(old, new, weights)
            found["accuracy"] = paired | {name: values[name] for name in ("old", "new")}
        return found

    def by_class(self) -> list[dict[str, Any]]:
        """Of the recalls. Together, their intervals hold 19 times in 20."""
        counts = np.bincount(self.labels[self.is_labelled], minlength=len(self.classes))
        judged = np.flatnonzero(counts >= _FEWEST_OF_A_CLASS).tolist()
        are_right = [side.guesses == self.labels for side in (self.old, self.new)]
        return [
            {"class": self.classes[code], "rows": int(counts[code])}
            | self._paired(are_right[0], are_right[1], 1.0 * (self.labels == code), len(judged))
            for code in judged
        ]

    def under_promise(self) -> dict[str, Any]:
        """The share of rows `answered`; and each model's `accuracy` on those that have a label."""
        old, new, accuracy = self.old.is_answered, self.new.is_answered, dict[str, Any]()
        for name, side in (("old", self.old), ("new", self.new)):
            rows = side.is_answered & self.is_labelled
            accuracy[name] = (
                float((side.guesses == self.labels)[rows].mean()) if rows.any() else None
            )
        return {"answered": self._paired(old, new, np.ones(len(old))), "accuracy": accuracy}

    def _paired(self, old: Array, new: Array, weights: Floats, tests: int = 1) -> dict[str, Any]:
        rows = weights > 0
        clusters = None if self.clusters is None else self.clusters[rows]
        design = Design.of(int(rows.sum()), weights[rows], clusters)
        found = share_difference(new[rows], old[rows], design, tests)
        return _entry(design.mean(old[rows]), design.mean(new[rows]), found)

    def _of_labelled_rows(self) -> dict[str, dict[str, Any]]:
        rows = Predictions(self.labels, self.old.probs, False, self.classes, clusters=self.clusters)
        old, new = (
            own.take(self.is_labelled) for own in (rows, replace(rows, values=self.new.probs))
        )
        audit = audit_predictions(new, against=old)
        assert audit.against and audit.differences
        return {
            name: _entry(
                figure_of(audit.against, name), figure_of(audit, name), audit.differences[name]
            )
            for name in _METRICS
            if name in audit.differences and not (name == "ece" and audit.binary)
        }


def _entry(old: float | None, new: float | None, found: dict[str, Any]) -> dict[str, Any]:
    """A model that lacks a class has an infinite NLL, which JSON cannot hold."""
    old, new = (own if own is not None and math.isfinite(own) else None for own in (old, new))
    figures = {name: found[name] for name in ("difference", "interval")}
    return {"old": old, "new": new, **figures, "verdict": _OF_NEW[found["better"]]}


def verdict_of(metrics: dict[str, dict[str, Any]], margin: float) -> tuple[str | None, bool]:
    """By the accuracy, unless calibration is plainly worse. Also whether it is shown no worse.

    More tests would raise more false alarms. That of the ECE is cautious enough to add few.
    """
    if not (accuracy := metrics.get("accuracy")) or not accuracy["interval"]:
        return None, False
    error = metrics.get("binary_ece") or metrics.get("ece") or {}
    verdict = WORSE if error.get("verdict") == WORSE else accuracy["verdict"]
    return verdict, verdict != WORSE and accuracy["interval"][0] >= -margin

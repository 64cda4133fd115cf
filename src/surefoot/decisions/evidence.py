"""The held-out rows on which a promise rests, and how much they can show."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import betainc, betaincinv, softmax

from surefoot.arrays import Array, Floats, Integers
from surefoot.calibration.predictions import Predictions
from surefoot.decisions.class_mix import ClassMix
from surefoot.errors import listing
from surefoot.shares import design_effect, effective_count

RISK = 0.05
"""The chance that the rows mislead, so that a bound is wrong."""
SPENT = 0.5
"""The share of a risk that a test may use. The rest is kept for what no test sees: the same rows
chose the model's settings and its recalibrator, or were predicted by the models of folds."""
TRUE_CLASSES, GIVEN_LABELS = "true classes", "given labels"
LIKE_THE_DATA = (
    "New rows must be like the data as it was read. If doubtful rows were deleted or relabelled "
    "in the data itself, the promise is too high: use `label_file` for that."
)
JUST_BELOW = 1 - 1e-5
"""Times a threshold, so that rounding cannot move a row that is equal to it to the unsafe side."""
FEWEST_TO_RECALIBRATE = 30


@dataclass(frozen=True)
class Basis:
    source: str
    """What the rows are, as in "300 random checks"."""
    about: str
    """TRUE_CLASSES or GIVEN_LABELS."""
    assumes: tuple[str, ...] = ()
    """Sentences on what could make these rows unlike new ones."""
    folds_effect: float = 1.0
    """The accuracy has so much more variance, where the rows trained each other's models."""

    def assuming(self, sentence: str) -> "Basis":
        return replace(self, assumes=(*self.assumes, sentence))


@dataclass(frozen=True, eq=False)
class Evidence:
    """Labelled rows that the model did not learn from, and that no model picked."""

    predictions: Predictions
    """After the recalibrator. Copies, and the rows of a group, share a cluster."""
    basis: Basis
    ids: Array | None = None
    unfamiliar: Array | None = None
    """Which rows the model would flag. Flagged rows abstain."""
    shares: Floats | None = None
    """The classes' shares in use, where they are not those of these rows."""
    is_open: Array | None = None
    """Which rows have no answer. Their label is the class that the model least expects."""

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def labels(self) -> Integers:
        return self.predictions.labels

    @cached_property
    def probs(self) -> Floats:
        return probs_of(self.predictions)

    @cached_property
    def own_weights(self) -> Floats:
        """How many rows of the data each row stands for, up to a factor."""
        weights = self.predictions.weights
        return np.ones(len(self)) if weights is None else weights

    @cached_property
    def class_weights(self) -> Floats:
        """How many rows in use a row of each class stands for."""
        counts = np.bincount(self.labels, self.own_weights, self.predictions.classes)
        if self.shares is None:
            return np.ones(len(counts))
        return np.asarray(self.shares * counts.sum() / np.maximum(counts, 1))

    @cached_property
    def weights(self) -> Floats:
        return self.own_weights * self.class_weights[self.labels]

    def worth(self, marks: Array) -> float:
        """How many independent rows these are worth, for the share of them that is marked."""
        effect = design_effect(marks, self.weights, self.predictions.clusters)
        return effective_count(self.weights) / effect

    def predicted_counts(self) -> Floats:
        """Of each class, in independent rows."""
        guesses = self.probs.argmax(axis=1)
        counts = np.bincount(guesses, self.weights, self.predictions.classes)
        return np.asarray(counts / counts.sum() * self.worth(guesses == counts.argmax()))

    def under(self, mix: ClassMix) -> "Evidence":
        """The same rows, as they stand for data with those class shares."""
        moved = replace(
            self.predictions, values=mix.apply(self.predictions.logits()), are_logits=True
        )
        basis = self.basis
        if self.shares is None:
            basis = basis.assuming(
                "The rows are weighted to the class shares in use. Those must be right, and each "
                "class must look as it did."
            )
        return replace(self, predictions=moved, basis=basis, shares=np.array(mix.shares))

    def may_be(self, code: int) -> Array:
        """The rows of that class, and those without an answer that would be mistakes in it."""
        is_open: Array = np.zeros(len(self), bool) if self.is_open is None else self.is_open
        return np.asarray(np.where(is_open, self.probs.argmax(axis=1) != code, self.labels == code))

    def of_class(self, code: int) -> "Evidence":
        rows = self.may_be(code)
        flags = None if self.unfamiliar is None else self.unfamiliar[rows]
        own = replace(self.predictions.take(rows), labels=np.full(rows.sum(), code))
        return Evidence(own, self.basis, unfamiliar=flags)

    @property
    def is_wrong(self) -> Array:
        return np.asarray(self.probs.argmax(axis=1) != self.labels)

    @cached_property
    def design_effect(self) -> float:
        """How many of these rows are worth one independent row, by how alike their mistakes are."""
        of_clusters = design_effect(self.is_wrong, self.own_weights, self.predictions.clusters)
        return of_clusters * self.basis.folds_effect

    @property
    def heaviest(self) -> float:
        """The most weight that one more row could have."""
        return float(self.class_weights.max() * self.own_weights.max(initial=1))

    @property
    def one_more(self) -> float:
        """The same for one more independent row."""
        return self.heaviest * self.design_effect

    def error_rate(self, wrong: Any, total: Any, squares: Any = None) -> "ErrorRate":
        """From the summed weights of the wrong rows and of all, and the former's squares.

        Plain rows give Clopper and Pearson's bound. Otherwise the counts are scaled to their
        variance, with one more mistake of the greatest weight (after Fay and Feuer).
        """
        variance = self.design_effect * (wrong if squares is None else squares)
        unit = (variance + self.one_more**2) / (wrong + self.one_more)
        return ErrorRate((wrong + self.one_more) / unit, np.maximum((total - wrong) / unit, 1e-9))

    def record(self) -> dict[str, Any]:
        """What a promise says of the rows that it rests on."""
        names, basis = self.predictions.class_names, self.basis
        if absent := np.setdiff1d(np.arange(len(names)), self.labels).tolist():
            which = listing(repr(names[code]) for code in absent)
            basis = basis.assuming(f"No row is of {which}, so nothing shows how such rows fare.")
        return {
            "rows": len(self),
            "effective_rows": round(float(self.weights.sum()) / self.one_more),
            "source": self.basis.source,
            "about": self.basis.about,
            "assumes": list(basis.assumes),
        }


@dataclass(frozen=True)
class ErrorRate:
    """The beta distribution whose quantiles bound an error rate from above."""

    wrong: Any
    right: Any

    def p_value(self, accuracy: float) -> Floats:
        """Of the hypothesis that the accuracy is lower than that."""
        return np.asarray(betainc(self.right, self.wrong, accuracy))

    def least_accuracy(self, risk: float) -> Floats:
        return np.asarray(betaincinv(self.right, self.wrong, risk))


def probs_of(rows: Predictions) -> Floats:
    """As a model computes them, so that a row at a threshold falls on the same side."""
    return np.asarray(softmax(rows.logits(), axis=1)) if rows.are_logits else rows.probs()

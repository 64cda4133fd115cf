"""The held-out rows on which a promise rests, and how much they can show."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import betainc, betaincinv, softmax

from surefoot.arrays import Array, Floats, Integers
from surefoot.calibration.intervals import Z, student
from surefoot.calibration.odds_maps import Isotonic
from surefoot.calibration.predictions import Predictions
from surefoot.calibration.scaling import Vector
from surefoot.calibration.stage import Stage
from surefoot.decisions.class_mix import ClassMix
from surefoot.decisions.drift import rows_a_draw
from surefoot.errors import listing, quietly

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
_FOLDS = 10


@dataclass(frozen=True)
class Basis:
    source: str
    """What the rows are, as in "300 random checks"."""
    about: str
    """TRUE_CLASSES or GIVEN_LABELS."""
    assumes: tuple[str, ...] = ()
    """Sentences on what could make these rows unlike new ones."""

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

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def labels(self) -> Integers:
        return self.predictions.labels

    @cached_property
    def probs(self) -> Floats:
        return probs_of(self.predictions)

    @cached_property
    def class_weights(self) -> Floats:
        """How many rows in use a row of each class stands for."""
        counts = np.bincount(self.labels, minlength=self.predictions.classes)
        if self.shares is None:
            return np.ones(len(counts))
        return np.asarray(self.shares * len(self) / np.maximum(counts, 1))

    @property
    def weights(self) -> Floats:
        return self.class_weights[self.labels]

    @property
    def worth(self) -> float:
        """How many independent rows these are worth, if those of a cluster are all alike."""
        weights, draws = self.weights, rows_a_draw(self.predictions.clusters)
        return float(weights.sum() ** 2 / (weights @ weights) / draws)

    def predicted_counts(self) -> Floats:
        """Of each class, in independent rows."""
        counts = np.bincount(self.probs.argmax(axis=1), self.weights, self.predictions.classes)
        return np.asarray(counts / counts.sum() * self.worth)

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

    def of_class(self, code: int) -> "Evidence":
        rows = self.labels == code
        flags = None if self.unfamiliar is None else self.unfamiliar[rows]
        return Evidence(self.predictions.take(rows), self.basis, unfamiliar=flags)

    @cached_property
    def design_effect(self) -> float:
        """How many of these rows are worth one independent row (after Korn and Graubard).

        One more cluster that errs as a whole is added, for rows that show few mistakes or none.
        """
        if self.predictions.clusters is None or not len(self):
            return 1.0
        clusters = np.unique(self.predictions.clusters, return_inverse=True)[1]
        sizes = np.bincount(clusters)
        if len(sizes) == len(self):
            return 1.0
        wrong = self.probs.argmax(axis=1) != self.labels
        gaps = wrong - wrong.mean()
        together = (np.bincount(clusters, gaps) ** 2).sum() + (sizes**2).sum() / len(self)
        few = (student(Z, max(len(sizes) - 1, 1)) / Z) ** 2
        return max(1.0, float(together / (gaps @ gaps + 1)) * few)

    @property
    def one_more(self) -> float:
        """The most weight that one more independent row could have."""
        return float(self.class_weights.max()) * self.design_effect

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


def calibrated_apart(fitted_on: Predictions, recalibrator: Stage | None) -> Predictions:
    """The rows after the recalibrator that was fitted on them.

    One with many parameters flatters those rows, so each then meets a fit that did not see it.
    """
    logits = fitted_on.logits()
    if isinstance(recalibrator, Vector | Isotonic) and len(logits) >= _FOLDS:
        units = np.arange(len(logits)) if fitted_on.clusters is None else fitted_on.clusters
        units = np.unique(units, return_inverse=True)[1]
        folds, apart = np.random.default_rng(0).permutation(units.max() + 1)[units] % _FOLDS, []
        for fold in np.unique(folds):
            with quietly():
                fit = type(recalibrator).fit(fitted_on.take(folds != fold))
            apart.append(fit.apply(logits[folds == fold]))
        logits = np.concatenate(apart)[np.argsort(np.argsort(folds, kind="stable"))]
    elif recalibrator:
        logits = recalibrator.apply(logits)
    return replace(fitted_on, values=logits, are_logits=True)

"""The sums of which most metrics are functions. Sums add, so batches and ranks can be combined."""

from itertools import pairwise
from typing import Any

import numpy as np

from surefoot.arrays import Floats, Integers
from surefoot.calibration.bins import (
    Bins,
    bin_index,
    bin_sums,
    check_bins,
    ratio,
)
from surefoot.calibration.intervals import mean_interval
from surefoot.calibration.predictions import Predictions, Top, pick
from surefoot.shares import Interval, share_interval

_THRESHOLDS = np.array([0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999])


class Tally:
    def __init__(self, classes: int, bins: int) -> None:
        check_bins(bins)
        self.bins = bins
        self.sums: dict[str, Floats] = {
            "bins": np.zeros((5, bins)),
            "class_gaps": np.zeros((classes, bins)),
            "classwise_gaps": np.zeros((classes, bins)),
            "classes": np.zeros((4, classes)),  # rows, correct, confidence, times predicted
            "thresholds": np.zeros((2, len(_THRESHOLDS))),
            "nll": np.zeros(3),
            "brier": np.zeros(3),
        }

    def add(self, part: Predictions) -> Top:
        """Weights must average 1 over all the parts."""
        sums, bins = self.sums, self.bins
        weights = np.ones(len(part.labels)) if part.weights is None else part.weights
        if part.complete:
            rows, probs = part.scored()
            add_classwise_gaps(sums["classwise_gaps"], part.labels, probs, part.weights)
            for name, loss in (("nll", rows.nll), ("brier", rows.brier)):
                with np.errstate(over="ignore"):
                    mass = weights * loss
                    sums[name] += mass.sum(), mass @ loss, (mass * loss) @ loss
        top = rows if part.complete else part.top()
        confidence, correct = top.confidence, top.correct.astype(np.float64)
        index = bin_index(confidence, bins)
        sums["bins"] += bin_sums(index, confidence, correct, bins, part.weights)
        hits, mass = weights * correct, weights * confidence
        np.add.at(sums["class_gaps"].reshape(-1), part.labels * bins + index, mass - hits)
        for total, values in zip(sums["classes"], (weights, hits, mass), strict=False):
            np.add.at(total, part.labels, values)
        np.add.at(sums["classes"][3], top.predicted, weights)
        passed = (confidence >= _THRESHOLDS[1:, None]).sum(axis=0, dtype=np.uint8)
        for total, values in zip(sums["thresholds"], (weights, hits), strict=True):
            total += np.cumsum(np.bincount(passed, values, len(total))[::-1])[::-1]
        return top

    @property
    def binned(self) -> Bins:
        return Bins(*self.sums["bins"])

    def mean(self, loss: str) -> float:
        return float(self.sums[loss][0] / self.binned.n)

    def interval(self, loss: str) -> Interval | None:
        return mean_interval(self.sums[loss], self.binned.n, 2 if loss == "brier" else np.inf)

    def class_errors(self) -> Floats:
        """ECE among the rows of each true class; 0 for a class with none."""
        gaps = np.abs(self.sums["class_gaps"]).sum(axis=1)
        return ratio(gaps, self.sums["classes"][0])

    def classwise_errors(self) -> Floats:
        return np.asarray(np.abs(self.sums["classwise_gaps"]).sum(axis=1) / self.binned.n)

    def cece(self) -> float:
        errors = self.class_errors()
        return float((errors**2).sum() / errors.sum()) if errors.any() else 0.0

    def balanced_accuracy(self) -> float:
        count, correct = self.sums["classes"][:2]
        return float((correct[count > 0] / count[count > 0]).mean())

    def per_class(self, names: tuple[str, ...], complete: bool) -> list[dict[str, Any]]:
        columns = np.vstack([self.sums["classes"], self.class_errors(), self.classwise_errors()])
        return [
            {
                "class": name,
                "count": round(count),
                "accuracy": correct / count if count else None,
                "precision": correct / predicted if predicted else None,
                "confidence": confidence / count if count else None,
                "ece": error if count else None,
                "classwise_ece": classwise if complete else None,
            }
            for name, (count, correct, confidence, predicted, error, classwise) in zip(
                names, columns.T.tolist(), strict=True
            )
        ]

    def risk_coverage(self) -> list[dict[str, Any]]:
        return [
            {
                "threshold": threshold,
                "count": round(count),
                "coverage": count / self.binned.n,
                "accuracy": correct / count,
                "interval": share_interval(min(correct, count), count),
            }
            for threshold, count, correct in np.vstack(
                [_THRESHOLDS, self.sums["thresholds"]]
            ).T.tolist()
            if count
        ]


def add_classwise_gaps(
    gaps: Floats, labels: Integers, probs: Floats, weights: Floats | None = None
) -> None:
    """Few of a row's probabilities can lie above the first bin, so only those are sorted out."""
    (classes, bins), cells = gaps.shape, gaps.reshape(-1)
    by_column = probs.flags.f_contiguous and len(probs) > classes
    flat = (probs.T if by_column else probs).reshape(-1)
    large = np.flatnonzero(flat > 1 / bins)
    values = flat[large]
    column = large // len(probs) if by_column else large - large // classes * classes
    cell = column * bins + bin_index(values, bins)
    if weights is not None:
        values *= weights[large % len(probs) if by_column else large // classes]
    np.add.at(cells, cell, values)
    if by_column:  # each class's values are then one run, which sums faster
        ends = np.searchsorted(column, np.arange(classes + 1)).tolist()
        gaps[:, 0] -= [values[a:b].sum() for a, b in pairwise(ends)]
    else:
        gaps[:, 0] -= np.bincount(column, values, classes)
    gaps[:, 0] += np.einsum("ij->j", probs) if weights is None else weights @ probs
    own = labels * bins + bin_index(pick(probs, labels), bins)
    np.add.at(cells, own, -1.0 if weights is None else -weights)

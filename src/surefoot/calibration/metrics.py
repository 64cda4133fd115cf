"""Calibration metrics of checked predictions. docs/methods.md defines them."""

from dataclasses import dataclass

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.calibration.predictions import Predictions
from surefoot.errors import InputError

DEFAULT_BINS = 15


@dataclass(frozen=True)
class Bins:
    """Sums over equal-width bins of confidence, which lie along the last axis."""

    count: Array
    confidence: Array
    correct: Array

    @property
    def error(self) -> Floats:
        gaps = np.abs(self.correct - self.confidence).sum(axis=-1)
        return np.asarray(gaps / np.maximum(self.count.sum(axis=-1), 1))


def bin_index(confidence: Floats, bins: int) -> Integers:
    """Bin m is (m/M, (m+1)/M], and 0 is in the first."""
    if not isinstance(bins, int | np.integer) or bins < 1:
        raise InputError(f"The number of bins must be a whole number from 1 up, not {bins!r}.")
    return np.searchsorted(np.arange(1, bins) / bins, confidence, side="left")


def binned(predictions: Predictions, bins: int, *, by_class: bool = False) -> Bins:
    rows = predictions.rows
    index = bin_index(rows.confidence, bins)
    shape = (predictions.classes, bins) if by_class else (bins,)
    if by_class:
        index = index + predictions.labels * bins
    count, confidence, correct = (
        np.bincount(index, weights, minlength=int(np.prod(shape))).reshape(shape)
        for weights in (None, rows.confidence, rows.correct)
    )
    return Bins(count, confidence, correct)


def accuracy(predictions: Predictions) -> float:
    return float(predictions.rows.correct.mean())


def ece(predictions: Predictions, bins: int = DEFAULT_BINS) -> float:
    return float(binned(predictions, bins).error)


def mce(predictions: Predictions, bins: int = DEFAULT_BINS) -> float:
    sums = binned(predictions, bins)
    return float((np.abs(sums.correct - sums.confidence) / np.maximum(sums.count, 1)).max())


def ks(predictions: Predictions) -> float:
    rows = predictions.rows
    order = np.argsort(rows.confidence)
    confidence = rows.confidence[order]
    drift = np.cumsum(rows.correct[order] - confidence)
    ends_of_ties = np.append(confidence[1:] != confidence[:-1], True)
    return float(np.abs(drift[ends_of_ties]).max() / len(order))


def cece(predictions: Predictions, bins: int = DEFAULT_BINS) -> float:
    errors = binned(predictions, bins, by_class=True).error
    return float((errors**2).sum() / errors.sum()) if errors.any() else 0.0


def nll(predictions: Predictions) -> float:
    return float(predictions.rows.nll.mean())


def brier(predictions: Predictions) -> float:
    return float(predictions.rows.brier.mean())


def point_metrics(predictions: Predictions, bins: int = DEFAULT_BINS) -> dict[str, float]:
    """The figures that are cheap enough to take after every round."""
    return {
        "accuracy": accuracy(predictions),
        "ece": ece(predictions, bins),
        "mce": mce(predictions, bins),
        "ks": ks(predictions),
        "cece": cece(predictions, bins),
        "nll": nll(predictions),
        "brier": brier(predictions),
    }

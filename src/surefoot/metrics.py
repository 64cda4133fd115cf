"""Calibration metrics, one number each. Give `probs=` or `logits=`; neither is ever guessed.

Both are samples × classes, or flat for class 1 of two.

>>> round(ece([1, 0], probs=[0.96, 1.0]), 6)
0.48
"""

from typing import Any

from surefoot.calibration import metrics as _metrics
from surefoot.calibration.bins import DEFAULT_BINS as _BINS
from surefoot.calibration.bins import check_bins as _check_bins
from surefoot.calibration.predictions import predictions as _checked

__all__ = [
    "accuracy",
    "adaptive_ece",
    "brier",
    "cece",
    "classwise_ece",
    "ece",
    "ks",
    "mce",
    "nll",
    "smooth_ece",
]


def accuracy(labels: Any, *, probs: Any = None, logits: Any = None) -> float:
    """The share of rows whose most probable class is the label."""
    sums = _metrics.binned(_checked(labels, probs=probs, logits=logits))
    return float(sums.observed.sum() / sums.n)


def ece(labels: Any, *, probs: Any = None, logits: Any = None, bins: int = _BINS) -> float:
    """The mean gap between confidence and accuracy, over equal-width bins."""
    return _metrics.binned(_checked(labels, probs=probs, logits=logits), bins).error


def mce(labels: Any, *, probs: Any = None, logits: Any = None, bins: int = _BINS) -> float:
    """The largest gap of an occupied bin."""
    return _metrics.binned(_checked(labels, probs=probs, logits=logits), bins).largest_gap


def ks(labels: Any, *, probs: Any = None, logits: Any = None) -> float:
    """The largest gap between cumulative confidence and cumulative accuracy. It needs no bins."""
    return _metrics.curve(_checked(labels, probs=probs, logits=logits)).ks()


def cece(labels: Any, *, probs: Any = None, logits: Any = None, bins: int = _BINS) -> float:
    """The contraharmonic mean of each true class's ECE. It compares models; 0 is not its ideal."""
    return _metrics.tallied(_checked(labels, probs=probs, logits=logits), bins).cece()


def classwise_ece(
    labels: Any, *, probs: Any = None, logits: Any = None, bins: int = _BINS
) -> float:
    """The binned error of each class's probability over all rows, averaged over the classes."""
    return _metrics.classwise_ece(_checked(labels, probs=probs, logits=logits), bins)


def adaptive_ece(labels: Any, *, probs: Any = None, logits: Any = None, bins: int = _BINS) -> float:
    """ECE over bins of equally many rows. Tied confidences share a bin."""
    _check_bins(bins)
    return _metrics.curve(_checked(labels, probs=probs, logits=logits)).equal_mass(bins).error


def smooth_ece(labels: Any, *, probs: Any = None, logits: Any = None) -> float:
    """The error under a reflected Gaussian kernel whose bandwidth equals that error."""
    return _metrics.curve(_checked(labels, probs=probs, logits=logits)).smooth_ece()


def nll(labels: Any, *, probs: Any = None, logits: Any = None) -> float:
    """The mean of −log p(label)."""
    return _metrics.tallied(_checked(labels, probs=probs, logits=logits)).mean("nll")


def brier(labels: Any, *, probs: Any = None, logits: Any = None) -> float:
    """The mean squared error of the probabilities, summed over classes."""
    return _metrics.tallied(_checked(labels, probs=probs, logits=logits)).mean("brier")

"""Calibration metrics, one number each. Give `probs=` or `logits=`; neither is ever guessed.

Both are samples × classes, or flat for class 1 of two.

>>> round(ece([1, 0], probs=[0.96, 1.0]), 6)
0.48
"""

from typing import Any

from surefoot.calibration import metrics as _metrics
from surefoot.calibration.predictions import predictions as _checked

__all__ = ["accuracy", "brier", "cece", "ece", "ks", "mce", "nll"]
_BINS = _metrics.DEFAULT_BINS


def accuracy(labels: Any, *, probs: Any = None, logits: Any = None) -> float:
    """The share of rows whose most probable class is the label."""
    return _metrics.accuracy(_checked(labels, probs=probs, logits=logits))


def ece(labels: Any, *, probs: Any = None, logits: Any = None, bins: int = _BINS) -> float:
    """The mean gap between confidence and accuracy, over equal-width bins."""
    return _metrics.ece(_checked(labels, probs=probs, logits=logits), bins)


def mce(labels: Any, *, probs: Any = None, logits: Any = None, bins: int = _BINS) -> float:
    """The largest gap of an occupied bin."""
    return _metrics.mce(_checked(labels, probs=probs, logits=logits), bins)


def ks(labels: Any, *, probs: Any = None, logits: Any = None) -> float:
    """The largest gap between cumulative confidence and cumulative accuracy. It needs no bins."""
    return _metrics.ks(_checked(labels, probs=probs, logits=logits))


def cece(labels: Any, *, probs: Any = None, logits: Any = None, bins: int = _BINS) -> float:
    """The contraharmonic mean of each true class's ECE. It compares models; 0 is not its ideal."""
    return _metrics.cece(_checked(labels, probs=probs, logits=logits), bins)


def nll(labels: Any, *, probs: Any = None, logits: Any = None) -> float:
    """The mean of −log p(label)."""
    return _metrics.nll(_checked(labels, probs=probs, logits=logits))


def brier(labels: Any, *, probs: Any = None, logits: Any = None) -> float:
    """The mean squared error of the probabilities, summed over classes."""
    return _metrics.brier(_checked(labels, probs=probs, logits=logits))

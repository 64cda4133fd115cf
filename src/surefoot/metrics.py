"""Calibration metrics, one number each. Give `probs=` or `logits=`; neither is ever guessed.

Both are samples × classes, or flat for class 1 of two. With two classes, use `event_ece` and the
other metrics of the event: `ece` judges the confidence in the likelier class, which can look good
while the event's probability is far off.

>>> round(ece([1, 0], probs=[0.96, 1.0]), 6)
0.48
"""

import inspect as _inspect
from collections.abc import Callable as _Callable
from typing import Any, TypeVar

from surefoot.calibration import metrics as _table
from surefoot.calibration.audit import sampled as _sampled
from surefoot.calibration.bins import DEFAULT_BINS as _BINS
from surefoot.calibration.classes import positive_index as _positive_index
from surefoot.calibration.predictions import predictions as _checked

__all__ = sorted(_table.METRICS)

_Metric = TypeVar("_Metric", bound=_Callable[..., float])
_PARAMETERS = {
    "labels": "labels : array-like\n    Each row's true class.",
    "probs": "probs, logits : array-like\n    Give one: samples × classes, or flat for one of two.",
    "positive": "positive : optional\n    The event. By default the class called 1, true or yes, "
    "else the second.",
    "weights": "weights : array-like, optional\n    How many cases each row stands for.",
    "bins": "bins : int\n    The number of bins.",
}


def _documented(metric: _Metric) -> _Metric:
    """Puts the sections that all metrics share between its description and its example."""
    about, _, example = (_inspect.getdoc(metric) or "").partition(">>>")
    own = [text for n, text in _PARAMETERS.items() if n in _inspect.signature(metric).parameters]
    sections = ["Parameters\n----------", *own, "\nReturns\n-------\nfloat\n\nExamples\n--------"]
    metric.__doc__ = about + "\n".join(sections) + f"\n>>>{example}"
    return metric


def _measured(
    name: str, labels: Any, probs: Any, logits: Any, bins: int = _BINS, **of_event: Any
) -> float:
    positive = of_event.get("positive")
    rows = _checked(labels, probs=probs, logits=logits, positive=positive)
    event = _positive_index(rows.class_names, positive) if rows.classes == 2 else 1
    measured = _table.OnDemand(_sampled(rows, of_event.get("weights")), bins, event)
    return _table.METRICS[name](measured)


@_documented
def accuracy(labels: Any, *, probs: Any = None, logits: Any = None) -> float:
    """The share of rows whose most probable class is the label.

    >>> round(accuracy([0, 1, 0, 1, 1], probs=[0.1, 0.3, 0.7, 0.8, 0.9]), 3)
    0.6
    """
    return _measured("accuracy", labels, probs, logits)


@_documented
def ece(labels: Any, *, probs: Any = None, logits: Any = None, bins: int = _BINS) -> float:
    """The mean gap between confidence and accuracy, over equal-width bins.

    It is of the most probable class. For an event's probability, use `event_ece`.

    >>> round(ece([0, 1, 0, 1, 1], probs=[0.1, 0.3, 0.7, 0.8, 0.9]), 3)
    0.36
    """
    return _measured("ece", labels, probs, logits, bins=bins)


@_documented
def mce(labels: Any, *, probs: Any = None, logits: Any = None, bins: int = _BINS) -> float:
    """The largest gap of an occupied bin.

    >>> round(mce([0, 1, 0, 1, 1], probs=[0.1, 0.3, 0.7, 0.8, 0.9]), 3)
    0.7
    """
    return _measured("mce", labels, probs, logits, bins=bins)


@_documented
def ks(labels: Any, *, probs: Any = None, logits: Any = None) -> float:
    """The largest gap between cumulative confidence and cumulative accuracy. It needs no bins.

    >>> round(ks([0, 1, 0, 1, 1], probs=[0.1, 0.3, 0.7, 0.8, 0.9]), 3)
    0.28
    """
    return _measured("ks", labels, probs, logits)


@_documented
def cece(labels: Any, *, probs: Any = None, logits: Any = None, bins: int = _BINS) -> float:
    """The contraharmonic mean of each true class's ECE. It compares models; 0 is not its ideal.

    >>> round(cece([0, 1, 0, 1, 1], probs=[0.1, 0.3, 0.7, 0.8, 0.9]), 3)
    0.37
    """
    return _measured("cece", labels, probs, logits, bins=bins)


@_documented
def classwise_ece(
    labels: Any, *, probs: Any = None, logits: Any = None, bins: int = _BINS
) -> float:
    """The binned error of each class's probability over all rows, averaged over the classes.

    >>> round(classwise_ece([0, 1, 0, 1, 1], probs=[0.1, 0.3, 0.7, 0.8, 0.9]), 3)
    0.36
    """
    return _measured("classwise_ece", labels, probs, logits, bins=bins)


@_documented
def adaptive_ece(labels: Any, *, probs: Any = None, logits: Any = None, bins: int = _BINS) -> float:
    """ECE over bins of equally many rows. Tied confidences share a bin.

    >>> round(adaptive_ece([0, 1, 0, 1, 1], probs=[0.1, 0.3, 0.7, 0.8, 0.9]), 3)
    0.36
    """
    return _measured("adaptive_ece", labels, probs, logits, bins=bins)


@_documented
def smooth_ece(labels: Any, *, probs: Any = None, logits: Any = None) -> float:
    """The error under a reflected Gaussian kernel whose bandwidth equals that error.

    >>> round(smooth_ece([0, 1, 0, 1, 1], probs=[0.1, 0.3, 0.7, 0.8, 0.9]), 3)
    0.2
    """
    return _measured("smooth_ece", labels, probs, logits)


@_documented
def nll(labels: Any, *, probs: Any = None, logits: Any = None) -> float:
    """The mean of −log p(label).

    >>> round(nll([0, 1, 0, 1, 1], probs=[0.1, 0.3, 0.7, 0.8, 0.9]), 3)
    0.568
    """
    return _measured("nll", labels, probs, logits)


@_documented
def brier(labels: Any, *, probs: Any = None, logits: Any = None) -> float:
    """The mean squared error of the probabilities, summed over classes.

    For two classes that is twice scikit-learn's, which is `event_brier`.

    >>> round(brier([0, 1, 0, 1, 1], probs=[0.1, 0.3, 0.7, 0.8, 0.9]), 3)
    0.416
    """
    return _measured("brier", labels, probs, logits)


@_documented
def event_ece(
    labels: Any,
    *,
    probs: Any = None,
    logits: Any = None,
    positive: Any = None,
    weights: Any = None,
    bins: int = _BINS,
) -> float:
    """The mean gap between an event's probability and its frequency, over bins of equal mass.

    >>> round(event_ece([0, 1, 0, 1, 1], probs=[0.1, 0.3, 0.7, 0.8, 0.9]), 3)
    0.36
    """
    return _measured(
        "event_ece", labels, probs, logits, positive=positive, weights=weights, bins=bins
    )


@_documented
def event_brier(
    labels: Any, *, probs: Any = None, logits: Any = None, positive: Any = None, weights: Any = None
) -> float:
    """The mean squared error of an event's probability, as in scikit-learn.

    >>> round(event_brier([0, 1, 0, 1, 1], probs=[0.1, 0.3, 0.7, 0.8, 0.9]), 3)
    0.208
    """
    return _measured("event_brier", labels, probs, logits, positive=positive, weights=weights)


@_documented
def observed_expected(
    labels: Any, *, probs: Any = None, logits: Any = None, positive: Any = None, weights: Any = None
) -> float:
    """Events observed over events expected (O/E). Its ideal is 1; NaN if none is expected.

    >>> round(observed_expected([0, 1, 0, 1, 1], probs=[0.1, 0.3, 0.7, 0.8, 0.9]), 3)
    1.071
    """
    return _measured("observed_expected", labels, probs, logits, positive=positive, weights=weights)


@_documented
def calibration_slope(
    labels: Any, *, probs: Any = None, logits: Any = None, positive: Any = None, weights: Any = None
) -> float:
    """The slope of a logistic regression of the event on its log-odds.

    Its ideal is 1, and under 1 the probabilities are too extreme. NaN if they part the outcomes.

    >>> round(calibration_slope([0, 1, 0, 1, 1], probs=[0.1, 0.3, 0.7, 0.8, 0.9]), 3)
    0.707
    """
    return _measured("calibration_slope", labels, probs, logits, positive=positive, weights=weights)


@_documented
def calibration_intercept(
    labels: Any, *, probs: Any = None, logits: Any = None, positive: Any = None, weights: Any = None
) -> float:
    """Calibration in the large: the shift of the event's log-odds that makes O/E 1.

    Its ideal is 0, and under 0 the probabilities are too high. NaN if there is one outcome only.

    >>> round(calibration_intercept([0, 1, 0, 1, 1], probs=[0.1, 0.3, 0.7, 0.8, 0.9]), 3)
    0.268
    """
    return _measured(
        "calibration_intercept", labels, probs, logits, positive=positive, weights=weights
    )

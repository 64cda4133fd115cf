"""Calibration metrics, one number each. Give `probs=` or `logits=`; neither is ever guessed.

Both are samples × classes, or flat for class 1 of two. With two classes, use `event_ece` and the
other metrics of the event: `ece` judges the confidence in the likelier class, which can look good
while the event's probability is far off.

>>> round(ece([1, 0], probs=[0.96, 1.0]), 6)
0.48
"""

from typing import Any

from surefoot.calibration import binary as _binary
from surefoot.calibration import events as _events
from surefoot.calibration import metrics as _metrics
from surefoot.calibration.audit import sampled as _sampled
from surefoot.calibration.bins import DEFAULT_BINS as _BINS
from surefoot.calibration.bins import check_bins as _check_bins
from surefoot.calibration.classes import positive_index as _positive_index
from surefoot.calibration.design import Design as _Design
from surefoot.calibration.predictions import predictions as _checked
from surefoot.errors import InputError as _InputError

__all__ = [
    "accuracy",
    "adaptive_ece",
    "brier",
    "calibration_intercept",
    "calibration_slope",
    "cece",
    "classwise_ece",
    "ece",
    "event_brier",
    "event_ece",
    "ks",
    "mce",
    "nll",
    "observed_expected",
    "smooth_ece",
]


def accuracy(labels: Any, *, probs: Any = None, logits: Any = None) -> float:
    """The share of rows whose most probable class is the label.

    Parameters
    ----------
    labels : array-like
        Each row's true class.
    probs, logits : array-like
        Give one: samples × classes, or flat for class 1 of two.

    Returns
    -------
    float

    Examples
    --------
    >>> round(accuracy([0, 1, 0, 1, 1], probs=[0.1, 0.3, 0.7, 0.8, 0.9]), 3)
    0.6
    """
    sums = _metrics.binned(_checked(labels, probs=probs, logits=logits))
    return float(sums.observed.sum() / sums.n)


def ece(labels: Any, *, probs: Any = None, logits: Any = None, bins: int = _BINS) -> float:
    """The mean gap between confidence and accuracy, over equal-width bins.

    It is of the most probable class. For an event's probability, use `event_ece`.

    Parameters
    ----------
    labels : array-like
        Each row's true class.
    probs, logits : array-like
        Give one: samples × classes, or flat for class 1 of two.
    bins : int
        The number of bins.

    Returns
    -------
    float

    Examples
    --------
    >>> round(ece([0, 1, 0, 1, 1], probs=[0.1, 0.3, 0.7, 0.8, 0.9]), 3)
    0.36
    """
    return _metrics.binned(_checked(labels, probs=probs, logits=logits), bins).error


def mce(labels: Any, *, probs: Any = None, logits: Any = None, bins: int = _BINS) -> float:
    """The largest gap of an occupied bin.

    Parameters
    ----------
    labels : array-like
        Each row's true class.
    probs, logits : array-like
        Give one: samples × classes, or flat for class 1 of two.
    bins : int
        The number of bins.

    Returns
    -------
    float

    Examples
    --------
    >>> round(mce([0, 1, 0, 1, 1], probs=[0.1, 0.3, 0.7, 0.8, 0.9]), 3)
    0.7
    """
    return _metrics.binned(_checked(labels, probs=probs, logits=logits), bins).largest_gap


def ks(labels: Any, *, probs: Any = None, logits: Any = None) -> float:
    """The largest gap between cumulative confidence and cumulative accuracy. It needs no bins.

    Parameters
    ----------
    labels : array-like
        Each row's true class.
    probs, logits : array-like
        Give one: samples × classes, or flat for class 1 of two.

    Returns
    -------
    float

    Examples
    --------
    >>> round(ks([0, 1, 0, 1, 1], probs=[0.1, 0.3, 0.7, 0.8, 0.9]), 3)
    0.28
    """
    return _metrics.curve(_checked(labels, probs=probs, logits=logits)).ks()


def cece(labels: Any, *, probs: Any = None, logits: Any = None, bins: int = _BINS) -> float:
    """The contraharmonic mean of each true class's ECE. It compares models; 0 is not its ideal.

    Parameters
    ----------
    labels : array-like
        Each row's true class.
    probs, logits : array-like
        Give one: samples × classes, or flat for class 1 of two.
    bins : int
        The number of bins.

    Returns
    -------
    float

    Examples
    --------
    >>> round(cece([0, 1, 0, 1, 1], probs=[0.1, 0.3, 0.7, 0.8, 0.9]), 3)
    0.37
    """
    return _metrics.tallied(_checked(labels, probs=probs, logits=logits), bins).cece()


def classwise_ece(
    labels: Any, *, probs: Any = None, logits: Any = None, bins: int = _BINS
) -> float:
    """The binned error of each class's probability over all rows, averaged over the classes.

    Parameters
    ----------
    labels : array-like
        Each row's true class.
    probs, logits : array-like
        Give one: samples × classes, or flat for class 1 of two.
    bins : int
        The number of bins.

    Returns
    -------
    float

    Examples
    --------
    >>> round(classwise_ece([0, 1, 0, 1, 1], probs=[0.1, 0.3, 0.7, 0.8, 0.9]), 3)
    0.36
    """
    return _metrics.classwise_ece(_checked(labels, probs=probs, logits=logits), bins)


def adaptive_ece(labels: Any, *, probs: Any = None, logits: Any = None, bins: int = _BINS) -> float:
    """ECE over bins of equally many rows. Tied confidences share a bin.

    Parameters
    ----------
    labels : array-like
        Each row's true class.
    probs, logits : array-like
        Give one: samples × classes, or flat for class 1 of two.
    bins : int
        The number of bins.

    Returns
    -------
    float

    Examples
    --------
    >>> round(adaptive_ece([0, 1, 0, 1, 1], probs=[0.1, 0.3, 0.7, 0.8, 0.9]), 3)
    0.36
    """
    _check_bins(bins)
    return _metrics.curve(_checked(labels, probs=probs, logits=logits)).equal_mass(bins).error


def smooth_ece(labels: Any, *, probs: Any = None, logits: Any = None) -> float:
    """The error under a reflected Gaussian kernel whose bandwidth equals that error.

    Parameters
    ----------
    labels : array-like
        Each row's true class.
    probs, logits : array-like
        Give one: samples × classes, or flat for class 1 of two.

    Returns
    -------
    float

    Examples
    --------
    >>> round(smooth_ece([0, 1, 0, 1, 1], probs=[0.1, 0.3, 0.7, 0.8, 0.9]), 3)
    0.2
    """
    return _metrics.curve(_checked(labels, probs=probs, logits=logits)).smooth_ece()


def nll(labels: Any, *, probs: Any = None, logits: Any = None) -> float:
    """The mean of −log p(label).

    Parameters
    ----------
    labels : array-like
        Each row's true class.
    probs, logits : array-like
        Give one: samples × classes, or flat for class 1 of two.

    Returns
    -------
    float

    Examples
    --------
    >>> round(nll([0, 1, 0, 1, 1], probs=[0.1, 0.3, 0.7, 0.8, 0.9]), 3)
    0.568
    """
    return _metrics.tallied(_checked(labels, probs=probs, logits=logits)).mean("nll")


def brier(labels: Any, *, probs: Any = None, logits: Any = None) -> float:
    """The mean squared error of the probabilities, summed over classes.

    For two classes that is twice scikit-learn's, which is `event_brier`.

    Parameters
    ----------
    labels : array-like
        Each row's true class.
    probs, logits : array-like
        Give one: samples × classes, or flat for class 1 of two.

    Returns
    -------
    float

    Examples
    --------
    >>> round(brier([0, 1, 0, 1, 1], probs=[0.1, 0.3, 0.7, 0.8, 0.9]), 3)
    0.416
    """
    return _metrics.tallied(_checked(labels, probs=probs, logits=logits)).mean("brier")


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

    Parameters
    ----------
    labels : array-like
        Each row's true class.
    probs, logits : array-like
        Give one: flat for the event, or a column for each of two classes.
    positive : optional
        The event's class. By default the one called 1, true or yes, else the second.
    weights : array-like, optional
        How many cases each row stands for.
    bins : int
        The number of bins.

    Returns
    -------
    float

    Examples
    --------
    >>> round(event_ece([0, 1, 0, 1, 1], probs=[0.1, 0.3, 0.7, 0.8, 0.9]), 3)
    0.36
    """
    _check_bins(bins)
    return _event(labels, probs, logits, positive, weights).curve.equal_mass(bins).error


def event_brier(
    labels: Any, *, probs: Any = None, logits: Any = None, positive: Any = None, weights: Any = None
) -> float:
    """The mean squared error of an event's probability, as in scikit-learn.

    Parameters
    ----------
    labels : array-like
        Each row's true class.
    probs, logits : array-like
        Give one: flat for the event, or a column for each of two classes.
    positive : optional
        The event's class. By default the one called 1, true or yes, else the second.
    weights : array-like, optional
        How many cases each row stands for.

    Returns
    -------
    float

    Examples
    --------
    >>> round(event_brier([0, 1, 0, 1, 1], probs=[0.1, 0.3, 0.7, 0.8, 0.9]), 3)
    0.208
    """
    events = _event(labels, probs, logits, positive, weights)
    return events.design.mean((events.probs - events.happened) ** 2)


def observed_expected(
    labels: Any, *, probs: Any = None, logits: Any = None, positive: Any = None, weights: Any = None
) -> float:
    """Events observed over events expected (O/E). Its ideal is 1; NaN if none is expected.

    Parameters
    ----------
    labels : array-like
        Each row's true class.
    probs, logits : array-like
        Give one: flat for the event, or a column for each of two classes.
    positive : optional
        The event's class. By default the one called 1, true or yes, else the second.
    weights : array-like, optional
        How many cases each row stands for.

    Returns
    -------
    float

    Examples
    --------
    >>> round(observed_expected([0, 1, 0, 1, 1], probs=[0.1, 0.3, 0.7, 0.8, 0.9]), 3)
    1.071
    """
    ratio, _ = _events.observed_expected(_event(labels, probs, logits, positive, weights))
    return float("nan") if ratio is None else ratio


def calibration_slope(
    labels: Any, *, probs: Any = None, logits: Any = None, positive: Any = None, weights: Any = None
) -> float:
    """The slope of a logistic regression of the event on its log-odds.

    Its ideal is 1, and under 1 the probabilities are too extreme. NaN if they part the outcomes.

    Parameters
    ----------
    labels : array-like
        Each row's true class.
    probs, logits : array-like
        Give one: flat for the event, or a column for each of two classes.
    positive : optional
        The event's class. By default the one called 1, true or yes, else the second.
    weights : array-like, optional
        How many cases each row stands for.

    Returns
    -------
    float

    Examples
    --------
    >>> round(calibration_slope([0, 1, 0, 1, 1], probs=[0.1, 0.3, 0.7, 0.8, 0.9]), 3)
    0.707
    """
    fit = _binary.slope(_event(labels, probs, logits, positive, weights))
    return fit[0] if fit else float("nan")


def calibration_intercept(
    labels: Any, *, probs: Any = None, logits: Any = None, positive: Any = None, weights: Any = None
) -> float:
    """Calibration in the large: the shift of the event's log-odds that makes O/E 1.

    Its ideal is 0, and under 0 the probabilities are too high. NaN if there is one outcome only.

    Parameters
    ----------
    labels : array-like
        Each row's true class.
    probs, logits : array-like
        Give one: flat for the event, or a column for each of two classes.
    positive : optional
        The event's class. By default the one called 1, true or yes, else the second.
    weights : array-like, optional
        How many cases each row stands for.

    Returns
    -------
    float

    Examples
    --------
    >>> round(calibration_intercept([0, 1, 0, 1, 1], probs=[0.1, 0.3, 0.7, 0.8, 0.9]), 3)
    0.268
    """
    fit = _binary.intercept(_event(labels, probs, logits, positive, weights))
    return fit[0] if fit else float("nan")


def _event(labels: Any, probs: Any, logits: Any, positive: Any, weights: Any) -> _events.Events:
    rows = _sampled(_checked(labels, probs=probs, logits=logits, positive=positive), weights)
    if rows.classes != 2:
        raise _InputError(
            f"An event's metric is for two classes, and there are {rows.classes:,}. Give one "
            "class's probability, and whether it is the label."
        )
    if rows.weights is not None:
        rows = rows.take(rows.weights > 0)
    index = _positive_index(rows.class_names, positive)
    design = _Design.of(len(rows.labels), rows.weights, None)
    return _events.Events.of_rows("", *rows.event(index), rows.labels == index, design)

"""The audit: of a model, of each group of its rows, of its recalibration, and against another."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from surefoot.arrays import Array, Integers
from surefoot.calibration.auditor import Auditor, with_groups
from surefoot.calibration.bins import DEFAULT_BINS, check_bins
from surefoot.calibration.classes import headed_classes, positive_index
from surefoot.calibration.comparison import differences
from surefoot.calibration.design import checked_clusters, checked_weights
from surefoot.calibration.events import checked_thresholds
from surefoot.calibration.groups import groupings
from surefoot.calibration.odds_maps import Isotonic
from surefoot.calibration.predictions import Predictions, predictions, top_label_predictions
from surefoot.calibration.recalibrators import (
    Recalibrator,
    chosen_method,
    fit_recalibrator,
    recalibrated,
)
from surefoot.calibration.result import Audit as Audit
from surefoot.calibration.scaling import Vector
from surefoot.calibration.tolerance import Tolerance
from surefoot.errors import InputError, warn
from surefoot.seeds import Stream, generator

FOLDS = 5
FEWEST_TO_CROSS_FIT = 20
Fitter: TypeAlias = Callable[[Predictions], Recalibrator]


def audit(
    labels: Any,
    *,
    probs: Any = None,
    logits: Any = None,
    predicted: Any = None,
    confidence: Any = None,
    classes: Any = None,
    positive: Any = None,
    bins: int = DEFAULT_BINS,
    tolerance: float | None = None,
    by: Any = None,
    against: Any = None,
    recalibrate: str | None = None,
    calibrate_on: tuple[Any, ...] | None = None,
    weights: Any = None,
    clusters: Any = None,
    threshold: Any = None,
    relative_tolerance: float | None = None,
) -> Audit:
    """Measure how well predictions are calibrated, and how sure that is.

    Parameters
    ----------
    labels : array-like
        Each row's true class.
    probs, logits : array-like
        Give one: samples × classes, or flat for the positive one of two classes.
    predicted, confidence : array-like
        In their place: the most probable class, and its probability.
    classes : list, optional
        The columns' classes, in order.
    positive : optional
        Of two classes, the event. By default the one called 1, true or yes, else the second.
    bins : int
        The number of bins.
    tolerance : float, optional
        The largest ECE that is acceptable. An event must meet `relative_tolerance` as well.
    by : array-like, mapping or DataFrame, optional
        Each row's group, or several named columns of groups. Numbers are banded, and dates become
        periods; a name such as "age:40,65", "seen:month" or "site:each" says how.
    against : array-like, optional
        Another model's values for the same rows, of the same kind.
    recalibrate : str, optional
        A method, or "auto". Without `calibrate_on` it is cross-fitted.
    calibrate_on : tuple, optional
        Held-out (labels, values) or (labels, values, weights), to fit the recalibrator on.
    weights : array-like, optional
        How many cases each row stands for, as in a survey or where negatives were sampled.
    clusters : array-like, optional
        Names that rows share where they are not independent, such as a patient's.
    threshold : float or list of float, optional
        Probabilities of the event at which to give sensitivity, specificity, PPV and NPV.
    relative_tolerance : float, optional
        Observed over expected events may lie from 1 / (1 + this) to 1 + this. Default: 0.25.
        With `math.inf`, `tolerance` is judged alone.

    Returns
    -------
    Audit
        The `verdict`, the figures and their `intervals`. An event's are in `binary`.

    Examples
    --------
    >>> audit([1, 0] * 50, probs=[0.9] * 100).verdict
    'too high'
    """
    if predicted is None and confidence is None:
        audited = predictions(
            labels, probs=probs, logits=logits, classes=classes, positive=positive
        )
    elif predicted is None or confidence is None:
        raise InputError("Give both predicted= and confidence=, or else probs= or logits=.")
    elif any(x is not None for x in (probs, logits, classes, against, calibrate_on)):
        raise InputError(
            "predicted= and confidence= cannot go with probs=, logits=, classes=, against= or "
            "calibrate_on=. Give every class's probability or logit instead."
        )
    else:
        audited = top_label_predictions(labels, predicted, confidence)

    def alike(labels: Any, values: Any) -> Predictions:
        kind = "logits" if audited.are_logits else "probs"
        names = audited.class_names
        headed = headed_classes(getattr(values, "columns", ()), names)
        if classes is None and headed and len(headed) == len(names):
            values = np.asarray(values)[:, [*map(headed.index, names)]]
        known = names if audited.classes == 2 and positive is not None else audited.names
        other = predictions(labels, **{kind: values}, classes=known, positive=positive)
        if other.classes != audited.classes:
            raise InputError(
                f"One set of predictions has {audited.classes:,} classes and the other "
                f"{other.classes:,}. Give both for the same classes."
            )
        return other

    recalibrator = None
    if calibrate_on is not None:
        if recalibrate == "none" or len(calibrate_on) not in (2, 3):
            raise InputError(
                "Give calibrate_on=(labels, values), with a method or with none named."
            )
        held_out = sampled(alike(*calibrate_on[:2]), *calibrate_on[2:])
        recalibrator = fit_recalibrator(recalibrate or "auto", held_out, warn)
    result = audit_predictions(
        sampled(audited, weights, clusters),
        recalibrator,
        bins=bins,
        positive=positive,
        tolerance=tolerance,
        by=by,
        against=None if against is None else alike(labels, against),
        cross_fit=None if recalibrator or recalibrate == "none" else recalibrate,
        relative_tolerance=relative_tolerance,
        threshold=threshold,
        detailed=True,
    )
    warn_if_swapped(result)
    return result


def sampled(rows: Predictions, weights: Any = None, clusters: Any = None) -> Predictions:
    """With a user's weights and clusters, checked."""
    n = len(rows.labels)
    return replace(
        rows,
        weights=None if weights is None else checked_weights(weights, n),
        clusters=None if clusters is None else checked_clusters(clusters, n),
    )


def warn_if_swapped(result: Audit) -> None:
    """An AUROC far below a coin's is seldom the model's fault."""
    for found, whose in ((result, "The"), (result.against, "The other model's")):
        if not (found and found.binary and found.binary["auroc"] is not None):
            continue
        auroc, (_, highest) = found.binary["auroc"], found.binary["intervals"]["auroc"]
        if auroc < 0.4 and auroc + 1.5 * (highest - auroc) < 0.5:
            warn(
                f"{whose} probability of {found.binary['positive']!r} is lower where it happens "
                f"(AUROC {auroc:.2f}), so the two classes may be swapped. Check `positive` and "
                "`classes`."
            )


def audit_predictions(
    audited: Predictions,
    recalibrator: Recalibrator | None = None,
    *,
    bins: int = DEFAULT_BINS,
    positive: Any = None,
    tolerance: float | None = None,
    by: Any = None,
    against: Predictions | None = None,
    cross_fit: str | Fitter | None = None,
    relative_tolerance: float | None = None,
    threshold: Any = None,
    detailed: bool = False,
) -> Audit:
    """`against` has the same rows and classes, in the same order.

    `detailed` adds what only a full report needs: an event's curves, and the confusion matrix.
    """
    check_bins(bins)
    limits, thresholds = Tolerance.of(tolerance, relative_tolerance), checked_thresholds(threshold)
    if positive is not None and not audited.complete:
        raise InputError("`positive` needs the probability of one of two classes. Drop it.")
    names, is_binary = audited.class_names, audited.complete and audited.classes == 2
    event = positive_index(names, positive) if is_binary or positive is not None else None
    for name, value in (("threshold", thresholds), ("relative_tolerance", relative_tolerance)):
        if value and not is_binary:
            raise InputError(f"`{name}` needs the probability of one of two classes. Drop it.")
    kept: slice | Array = slice(None)
    if audited.weights is not None and not audited.weights.all():
        kept = audited.weights > 0
    split = [] if by is None else groupings(by, len(audited.labels), kept)
    audited = audited.take(kept)
    _check_clusters(audited)

    auditor = Auditor(names, event, bins, limits)
    in_full = replace(auditor, thresholds=thresholds, detailed=detailed)
    if against is not None:
        against = replace(against.take(kept), weights=audited.weights, clusters=audited.clusters)
    if not split:
        return _of_all_rows(in_full, audited, against, recalibrator, cross_fit)
    # NumPy lets go of the interpreter's lock, so a second core can audit the groups meanwhile.
    with ThreadPoolExecutor(1) as beside:
        groups = beside.submit(auditor.of_groups, audited, split)
        whole = _of_all_rows(in_full, audited, against, recalibrator, cross_fit)
    return with_groups(whole, split, groups.result())


def _of_all_rows(
    auditor: Auditor,
    audited: Predictions,
    against: Predictions | None,
    recalibrator: Recalibrator | None,
    cross_fit: str | Fitter | None,
) -> Audit:
    extras: dict[str, Any] = {}
    if against is not None:
        extras["against"] = auditor.of(against)
        extras["differences"] = differences(audited, against, auditor.bins, auditor.positive)
    if recalibrator:
        fit = recalibrator.to_dict()
        mended = auditor.of(audited, partial(_mended_parts, recalibrator))
        extras["recalibrated"] = replace(
            mended, method=fit["method"], temperature=fit.get("temperature")
        )
    elif cross_fit:
        if isinstance(cross_fit, str):
            cross_fit = partial(fit_recalibrator, chosen_method(cross_fit, audited))
        extras["recalibrated"] = _cross_fitted(auditor, audited, cross_fit)
    return replace(auditor.of(audited), **extras)


def _check_clusters(audited: Predictions) -> None:
    if audited.clusters is None:
        return
    count = np.count_nonzero(np.bincount(audited.clusters))
    if count == 1:
        raise InputError(
            "All rows are in a single cluster, so nothing shows how clusters differ, and no "
            "interval can be given. Name a finer unit, such as the patient; or name none, if the "
            "rows are independent."
        )


def _mended_parts(recalibrator: Recalibrator, audited: Predictions) -> Iterator[Predictions]:
    return (recalibrated(part, recalibrator) for part in audited.parts())


def _cross_fitted(auditor: Auditor, audited: Predictions, fit: Fitter) -> Audit:
    n = len(audited.labels)
    if n < FEWEST_TO_CROSS_FIT:
        raise InputError(
            f"Cross-fitting needs {FEWEST_TO_CROSS_FIT} rows, and there are {n}. Give held-out "
            "predictions with `calibrate_on`, or drop `recalibrate`."
        )

    def parts(whole: Predictions) -> Iterator[Predictions]:
        for rows, own in _fitted_apart(whole, fit):
            yield from _mended_parts(own, whole.take(rows))

    whole = fit(audited).to_dict()
    named = {"method": whole["method"], "temperature": whole.get("temperature")}
    return replace(auditor.of(audited, parts), cross_fitted=True, **named)


def recalibrated_apart(fitted_on: Predictions, recalibrator: Recalibrator | None) -> Predictions:
    """The rows after the recalibrator that was fitted on them.

    One with many parameters flatters those rows, so each then meets a fit that did not see it.
    """
    logits = fitted_on.logits()
    if isinstance(recalibrator, Vector | Isotonic) and len(logits) >= FEWEST_TO_CROSS_FIT:
        for rows, own in _fitted_apart(fitted_on, type(recalibrator).fit):
            logits[rows] = own.apply(logits[rows])
    elif recalibrator:
        logits = recalibrator.apply(logits)
    return replace(fitted_on, values=logits, are_logits=True)


def _fitted_apart(whole: Predictions, fit: Fitter) -> Iterator[tuple[Array, Recalibrator]]:
    """Each fold's rows, with a fit that saw neither them nor their clusters."""
    fold = folds(whole)
    for number in range(int(fold.max()) + 1):
        yield fold == number, fit(whole.take(fold != number))


def folds(audited: Predictions) -> Integers:
    """They follow the rows' content, so that the order of a file changes nothing."""
    random = generator(0, Stream.FOLDS)
    if audited.clusters is not None:
        found, cluster = np.unique(audited.clusters, return_inverse=True)
        return np.asarray(random.permutation(len(found))[cluster] % FOLDS, np.int8)
    tops = [part.top() for part in audited.parts()]
    keys = [
        np.concatenate([getattr(top, key) for top in tops]) for key in ("correct", "confidence")
    ]
    fold = np.empty(len(audited.labels), np.int8)
    fold[np.lexsort(keys)] = random.permutation(len(fold)) % FOLDS
    return fold

"""The audit: of a model, of each group of its rows, of its recalibration, and against another."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from surefoot.arrays import Array
from surefoot.calibration.binary import Events
from surefoot.calibration.bins import DEFAULT_BINS, Curve, check_bins
from surefoot.calibration.classes import (
    distinct_names,
    headed_classes,
    in_order,
    positive_index,
)
from surefoot.calibration.comparison import differences
from surefoot.calibration.inputs import one_a_row
from surefoot.calibration.metrics import Tally
from surefoot.calibration.predictions import Predictions, predictions, top_label_predictions
from surefoot.calibration.recalibrators import (
    Recalibrator,
    chosen_method,
    fit_recalibrator,
    recalibrated,
)
from surefoot.calibration.result import Audit as Audit
from surefoot.calibration.result import assemble
from surefoot.calibration.verdict import check_tolerance
from surefoot.errors import InputError, SurefootWarning, warn
from surefoot.seeds import Stream, generator

FOLDS = 5
FEWEST_TO_CROSS_FIT = 20
MAX_GROUPS = 1_000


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
    calibrate_on: tuple[Any, Any] | None = None,
) -> Audit:
    """Measure how well predictions are calibrated, and how sure that is.

    Give `probs` or `logits` (samples × classes, or flat for the positive one of two), or else
    `predicted` and `confidence`. `by` gives each row a group. `against` is another model's values
    for the same rows, and `calibrate_on` is held-out (labels, values), both of the same kind.
    `recalibrate` names a method, or is "auto"; without `calibrate_on` it is cross-fitted.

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
        known = names if audited.classes == 2 else audited.names
        other = predictions(labels, **{kind: values}, classes=known, positive=positive)
        if other.classes != audited.classes:
            raise InputError(
                f"One set of predictions has {audited.classes:,} classes and the other "
                f"{other.classes:,}. Give both for the same classes."
            )
        return other

    recalibrator = None
    if calibrate_on is not None:
        if recalibrate == "none" or len(calibrate_on) != 2:
            raise InputError(
                "Give calibrate_on=(labels, values), with a method or with none named."
            )
        recalibrator = fit_recalibrator(recalibrate or "auto", alike(*calibrate_on))
    result = audit_predictions(
        audited,
        recalibrator,
        bins=bins,
        positive=positive,
        tolerance=tolerance,
        by=by,
        against=None if against is None else alike(labels, against),
        cross_fit=None if recalibrator or recalibrate == "none" else recalibrate,
    )
    warn_if_swapped(result)
    return result


def warn_if_swapped(result: Audit) -> None:
    """An AUROC far below a coin's is seldom the model's fault."""
    for found, whose in ((result, "The"), (result.against, "The other model's")):
        if not (found and found.binary and found.binary["auroc"] is not None):
            continue
        auroc, events = found.binary["auroc"], found.binary["observed_events"]
        by_chance = math.sqrt((found.n + 1) / (12 * events * (found.n - events)))
        if auroc < min(0.4, 0.5 - 3 * by_chance):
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
    cross_fit: str | None = None,
) -> Audit:
    """`against` has the same rows and classes, in the same order."""
    check_bins(bins)
    check_tolerance(tolerance)
    if positive is not None and not audited.complete:
        raise InputError("`positive` needs the probability of one of two classes. Drop it.")
    names, is_binary = audited.class_names, audited.complete and audited.classes == 2
    event = positive_index(names, positive) if is_binary or positive is not None else None
    auditor = _Auditor(names, event, bins, tolerance)
    extras: dict[str, Any] = {}
    if by is not None:
        extras["groups"] = {name: auditor.of(audited.take(r)) for name, r in _groups(by, audited)}
    if against is not None:
        extras["against"] = auditor.of(against)
        extras["differences"] = differences(audited, against, bins, event)
    if recalibrator:
        fit = recalibrator.to_dict()
        mended = auditor.of(audited, partial(_mended_parts, recalibrator))
        extras["recalibrated"] = replace(
            mended, method=fit["method"], temperature=fit.get("temperature")
        )
    elif cross_fit:
        extras["recalibrated"] = _cross_fitted(auditor, audited, chosen_method(cross_fit, audited))
    return replace(auditor.of(audited), **extras)


@dataclass(frozen=True)
class _Auditor:
    names: tuple[str, ...]
    positive: int | None
    bins: int
    tolerance: float | None

    def of(
        self,
        audited: Predictions,
        parts: Callable[[Predictions], Iterable[Predictions]] = Predictions.parts,
    ) -> Audit:
        """One pass over `parts`, which may give the rows changed, and in any order."""
        n, start = len(audited.labels), 0
        tally, confidence, correct = (
            Tally(len(self.names), self.bins),
            np.empty(n),
            np.empty(n, bool),
        )
        positive = self.positive if audited.complete else None
        probs, odds, happened = np.empty((3, 0 if positive is None else n))
        for part in parts(audited):
            rows, top = slice(start, start + len(part.labels)), tally.add(part)
            confidence[rows], correct[rows], start = top.confidence, top.correct, rows.stop
            if positive is not None:
                (probs[rows], odds[rows]), happened[rows] = (
                    part.event(positive),
                    part.labels == positive,
                )
        events = None
        if positive is not None:
            order = np.argsort(odds)
            rising = np.maximum.accumulate(probs[order])  # rounding may swap neighbours
            curve = Curve(rising, happened[order], np.broadcast_to(1.0, n))
            events = Events(self.names[positive], curve, odds[order])
        curve = Curve.of_rows(confidence, correct)
        return assemble(
            tally, curve, events, self.names, complete=audited.complete, tolerance=self.tolerance
        )


def _mended_parts(recalibrator: Recalibrator, audited: Predictions) -> Iterator[Predictions]:
    return (recalibrated(part, recalibrator) for part in audited.parts())


def _cross_fitted(auditor: _Auditor, audited: Predictions, method: str) -> Audit:
    """Each row is recalibrated by a fit that did not see it."""
    n = len(audited.labels)
    if n < FEWEST_TO_CROSS_FIT:
        raise InputError(
            f"Cross-fitting needs {FEWEST_TO_CROSS_FIT} rows, and there are {n}. Give held-out "
            "predictions with `calibrate_on`, or drop `recalibrate`."
        )
    # Folds follow the rows' content, so that their order in a file changes nothing.
    tops = [part.top() for part in audited.parts()]
    keys = [
        np.concatenate([getattr(top, key) for top in tops]) for key in ("correct", "confidence")
    ]
    fold = np.empty(n, np.int8)
    fold[np.lexsort(keys)] = generator(0, Stream.FOLDS).permutation(n) % FOLDS

    def parts(whole: Predictions) -> Iterator[Predictions]:
        for held_out in range(FOLDS):
            with warnings.catch_warnings(action="ignore", category=SurefootWarning):
                fit = fit_recalibrator(method, whole.take(fold != held_out))
            yield from _mended_parts(fit, whole.take(fold == held_out))

    temperature = None
    if method == "temperature":
        temperature = fit_recalibrator(method, audited).to_dict()["temperature"]
    mended = auditor.of(audited, parts)
    return replace(mended, method=method, temperature=temperature, cross_fitted=True)


def _groups(by: Any, audited: Predictions) -> Iterator[tuple[str, Array]]:
    """Rows whose group is missing form the group ""."""
    found, inverse = distinct_names(one_a_row(by, len(audited.labels), "groups"), allow_empty=True)
    if len(set(found)) > MAX_GROUPS:
        raise InputError(
            f"`by` makes {len(set(found)):,} groups, over the limit of {MAX_GROUPS:,}. Give a "
            "column with fewer different values."
        )
    position = {name: index for index, name in enumerate(in_order(set(found)))}
    codes = np.array([position[name] for name in found])[inverse]
    rows = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return zip(position, rows, strict=True)

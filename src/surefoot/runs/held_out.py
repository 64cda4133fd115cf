"""The held-out result, from which every figure, interval, calibrator and promise is computed."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import chdtrc

from surefoot.arrays import Array, Floats, Integers
from surefoot.calibration.audit import recalibrated_apart
from surefoot.calibration.design import Design
from surefoot.calibration.predictions import Predictions
from surefoot.calibration.stage import Stage
from surefoot.data.rows import Rows
from surefoot.decisions.drift import same_shares_p_value
from surefoot.decisions.evidence import GIVEN_LABELS, LIKE_THE_DATA, TRUE_CLASSES, Basis, Evidence
from surefoot.errors import counted
from surefoot.labels.check_sample import CheckSample, Share
from surefoot.labels.checks import Checks
from surefoot.labels.estimate import LabelEstimate, labels_of
from surefoot.labels.targets import NO_LABEL
from surefoot.runs.validation import Validation
from surefoot.shares import design_effect, group_numbers, rows_a_draw

_PERIODS = 10
_DRIFT = 0.2
"""Periods count as clusters if chance would make them differ so much less often than this."""
_UNLIKE = 0.01
_ENOUGH_TO_FLAG = 6000
_FOLDS_DOUBLE_AT, _FOLDS_HARMLESS_FROM = 45, 300


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Predictions for rows that the model knew nothing of. Each array has an entry a row."""

    rows: Integers
    ids: Array
    logits: Floats
    """Before any stage."""
    labels: Integers
    """The best that is known, or NO_LABEL."""
    strict_labels: Integers
    """The same, without corrections that may have followed a model's suggestion."""
    weights: Floats
    """Above 0 for the sample that stands for new rows."""
    clusters: Integers | None
    is_typical: Array
    """Whether what the checks have taught holds for the row."""
    classes: tuple[str, ...]
    basis: Basis

    @classmethod
    def of(cls, sample: Predictions, ids: Array, basis: Basis) -> "HeldOut":
        """Of labelled rows that chance picked."""
        count, labels = len(ids), sample.labels
        weights = np.ones(count) if sample.weights is None else sample.weights
        everyone = np.ones(count, bool)
        return cls(
            np.arange(count), ids, sample.values, labels, labels, weights, sample.clusters,
            everyone, sample.class_names, basis,
        )  # fmt: skip

    @property
    def in_sample(self) -> Array:
        return np.asarray(self.weights > 0)

    @property
    def is_judged(self) -> Array:
        return np.asarray(self.in_sample & (self.labels != NO_LABEL))

    @cached_property
    def predictions(self) -> Predictions:
        """Of the sample's rows that have an answer."""
        return self._with(self.labels).take(self.is_judged)

    def accuracy(self) -> Share:
        """The interval allows for all that rows without an answer, and corrections, could be, and
        for folds that trained on each other's rows.
        """
        sample, guesses = self.in_sample, self.logits.argmax(axis=1)
        rows = self._with(self.labels).take(sample)
        design = Design.of(len(rows.labels), rows.weights, rows.clusters)
        is_right, is_open = (self.labels == guesses)[sample], rows.labels == NO_LABEL
        ends = [
            design.share_interval(hits, np.ones(len(hits), bool))
            for hits in (is_right, is_right | is_open, (self.strict_labels == guesses)[sample])
        ]
        value = design.mean(is_right + is_open / 2)
        reaches = (np.array([np.min(ends), np.max(ends)]) - value) * self.basis.folds_effect**0.5
        return Share(value, (value + reaches).clip(0, 1).tolist())

    def true_accuracy(self, rows: Rows, estimate: LabelEstimate) -> Share:
        """The estimate narrows the accuracy if every row is held out, and was drawn on its own."""
        sample, guesses = rows.check_sample(), np.zeros(len(rows), np.int64)
        is_whole = np.array_equal(self.rows, np.flatnonzero(sample.is_reached))
        if self.clusters is not None or not is_whole:
            return self.accuracy()
        guesses[self.rows] = self.logits.argmax(axis=1)
        return sample.knowing(estimate).share(guesses, of_new=True)

    def evidence(self, recalibrator: Stage | None) -> Evidence:
        """For promises. A row without an answer counts as the model's least likely class."""
        sample = self.in_sample
        logits: Floats = self.logits.astype(np.float64)
        if recalibrator:
            logits = recalibrator.apply(logits)
            logits[self.is_judged] = recalibrated_apart(self.predictions, recalibrator).values
        is_open = self.strict_labels == NO_LABEL
        labels = np.where(is_open, logits.argmin(axis=1), self.strict_labels)
        rows, is_open = replace(self._with(labels), values=logits).take(sample), is_open[sample]
        return Evidence(
            rows, self.basis, self.ids[sample], is_open=is_open if is_open.any() else None
        )

    def for_reference(self) -> tuple[Integers, Predictions, Array]:
        """The sample and enough other rows to set a rare flag by, and which are of the sample."""
        step = 1 + len(self.rows) // _ENOUGH_TO_FLAG
        some = self.in_sample | (np.arange(len(self.rows)) % step == 0)
        labels = np.where(self.labels == NO_LABEL, self.logits.argmax(axis=1), self.labels)
        return (
            self.rows[some],
            Predictions(labels[some], self.logits[some], True),
            self.in_sample[some],
        )

    def _with(self, labels: Integers) -> Predictions:
        weights = self.weights if np.ptp(self.weights[self.in_sample]) > 1e-9 else None
        return Predictions(labels, self.logits, True, self.classes, None, weights, self.clusters)


def hold_out(rows: Rows, plan: Validation, held: Integers, logits: Floats) -> HeldOut:
    """With enough random checks among the `held` rows, those are the sample. Else all are."""
    given = labels_of(rows.sources.as_given)
    strict = np.where(rows.is_corrected | rows.is_dropped_by_file, rows.uncorrected, given)
    labels, checks = np.where(rows.is_dropped_by_file, strict, given), rows.sources.checks
    # Rows like the dropped ones will come again, unless their whole class was dropped.
    is_gone = rows.is_dropped & ~np.isin(labels, given[rows.is_kept])
    sample, is_typical = rows.check_sample(plan.is_testable), np.ones(len(rows), bool)
    if sample.checks.can_estimate:
        weights, basis = _on_checks(rows, sample, plan.is_testable & ~is_gone, held, logits)
        labels[sample.unreached] = NO_LABEL
        labels[checks.rows], strict, is_typical = checks.answers, labels, sample.is_reached
    else:
        labels[checks.answered.rows] = checks.answered.answers
        strict = np.where(strict == NO_LABEL, labels, strict)
        weights, basis = (labels != NO_LABEL) & ~is_gone, _basis_of_labels(rows, plan, held)
        is_open = (labels == NO_LABEL)[held] & rows.is_kept[held]
        if not _look_alike(logits[is_open], logits[weights[held]]):
            weights[held[is_open]] = True
            basis = basis.assuming(
                f"{counted(int(is_open.sum()), 'row')} without a label or vote are unlike the "
                "others, and count as wrong. Check some at random, with surefoot review."
            )
    weights = _evened(weights[held].astype(np.float64), labels[held] == logits.argmax(axis=1))
    in_sample, clusters = weights > 0, np.zeros(len(held), np.int64)
    found = clusters_of(
        *_ties_and_times(rows, held[in_sample]), labels[held][in_sample], logits[in_sample]
    )
    clusters[in_sample] = 0 if found is None else found
    return HeldOut(
        rows=held,
        ids=rows.part.ids[held],
        logits=logits,
        labels=labels[held],
        strict_labels=strict[held],
        weights=weights,
        clusters=None if found is None else clusters,
        is_typical=is_typical[held],
        classes=rows.classes,
        basis=basis if plan.own else replace(basis, folds_effect=_folds_effect(rows)),
    )


def _folds_effect(rows: Rows) -> float:
    """Each row is in the other folds' training data, so their mistakes go together (Bates, Hastie
    and Tibshirani). That fades with the number of independent rows.
    """
    ties, count = rows.part.tied_groups, int(rows.is_kept.sum())
    independent = count / rows_a_draw(None if ties is None else group_numbers(ties[rows.is_kept]))
    return 1 + max(0.0, _FOLDS_DOUBLE_AT / independent - _FOLDS_DOUBLE_AT / _FOLDS_HARMLESS_FROM)


def _ties_and_times(rows: Rows, some: Integers) -> tuple[Array | None, Floats | None]:
    ties, times = rows.part.tied_groups, rows.part.times
    return None if ties is None else ties[some], None if times is None else times[some]


def _basis_of_labels(rows: Rows, plan: Validation, held: Integers) -> Basis:
    kind = "validation" if plan.own else "cross-fitted"
    later = "later " * (rows.part.times is not None and not rows.corpus.val)
    basis = Basis(f"{later}{kind} rows", GIVEN_LABELS, (LIKE_THE_DATA,))
    if rows.is_corrected.any():
        basis = basis.assuming("The labels are the data's own, without those of `label_file`.")
    return _with_dropped(basis, int(rows.is_dropped[held].sum()))


def _with_dropped(basis: Basis, count: int) -> Basis:
    sentence = (
        "Rows like the dropped ones will come again, so those count, with their given labels."
    )
    return basis.assuming(sentence) if count else basis


def with_unanswered(basis: Basis, checks: Checks) -> Basis:
    if not (count := len(checks) - len(checks.answered)):
        return basis
    return basis.assuming(
        f"Random checks that were dropped, skipped or left unsure count as wrong: {count:,}."
    )


def _on_checks(
    rows: Rows, sample: CheckSample, is_testable: Array, held: Integers, logits: Floats
) -> tuple[Floats, Basis]:
    """How many rows each row stands for, and what that assumes."""
    weights = (is_testable & rows.in_use & ~rows.is_drawable & ~rows.only_teaches) * 1.0
    basis = Basis("random checks", TRUE_CLASSES, (LIKE_THE_DATA,))
    basis = _with_dropped(basis, int(weights.sum()))
    weights[sample.checks.rows] = sample.weights
    basis = with_unanswered(basis, sample.checks)
    # Of several files, the later ones are the ones that new rows are like.
    files, unreached = rows.corpus.file_numbers, sample.unreached
    checked_files = files[sample.checks.rows]
    is_past = np.isin(
        files[unreached], np.setdiff1d(range(checked_files.max(initial=0)), checked_files)
    )
    if is_past.any():
        basis = basis.assuming("New rows must be like the files that were checked, not the others.")
    if len(unreached := unreached[~is_past]):
        is_new = np.isin(held, unreached)
        others = f"The checks were not drawn from {counted(len(unreached), 'row')}"
        if _look_alike(logits[is_new], logits[sample.is_reached[held]]):
            basis = basis.assuming(f"{others}, which look to the model like the checked ones.")
        else:
            weights[held[is_new]] = len(unreached) / is_new.sum()
            basis = basis.assuming(
                f"{others}, which are unlike the checked ones and count as wrong. Check more at "
                "random, with surefoot review."
            )
    return weights, basis


def _look_alike(logits: Floats, others: Floats) -> bool:
    """By the class that the model names, and by whether it is surer than usual."""
    if not (len(logits) and len(others)):
        return True
    top = Predictions(np.zeros(len(logits) + len(others), int), np.r_[logits, others], True).top()
    cells = 2 * top.predicted + (top.confidence > np.median(top.confidence))
    counts = (np.bincount(own, minlength=cells.max() + 1) for own in np.split(cells, [len(logits)]))
    return same_shares_p_value(*counts) > _UNLIKE


def _evened(weights: Floats, is_right: Array) -> Floats:
    """Rows that count only as themselves are thinned out, and the rest stand for them.

    So a reader who ignores the weights is not misled by the many hard rows that were chosen.
    """
    unit = float(weights[weights > weights.max() / 2].min())
    is_light = (weights > 0) & (weights <= 1)
    light = np.flatnonzero(is_light)[np.argsort(is_right[is_light], kind="stable")]
    weights = weights.copy()
    weights[light] = unit * np.diff(np.floor(weights[light].cumsum() / unit + 0.5), prepend=0)
    return np.asarray(weights / unit)


def clusters_of(
    groups: Array | None, times: Floats | None, labels: Integers, logits: Floats
) -> Integers | None:
    """What ties the rows most: their groups and copies, or their period. None if nothing does."""
    is_wrong, candidates = logits.argmax(axis=1) != labels, []
    if groups is not None:
        candidates.append(np.unique(group_numbers(groups), return_inverse=True)[1])
    if times is not None and len(np.unique(times)) > 2:
        cuts = np.nanquantile(times, np.arange(1, _PERIODS) / _PERIODS)
        periods = np.unique(np.searchsorted(cuts, times), return_inverse=True)[1]
        is_commonest = labels == np.bincount(labels + 1).argmax() - 1
        candidates += [periods] * any(_differ(periods, own) for own in (is_wrong, is_commonest))
    candidates = [own for own in candidates if 1 < own.max() + 1 < len(own)]
    return max(candidates, key=lambda c: design_effect(is_wrong, np.ones(len(c)), c), default=None)


def _differ(periods: Integers, marks: Array) -> bool:
    sizes, share = np.bincount(periods), marks.mean()
    spread = ((np.bincount(periods, marks) - share * sizes) ** 2 / sizes).sum()
    return bool(0 < share < 1 and chdtrc(len(sizes) - 1, spread / (share * (1 - share))) < _DRIFT)

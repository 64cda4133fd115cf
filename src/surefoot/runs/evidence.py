"""Which of a run's rows a promise may rest on.

Validation serves training, so a label file and checks may take rows out of it and change its
labels. Those are the rows that a model doubted, and a promise needs them as they were.
"""

from dataclasses import dataclass, replace

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.calibration.predictions import Predictions
from surefoot.data.annotations import joined_parts, table_ids
from surefoot.data.corpus import Part
from surefoot.data.dataset import Samples
from surefoot.data.label_files import original_labels
from surefoot.decisions.evidence import (
    GIVEN_LABELS,
    LIKE_THE_DATA,
    TRUE_CLASSES,
    Basis,
    Evidence,
    calibrated_apart,
)
from surefoot.decisions.stages import recalibrator_among
from surefoot.errors import counted
from surefoot.labels.checks import Checks
from surefoot.labels.targets import NO_LABEL, Targets
from surefoot.labels.votes import consensus
from surefoot.learners.learner import logits_of
from surefoot.runs.job import Job
from surefoot.runs.labelling import can_refit
from surefoot.runs.learning import Learnt
from surefoot.seeds import Stream, generator


@dataclass(frozen=True)
class _Rows:
    """Places are in the order of `table_ids`: training, validation, unlabelled."""

    places: Integers
    labels: Integers
    logits: Floats

    def take(self, which: Array) -> "_Rows":
        return _Rows(self.places[which], self.labels[which], self.logits[which])


def gather_evidence(learnt: Learnt) -> tuple[Evidence, Samples, Floats]:
    """Also the same rows as samples, and their logits before recalibration."""
    job, calibration = learnt.job, learnt.calibration
    corpus, random = job.data.corpus, generator(job.options.seed, Stream.EVIDENCE)
    # With annotations, one part holds every row.
    first = len(corpus.train.ids) if corpus.val and not job.annotations else 0
    part, validation = job.data.val.part, calibration.validation
    validated = _Rows(calibration.rows + first, validation.labels, validation.values)
    if job.annotations and job.annotations.checks.can_estimate:
        rows, basis = _random_checks(learnt, validated, random)
    else:
        rows, basis = _as_given(job, validated)

    dropped = _dropped_at_same_rate(job, rows.places, random)
    if len(dropped):
        given = original_labels(corpus)[dropped]
        samples = Samples(part, dropped - first, Targets(given, validation.classes))
        rows = _joined(rows, _Rows(dropped, given, logits_of(learnt.fit.model, samples)))
        basis = basis.assuming(
            f"Rows like the dropped ones will come again, so {len(dropped):,} of those count, "
            "with their given labels."
        )
    if (is_copy := _copies_of_training(job, rows.places)).any() and not is_copy.all():
        rows = rows.take(~is_copy)
    elif is_copy.any():
        basis = basis.assuming(
            "Every row is also in the training data, so the promise is too high."
        )

    samples = Samples(part, rows.places - first, Targets(rows.labels, validation.classes))
    recalibrator = recalibrator_among(calibration.stages)
    logits = recalibrator.apply(rows.logits) if recalibrator else rows.logits.astype(np.float64)
    fitted_on = replace(validation, clusters=_clusters(part, calibration.rows))
    _, ours, theirs = np.intersect1d(rows.places, validated.places, return_indices=True)
    logits[ours] = calibrated_apart(fitted_on, recalibrator).values[theirs]
    clusters = _clusters(part, samples.rows)
    found = Predictions(rows.labels, logits, True, job.data.classes, clusters=clusters)
    return Evidence(found, basis, samples.ids), samples, rows.logits


def _as_given(job: Job, validated: _Rows) -> tuple[_Rows, Basis]:
    """With labels that no model has touched. A correction may follow a model's suggestion."""
    known, rows = job.annotations, validated
    basis = Basis(f"{'cross-fitted' if _is_cross_fitted(job) else 'validation'} rows", GIVEN_LABELS)
    basis = basis.assuming(LIKE_THE_DATA)
    if not (known or job.data.labels_corrected):
        return rows, basis
    labels = np.full(len(table_ids(job.data.corpus)), NO_LABEL)
    if job.data.labels_corrected:
        original = original_labels(job.data.corpus)
        labels[: len(original)] = original
        basis = basis.assuming("The labels are the data's own, without those of `label_file`.")
    elif known:
        labels[known.rows] = known.labels
    if known and known.votes:
        voted = consensus(known.votes, len(known.rows), len(job.data.classes)).labels
        labels[known.rows] = np.where(voted == NO_LABEL, labels[known.rows], voted)
    rows = replace(rows, labels=labels[rows.places])
    has_label = rows.labels != NO_LABEL
    return (rows.take(has_label) if has_label.any() else validated), basis


def _random_checks(
    learnt: Learnt, validated: _Rows, random: np.random.Generator
) -> tuple[_Rows, Basis]:
    known, held = learnt.job.annotations, learnt.calibration.held_out
    assert known and held
    checks, basis = known.checks, Basis("random checks", TRUE_CLASSES, (LIKE_THE_DATA,))
    owed = checks.take(chosen_that_chance_would_draw(checks, len(known.rows), random))
    is_held = np.isin(owed.rows, held.positions)
    if missing := int((~is_held).sum()):
        basis = basis.assuming(
            f"The sample lacks {counted(missing, 'hard row')}: they were chosen for checking "
            "before chance could draw them, and the model trained on them."
        )
    if len(known.unanswered):
        basis = basis.assuming(
            f"None of the {counted(len(known.unanswered), 'unanswered check')} was skipped for "
            "being hard."
        )
    owed = owed.take(is_held)
    logits = held.logits[np.searchsorted(held.positions, owed.rows)]
    return _joined(validated, _Rows(known.rows[owed.rows], owed.answers, logits)), basis


def chosen_that_chance_would_draw(
    checks: Checks, population: int, random: np.random.Generator
) -> Integers:
    """The positions of the chosen checks that make the random ones a simple random sample.

    A random check is drawn from the rows that nobody has checked, so the hard rows that were
    chosen before it are out of its reach. This draws again, from all rows. Where the draw falls on
    a chosen row, that joins the sample; where it does not, the random check stands for it.
    """
    waiting, drawn, left = list[int](), list[int](), population
    for position, is_random in enumerate(checks.random.tolist()):
        if not is_random:
            waiting.append(position)
            continue
        while (at := int(random.integers(left))) < len(waiting):
            drawn.append(waiting.pop(at))
            left -= 1
        left -= 1
    return np.array(drawn, np.int64)


def _dropped_at_same_rate(job: Job, places: Integers, random: np.random.Generator) -> Integers:
    """As large a share of the dropped rows as `places` are of those that were kept."""
    corpus, gone = job.data.corpus, set(job.data.dropped)
    if not gone:
        return places[:0]
    ids = table_ids(corpus)
    is_dropped, everywhere = np.array([id_ in gone for id_ in ids.tolist()]), np.arange(len(ids))
    has_label, size = everywhere < len(original_labels(corpus)), len(corpus.train.ids)
    could_be_held = everywhere >= (size if places.min() >= size and corpus.val else 0)
    if not job.annotations:
        could_be_held &= has_label
    rate = len(places) / np.count_nonzero(could_be_held & ~is_dropped)
    dropped = np.flatnonzero(could_be_held & is_dropped & has_label)
    return np.sort(random.permutation(dropped)[: int(np.ceil(rate * len(dropped) - 1e-9))])


def _is_cross_fitted(job: Job) -> bool:
    has_checks = job.annotations and job.annotations.checks
    return can_refit(job) if has_checks else bool(job.options.folds)


def _copies_of_training(job: Job, places: Integers) -> Array:
    """Folds keep copies and groups together. A user's own validation, or a check, may not."""
    corpus, train, groups = job.data.corpus, job.data.train, job.data.train.part.tied_groups
    if corpus.val and not job.annotations:
        groups = joined_parts(corpus.train, corpus.val).tied_groups
    if groups is None or _is_cross_fitted(job):
        return np.zeros(len(places), bool)
    weights = train.targets.weights
    taught = groups[train.rows if weights is None else train.rows[weights > 0]]
    return np.isin(groups[places], taught[taught != ""])


def _joined(first: _Rows, second: _Rows) -> _Rows:
    return _Rows(
        *map(np.concatenate, zip(vars(first).values(), vars(second).values(), strict=True))
    )


def _clusters(part: Part, rows: Integers) -> Integers | None:
    if part.tied_groups is None:
        return None
    groups = part.tied_groups[rows]
    numbers = np.unique(groups, return_inverse=True)[1]
    return np.where(groups == "", len(groups) + np.arange(len(groups)), numbers)

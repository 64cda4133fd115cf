"""From a prepared job to a calibrated model, with or without a folder to keep it in."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.calibration.metrics import point_metrics
from surefoot.calibration.predictions import Predictions
from surefoot.calibration.stage import Stage
from surefoot.data.readers.new_samples import Reader
from surefoot.data.samples import Samples, Split
from surefoot.data.splits import Fold
from surefoot.files.array_cache import gather
from surefoot.labels.estimate import LabelEstimate
from surefoot.labels.targets import NO_LABEL, Targets
from surefoot.labels.unchecked import evident_noise
from surefoot.learners.cross_prediction import by_row, cross_predict
from surefoot.learners.learner import Context, Fit, logits_of, skips
from surefoot.models.classifier import Classifier
from surefoot.progress import Progress
from surefoot.runs.calibrating import calibrate, figures_of
from surefoot.runs.held_out import HeldOut, clusters_of, hold_out
from surefoot.runs.job import Job
from surefoot.runs.label_findings import describe_labels
from surefoot.runs.labelling import Labeller
from surefoot.runs.strong_column import without_strong_column

ContextFor = Callable[[Samples], Context]
"""Gives the context in which the saved model trains on these samples."""


@dataclass(frozen=True)
class Trained:
    estimate: LabelEstimate | None
    """None where the labels are taken as they are."""
    train: Samples
    fit: Fit
    splits: list[Split]
    rows: Integers
    logits: Floats
    """For the `rows` that the splits hold, from models that knew nothing of them."""
    is_skipped: Array
    """Of the same rows: whether a cascade did without their pretrained features."""


@dataclass(frozen=True)
class Learnt:
    job: Job
    trained: Trained
    held_out: HeldOut
    test: Predictions | None
    stages: tuple[Stage, ...]
    figures: dict[str, Any]
    """The result's `validation`, `test`, `noise` and `strong_column`."""
    notes: list[str]

    @property
    def classifier(self) -> Classifier:
        job, corpus = self.job, self.job.rows.corpus
        encoder, model = job.learner.for_saving(job.encoding.encoder, self.trained.fit.model)
        reader = Reader(corpus.kind, corpus.columns, list(job.rows.classes))
        return Classifier(reader, encoder, model, self.stages)


@dataclass(frozen=True)
class _Labels:
    labeller: Labeller
    log_probs: Floats | None
    """Where the saved model itself is tested: from judges that never saw its held rows."""
    estimate: LabelEstimate

    @classmethod
    def of(cls, job: Job, progress: Progress) -> "_Labels":
        labeller, own = Labeller(job, progress), job.validation.own
        log_probs = labeller.cross_predicted(own.is_hidden) if own else None
        return cls(labeller, log_probs, labeller.estimate(log_probs=log_probs))

    def without(self, fold: Fold) -> LabelEstimate:
        return self.labeller.estimate_without(fold.is_hidden, self.log_probs)


def learn(job: Job, context_for: ContextFor, progress: Progress) -> Learnt:
    """rows → label estimate → learner, with selection → held-out result → calibration"""
    began, rows, options = time.perf_counter(), job.rows, job.options
    trained = _train_on_best_labels(job, context_for, progress)
    held_out = hold_out(rows, job.validation, trained.rows, trained.logits)
    test = _on_test(job, trained.fit)
    calibration = calibrate(held_out, trained.estimate, options)
    stages, figures = figures_of(held_out, calibration.recalibrator, test, options.class_shares)
    figures["noise"] = describe_labels(rows, trained.estimate, held_out, calibration, test)
    figures["strong_column"] = without_strong_column(job, trained.splits, held_out, progress)
    if not job.learner.trains_in_rounds:  # its one round is the whole fit
        trained.fit.history[-1] |= {
            "validation": point_metrics(held_out.predictions),
            "test": test and point_metrics(test),
            "seconds": time.perf_counter() - began,
        }
    return Learnt(job, trained, held_out, test, stages, figures, calibration.notes)


def _train_on_best_labels(job: Job, context_for: ContextFor, progress: Progress) -> Trained:
    """Without checks or votes, the labels are taken as given unless they show plain mistakes."""
    if job.rows.has_checks_or_votes:
        return _train(job, _Labels.of(job, progress), context_for)
    as_given = cache(lambda: _train(job, None, context_for))
    if job.options.relabel and job.options.probabilities != "given-label":
        trains_once = not job.learner.can_be_cross_fitted(job.rows.corpus)
        if trains_once or _shows_plain_mistakes(job, as_given()):
            labels = _Labels.of(job, progress)
            if labels.estimate.mended:
                return _train(job, labels, context_for)
    return as_given()


def _train(job: Job, labels: _Labels | None, context_for: ContextFor) -> Trained:
    """The saved model, and predictions for the held rows. Each fold has its own label estimate."""
    plan, learner, own = job.validation, job.learner, job.validation.own
    estimate = labels.estimate if labels else None
    everyone = _with_targets(job, estimate)
    validation = everyone.take(job.rows.validation.is_held & job.rows.is_kept)

    def split(fold: Fold) -> Split:
        blind = labels.without(fold) if labels else None
        has_target = (everyone.targets.loss_weights > 0) | bool(estimate)
        held = everyone.take(fold.is_held & has_target)
        return Split(_training_samples(job, blind, fold.is_hidden), held, fold.seed)

    splits = [*map(split, plan.folds)]
    train = splits[0].train if own else _training_samples(job, estimate, np.False_)
    context = replace(context_for(train), validation=validation or None)
    if own:
        fit = learner.fit(train, context)
        logits = [logits_of(fit.model, held := splits[0].held)]
        if held.part.encoder.views.get("terms"):
            fit = replace(fit, skipped=[skips(fit.model, gather(held.part.inputs, held.rows))])
    else:
        splits = [
            _for_a_network(s, f, train, context) for s, f in zip(splits, plan.folds, strict=True)
        ]
        fit = learner.fit(train, replace(context, splits=splits))
        chosen = context.for_step("Validating", fit.chosen)
        logits = fit.held_out or cross_predict(learner, splits, chosen)
    rows, joined = by_row(splits, logits)
    skipped = [split.held.rows[own] for split, own in zip(splits, fit.skipped or (), strict=False)]
    is_skipped = np.isin(rows, np.concatenate([[], *skipped]))
    return Trained(estimate, train, fit, splits, rows, joined, is_skipped)


def _with_targets(job: Job, estimate: LabelEstimate | None) -> Samples:
    """Every row. One that has nothing to teach has the weight 0."""
    rows = job.rows
    if estimate:
        return Samples(rows.part, np.arange(len(rows)), estimate.targets())
    labels = np.where(rows.labels == NO_LABEL, rows.uncorrected, rows.labels)
    weights = None if labels.min() > NO_LABEL else (labels != NO_LABEL) * 1.0
    targets = Targets(labels.clip(0), len(rows.classes), weights=weights)
    return Samples(rows.part, np.arange(len(rows)), targets)


def _training_samples(job: Job, estimate: LabelEstimate | None, hidden: Any) -> Samples:
    rows, options = job.rows, job.options
    may_train: Array = rows.is_kept & ~rows.validation.is_hidden & ~hidden
    if estimate is None:
        return rows.labelled(may_train)
    if job.stored_scores:  # they are of the rows that have a label
        may_train &= rows.labels != NO_LABEL
    targets = None
    if not (job.learner.is_quick(rows.corpus) or options.finetune):
        # From scratch, a network ends far better than its briefly trained folds. Targets that rest
        # on their predictions would teach it their mistakes.
        targets = estimate.given_with_noise(may_train)
    targets = targets or estimate.targets()
    everyone = Samples(rows.part, np.arange(len(rows)), targets)
    return everyone.take(may_train & (targets.loss_weights > 0))


def _for_a_network(split: Split, fold: Fold, train: Samples, context: Context) -> Split:
    """With the part of the run's validation samples and scores that the fold may use."""
    validation, scores = context.validation, context.scores
    validation = validation and validation.take(~fold.is_hidden[validation.rows])
    scores = scores and scores.of(np.searchsorted(train.rows, split.train.rows))
    return replace(split, validation=validation or None, scores=scores)


def _shows_plain_mistakes(job: Job, trained: Trained) -> bool:
    labels = job.rows.labels[trained.rows]
    has_label = labels != NO_LABEL
    return evident_noise(labels[has_label], trained.logits[has_label]) is not None


def _on_test(job: Job, fit: Fit) -> Predictions | None:
    if not (test := job.rows.test):
        return None
    logits = logits_of(fit.model, test)
    groups, times = (a if a is None else a[test.rows] for a in (test.part.groups, test.part.times))
    clusters = clusters_of(groups, times, test.labels, logits)
    return Predictions(test.labels, logits, True, job.rows.classes, clusters=clusters)

"""The label estimate of a job's rows, with the cross-predictions and the features that it needs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.data.row_ids import IF_MOVED
from surefoot.data.rows import Rows
from surefoot.data.samples import Samples
from surefoot.data.splits import Fold
from surefoot.errors import InputError
from surefoot.labels.checks import corrections_lost_their_chance, seem_unrelated
from surefoot.labels.estimate import LabelEstimate, labels_of
from surefoot.labels.targets import NO_LABEL, Targets, or_else
from surefoot.learners.cross_prediction import by_row, cross_predict, tuned
from surefoot.learners.learner import Learner, learner_for
from surefoot.learners.linear import matrices
from surefoot.progress import Progress
from surefoot.recipe.resolve import fold_options
from surefoot.runs.first_guess import first_guess
from surefoot.runs.job import Job, check_folds
from surefoot.runs.validation import FOLDS


class Labeller:
    """Its judge cross-predicts the labels as given. No check changes what the judge learns from, so
    more checks find its predictions in the cache.
    """

    def __init__(
        self,
        job: Job,
        progress: Progress,
        judge: Learner | None = None,
        folds: list[Fold] | None = None,
    ) -> None:
        self._job, self._progress = job, progress
        self._judge = judge or job.learner.judge(job.rows.corpus)
        self._folds = folds or job.rows.folds(FOLDS, job.options.seed)

    @classmethod
    def for_review(cls, job: Job, progress: Progress, stated: Mapping[str, Any]) -> "Labeller":
        """For `score` and `review`, whose `model` is the judge, on the `stated` folds."""
        options = fold_options(job.options, stated)
        if not (options.is_network or {"cscore_folds", "cscore_repeats"} & {*stated}):
            return cls(job, progress)
        check_folds(options, job.rows.labelled(job.rows.in_use))
        judge = learner_for(options.of_folds()) if options.is_network else None
        folds = job.rows.folds(options.cscore_folds, options.seed, options.cscore_repeats)
        return cls(job, progress, judge, folds)

    @cached_property
    def log_probs(self) -> Floats:
        """For each row, from models that trained neither on it nor on its copies or its group."""
        self._job.encode(self._progress)
        return self.cross_predicted()

    def estimate(self, rows: Rows | None = None, log_probs: Floats | None = None) -> LabelEstimate:
        """From all that is known. `rows` may be the job's with other checks."""
        rows, log_probs = rows or self._job.rows, self.log_probs if log_probs is None else log_probs
        if len(rows.classes) < 2:
            raise InputError("No two classes are named yet. Answer some rows with surefoot review.")
        log_probs = log_probs if log_probs.size else np.zeros((len(rows), len(rows.classes)))
        found = self._estimate(rows, np.zeros(len(rows), bool), log_probs)
        _refuse_misleading_checks(rows, found, log_probs.argmax(axis=1))
        return found

    def estimate_without(self, hidden: Array, log_probs: Floats | None = None) -> LabelEstimate:
        """As if the `hidden` rows had no label, no vote and no check."""
        log_probs = self.cross_predicted(hidden) if log_probs is None else log_probs
        return self._estimate(self._job.rows, hidden, log_probs)

    def cross_predicted(
        self, hidden: Array | None = None, targets: Targets | None = None
    ) -> Floats:
        """Where two folds hide each other in turn, one fit serves both, through the cache.

        `targets` stand in for the labels as given, whose settings are kept.
        """
        if targets is None and len(self._job.rows.classes_before_checks) < 2:
            return np.zeros((len(self._job.rows), 0))
        everyone, folds, seed = self._as_given, self._folds, self._job.options.seed
        usual = replace(everyone, targets=self._with_guess)
        everyone = replace(usual, targets=targets or usual.targets)
        if hidden is not None:
            masks = (fold.is_held | hidden for fold in folds if (fold.is_held & ~hidden).any())
            folds = [Fold(mask, mask, seed) for mask in masks]
        has_label = targets.loss_weights > 0 if targets else everyone.targets.given != NO_LABEL
        splits = [everyone.split(replace(f, is_hidden=f.is_hidden | ~has_label)) for f in folds]
        log_probs = np.zeros((len(everyone), everyone.targets.classes))
        if splits := [split for split in splits if split.train and split.held]:
            context = self._job.context(self._progress, "Cross-predicting")
            tuning = usual.take(usual.targets.given != NO_LABEL) or everyone.take(has_label)
            context = replace(context, chosen=tuned(self._judge, tuning, context))
            mirror = "flip" in self._judge.options.augment
            rows, found = by_row(splits, cross_predict(self._judge, splits, context, mirror=mirror))
            log_probs[rows] = found
        return log_probs

    def _estimate(self, rows: Rows, hidden: Array, log_probs: Floats) -> LabelEstimate:
        sources = rows.sources.without(hidden) if hidden.any() else rows.sources
        return LabelEstimate.of(sources, log_probs, self._features, self._embeddings, self._guess)

    @cached_property
    def _as_given(self) -> Samples:
        rows = self._job.rows
        classes = len(rows.classes_before_checks)
        soft = rows.sources.as_given[:, :classes]
        return Samples(rows.part, np.arange(len(rows)), Targets(labels_of(soft), classes, soft))

    @cached_property
    def _guess(self) -> Floats | None:
        return first_guess(self._job, self._as_given)

    @cached_property
    def _with_guess(self) -> Targets:
        given = self._as_given.targets
        if self._guess is None:
            return given
        soft = or_else(given.distributions(), self._guess)
        return Targets(labels_of(soft), given.classes, soft)

    @cached_property
    def _features(self) -> list[Any]:
        """A slow network's inputs are pixels or tokens, in which distances say little."""
        job = self._job
        return matrices(self._as_given) if job.learner.is_quick(job.rows.corpus) else []

    @property
    def _embeddings(self) -> Array | None:
        """A table has none: its rows can be equal, and still have different outcomes."""
        if self._job.options.pretrained or self._job.rows.corpus.kind == "features":
            return next((block for block in self._features if isinstance(block, np.ndarray)), None)
        return None


@dataclass(frozen=True)
class StatedLabeller:
    """For labels without their samples. Nothing can be cross-predicted."""

    log_probs: Floats
    features: list[Floats]

    def estimate(self, rows: Rows) -> LabelEstimate:
        found = LabelEstimate.of(rows.sources, self.log_probs, self.features)
        _refuse_misleading_checks(rows, found, self.log_probs.argmax(axis=1))
        return found


def _refuse_misleading_checks(rows: Rows, found: LabelEstimate, guesses: Integers) -> None:
    if rows.checked.may_have_moved and seem_unrelated(found.checks, found.given, guesses):
        raise InputError(
            "The answers in `checked` have nothing to do with their rows. Its ids count the "
            "data's rows, so those may have been sorted, inserted or removed since. "
            f"{IF_MOVED} If the checks are right, add each row's label in a column "
            "'given_label'."
        )
    if corrections_lost_their_chance(found.checks, found.given):
        raise InputError(
            "In `checked`, the rows whose label was corrected have no 'chance', and the rows "
            "around them have one. That would hide the wrong labels. Put the chances back; or, if "
            "you picked those rows yourself, move them to the end of the file."
        )
    sample = rows.check_sample(found.given != NO_LABEL)
    if not rows.checked.then_given and sample.is_unlike_its_rows(guesses == found.given):
        raise InputError(
            "The labels of the random rows in `checked` are unlike the other rows' labels. If "
            "answers were written into the data, that hides how many labels are wrong: give "
            "the data as it was, or add each row's earlier label to the checks in a column "
            "'given_label'. If chance did not pick these rows, write 'chosen' under 'drawn'."
        )

"""Cross-prediction: for every sample, the prediction of models that did not train on it."""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import filelock
import numpy as np
from scipy.special import log_softmax

from surefoot.arrays import Floats
from surefoot.data.dataset import Samples
from surefoot.data.splits import Fold, make_folds, validation_folds
from surefoot.errors import InputError
from surefoot.files.cache import cache_folder, digest
from surefoot.files.npz import read_npz, write_npz
from surefoot.learners.learner import Context, Learner, learner_for, logits_of
from surefoot.learners.options import LearnerOptions
from surefoot.progress import Progress
from surefoot.workers import has_workers, on_workers

_ENOUGH_TO_TUNE = 1500
_ONE_AT_A_TIME = threading.RLock()
"""A worker's threads share torch's generators and the limits on threads."""


def cross_predict(predict: Callable[[Fold], Floats], folds: list[Fold]) -> Floats:
    """For each sample that a fold holds out, its mean row of values over those folds.

    `predict` gives a row for each sample that the fold holds out. Any rows after those are of
    samples that no fold trains on, and are averaged over all folds.
    """
    total, counts = np.zeros((0, 0)), np.zeros(0)
    for fold in folds:
        rows = predict(fold)
        others = len(rows) - int(fold.is_held.sum())
        is_scored = np.pad(fold.is_held, (0, others), constant_values=True)
        if not len(counts):
            total, counts = np.zeros((len(is_scored), rows.shape[1])), np.zeros(len(is_scored))
        total[is_scored] += rows
        counts[is_scored] += 1
    return np.asarray(total[counts > 0] / counts[counts > 0, None])


@dataclass(frozen=True)
class FoldTraining:
    """Trains a learner without a fold, and gives the fold's log-probabilities.

    Each fold is cached as it ends, so broken work resumes.
    """

    samples: Samples
    learner: Learner
    outside: Samples | None = None
    """Samples of another part, which every fold's model scores."""
    mirror: bool = False
    """Whether a model's logits are the mean of those for an image and for its mirror image."""
    progress: Progress = field(default_factory=Progress)
    title: str = "Fold {}"
    chosen: Mapping[str, Any] = field(default_factory=dict)

    def __call__(self, fold: Fold) -> Floats:
        path = self._path(fold)
        with filelock.FileLock(path.with_suffix(".lock")):
            with suppress(InputError):  # absent or damaged: compute it
                return _normalized(read_npz(path, ["logits"])["logits"])
            write_npz(path, logits=(logits := self._logits(fold)))
            return _normalized(logits)

    def cross_predict(self, folds: list[Fold]) -> Floats:
        """With workers, they train the folds that are not in this machine's cache."""
        if missing := [fold for fold in folds if has_workers() and not self._path(fold).exists()]:
            found = on_workers(replace(self, progress=Progress())._on_worker, missing)
            with self.progress.stage("Training the folds on workers", len(missing), unit="folds"):
                for fold, logits in zip(missing, found, strict=True):
                    write_npz(self._path(fold), logits=logits)
                    self.progress.step()
        return cross_predict(self, folds)

    def _on_worker(self, fold: Fold) -> Floats:
        with _ONE_AT_A_TIME, self.learner.machine():
            return self._logits(fold)

    def _logits(self, fold: Fold) -> Floats:
        learner = type(self.learner)(self.learner.options.model_copy(update={"seed": fold.seed}))
        context = Context(self.progress, self.title.format(fold.number), chosen=self.chosen)
        model = learner.fit(self.samples.take(~fold.is_held), context).model
        scored = [s for s in (self.samples.take(fold.is_held), self.outside) if s]
        logits = np.concatenate([logits_of(model, samples) for samples in scored])
        if self.mirror:
            mirrored = [logits_of(model, samples, mirrored=True) for samples in scored]
            logits = (logits + np.concatenate(mirrored)) / 2
        return logits

    def _path(self, fold: Fold) -> Path:
        options = self.learner.options.model_copy(update={"seed": fold.seed})
        samples, outside, targets = self.samples, self.outside, self.samples.targets
        data = [samples.part.inputs_digest, samples.rows, fold.is_held, self.mirror]
        data += [targets.given, targets.classes, targets.soft, targets.weights]
        data += [outside.part.inputs_digest, outside.rows] if outside else []
        settings = {
            name: getattr(value, "digest", value)
            for name, value in options.active.items()
            if name in LearnerOptions.model_fields and options.doc(name).in_key
        }
        return cache_folder("cscores") / f"{digest(settings, dict(self.chosen), *data)}.npz"


def held_out_log_probs(
    samples: Samples,
    options: LearnerOptions,
    progress: Progress,
    *,
    outside: Samples | None = None,
    mirror: bool = False,
    title: str = "C-scores",
) -> Floats:
    """For `samples`, then `outside`, from the folds that the `cscore_` options describe."""
    folds = make_folds(
        samples.labels, options.cscore_folds, options.seed, options.cscore_repeats, samples.groups
    )
    learner, title = learner_for(options.of_folds()), f"{title}, fold {{}} of {len(folds)}"
    return FoldTraining(samples, learner, outside, mirror, progress, title).cross_predict(folds)


def cross_fitted_logits(
    learner: Learner, train: Samples, folds: list[Fold], context: Context
) -> Floats:
    """For the samples that the folds hold out, with what the context has `chosen`."""
    title = f"{context.title}, fold {{}} of {len(folds)}"
    training = FoldTraining(train, learner, None, False, context.progress, title, context.chosen)
    return training.cross_predict(folds)


def tuning_folds(train: Samples, seed: int) -> list[Fold]:
    """Those on which a learner chooses its own settings."""
    return validation_folds(train.labels, train.groups, 5, seed, _ENOUGH_TO_TUNE)


def _normalized(logits: Floats) -> Floats:
    return np.asarray(log_softmax(logits.astype(np.float64), axis=1))

"""Cross-prediction: for every sample, the prediction of models that did not train on it."""

import json
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import log_softmax

from surefoot.arrays import Floats, Integers
from surefoot.data.samples import Samples, Split
from surefoot.data.splits import Fold, first_folds, make_folds
from surefoot.errors import InputError
from surefoot.files.atomic import write_json
from surefoot.files.cache import cache_folder, code_version, digest, locked
from surefoot.files.npz import read_npz, write_npz
from surefoot.learners.learner import Context, Learner, learner_for, logits_of
from surefoot.learners.options import LearnerOptions
from surefoot.progress import Progress
from surefoot.workers import side_by_side

TUNING_FOLDS, ENOUGH_TO_TUNE = 5, 1500
_MOST_CELLS = 20_000_000
"""Folds of larger inputs take turns, since each holds a copy."""
_ONE_AT_A_TIME = threading.RLock()
"""A worker's threads share torch's generators and the limits on threads."""


def cross_predict(
    learner: Learner, splits: list[Split], context: Context, *, mirror: bool = False
) -> list[Floats]:
    """Each split's log-probabilities for its held samples, with what the context has `chosen`.

    With `mirror`, the logits are the mean of those for an image and for its mirror image. Each
    split is cached as it ends, so broken work resumes. Workers, if there are any, train the others.
    """
    tasks = [_Task(learner, split, context.chosen, mirror) for split in splits]
    progress, title = context.progress, context.title
    missing = [task for task in tasks if not task.path.exists()]
    if missing and context.workers:
        with progress.stage(f"{title} on workers", len(missing), unit="folds"):
            results = context.workers.map(_Task.on_worker, missing)
            for task, logits in zip(missing, results, strict=True):
                write_npz(task.path, logits=logits)
                progress.step()
    elif missing and learner.is_thread_safe and splits[0].train.part.inputs.size <= _MOST_CELLS:
        with progress.stage(title, len(missing), unit="folds"):
            side_by_side(partial(_Task.on_one_core, progress=progress), missing)
    found = (
        task.logits(progress, f"{title}, fold {number} of {len(tasks)}")
        for number, task in enumerate(tasks, 1)
    )
    return [log_softmax(logits.astype(np.float64), axis=1) for logits in found]


def by_row(splits: list[Split], values: Iterable[Floats]) -> tuple[Integers, Floats]:
    """The rows that the splits hold, in order, and each one's mean over the splits that hold it."""
    every = np.concatenate([split.held.rows for split in splits])
    rows, places, counts = np.unique(every, return_inverse=True, return_counts=True)
    joined = np.concatenate([*values])
    if len(rows) == len(every):
        return rows, joined[np.argsort(places)]
    total = np.zeros((len(rows), joined.shape[1]))
    np.add.at(total, places, joined)
    return rows, total / counts[:, None]


def tuned(learner: Learner, train: Samples, context: Context) -> dict[str, Any]:
    """The learner's `tune`, cached."""
    path = cache_folder("folds") / f"{_key(learner, train)}.json"
    with suppress(OSError, ValueError):
        return dict(json.loads(path.read_bytes()))
    write_json(path, chosen := learner.tune(train, context))
    return chosen


def held_out_log_probs(samples: Samples, options: LearnerOptions, context: Context) -> Floats:
    """From the folds that the `cscore_` options describe."""
    folds = make_folds(
        samples.labels, options.cscore_folds, options.seed, options.cscore_repeats, samples.groups
    )
    splits, learner = [*map(samples.split, folds)], learner_for(options.of_folds())
    return by_row(splits, cross_predict(learner, splits, context))[1]


def tuning_folds(train: Samples, seed: int) -> list[Fold]:
    """Those on which a learner chooses its own settings."""
    folds = make_folds(train.labels, TUNING_FOLDS, seed, groups=train.groups)
    return first_folds(folds, train.labels, ENOUGH_TO_TUNE)


@dataclass(frozen=True)
class _Task:
    learner: Learner
    split: Split
    chosen: Mapping[str, Any]
    mirror: bool

    def logits(self, progress: Progress, title: str, **changed: Any) -> Floats:
        with locked(self.path):
            try:
                return read_npz(self.path, ["logits"])["logits"]
            except InputError:  # absent or damaged
                write_npz(self.path, logits=(logits := self._fitted(progress, title, **changed)))
                return logits

    def on_one_core(self, progress: Progress) -> None:
        self.logits(Progress(), "", threads=1)
        progress.step()

    def _fitted(self, progress: Progress, title: str, **changed: Any) -> Floats:
        split, options = self.split, self.learner.options
        learner = type(self.learner)(options.model_copy(update={"seed": split.seed} | changed))
        context = Context(
            progress, title, split.validation, scores=split.scores, chosen=self.chosen
        )
        model = learner.fit(split.train, context).model
        logits = logits_of(model, split.held)
        return (logits + logits_of(model, split.held, mirrored=True)) / 2 if self.mirror else logits

    def on_worker(self) -> Floats:
        with _ONE_AT_A_TIME, self.learner.machine():
            return self._fitted(Progress(), "")

    @cached_property
    def path(self) -> Path:
        split, scores = self.split, self.split.scores
        about = [split.held.rows, split.seed, dict(self.chosen), self.mirror]
        about += [split.validation and _content(split.validation), scores and scores.scores]
        return cache_folder("folds") / f"{digest(_key(self.learner, split.train), *about)}.npz"


def _key(learner: Learner, train: Samples) -> str:
    options = learner.options
    settings = {
        name: getattr(value, "digest", value)
        for name, value in options.active.items()
        if name.partition(".")[0] in LearnerOptions.model_fields and options.doc(name).in_key
    }
    groups = train.groups
    groups = None if groups is None else groups.astype(str)
    return digest(code_version(), type(learner).__name__, settings, _content(train), groups)


def _content(samples: Samples) -> str:
    targets = replace(samples.targets, noise=None)
    noise = samples.targets.noise and asdict(samples.targets.noise)
    return digest(samples.part.inputs_digest, samples.rows, *vars(targets).values(), noise)

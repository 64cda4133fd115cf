"""Cross-prediction: for every sample, the prediction of models that did not train on it."""

from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, field

import filelock
import numpy as np
from scipy.special import log_softmax

from surefoot.arrays import Array, Floats, Integers
from surefoot.data.dataset import Samples
from surefoot.data.splits import Groups, fold_numbers
from surefoot.errors import InputError
from surefoot.files.cache import cache_folder, digest
from surefoot.files.npz import read_npz, write_npz
from surefoot.learners.learner import Context, learner_for, logits_of
from surefoot.learners.options import LearnerOptions
from surefoot.progress import Progress
from surefoot.seeds import Stream, generator, integer_seed


@dataclass(frozen=True)
class Fold:
    number: int
    """From 1, over all repeats."""
    is_held: Array
    seed: int


def make_folds(
    labels: Integers, count: int, seed: int, repeats: int = 1, groups: Array | None = None
) -> list[Fold]:
    """Stratified folds that keep each group whole."""
    grouped = None if groups is None else Groups(groups, labels)
    if grouped is not None and len(grouped) < count:
        raise InputError(
            f"`cscore_folds={count}` needs as many groups, and the training samples form "
            f"{len(grouped)}. Lower it, or check `group_column`."
        )
    folds: list[Fold] = []
    for repeat in range(repeats):
        draw = generator(seed, Stream.FOLDS, repeat).random(len(labels))
        numbers = (
            grouped.fold_numbers(count, draw) if grouped else fold_numbers(labels, count, draw)
        )
        for fold in range(count):
            fold_seed = integer_seed(seed, Stream.FOLDS, len(folds))
            folds.append(Fold(len(folds) + 1, numbers == fold, fold_seed))
    return folds


def cross_predict(
    predict: Callable[[Fold], Floats], folds: list[Fold], executor: Executor | None = None
) -> Floats:
    """Each sample's mean row of values, over the folds that hold it out.

    `predict` gives a row for each sample that the fold holds out. Any rows after those are of
    samples that no fold trains on, and are averaged over all folds.
    """
    total, counts = np.zeros((0, 0)), np.zeros(0)
    for fold, rows in zip(folds, (executor.map if executor else map)(predict, folds), strict=True):
        others = len(rows) - int(fold.is_held.sum())
        is_scored = np.pad(fold.is_held, (0, others), constant_values=True)
        if not len(counts):
            total, counts = np.zeros((len(is_scored), rows.shape[1])), np.zeros(len(is_scored))
        total[is_scored] += rows
        counts[is_scored] += 1
    return np.asarray(total / counts[:, None])


@dataclass(frozen=True)
class FoldTraining:
    """Trains a learner without a fold, and gives the fold's log-probabilities.

    Each fold is cached as it ends, so broken work resumes.
    """

    samples: Samples
    options: LearnerOptions
    outside: Samples | None = None
    """Samples of another part, which every fold's model scores."""
    mirror: bool = False
    """Whether a model's logits are the mean of those for an image and for its mirror image."""
    progress: Progress = field(default_factory=Progress)
    title: str = "Fold {}"

    def __call__(self, fold: Fold) -> Floats:
        options = self.options.model_copy(update={"seed": fold.seed})
        path = cache_folder("cscores") / f"{self._key(fold, options)}.npz"
        with filelock.FileLock(path.with_suffix(".lock")):
            with suppress(InputError):  # absent or damaged: compute it
                return _normalized(read_npz(path, ["logits"])["logits"])
            context = Context(self.progress, self.title.format(fold.number))
            model = learner_for(options).fit(self.samples.take(~fold.is_held), context).model
            scored = [s for s in (self.samples.take(fold.is_held), self.outside) if s]
            logits = np.concatenate([logits_of(model, samples) for samples in scored])
            if self.mirror:
                mirrored = [logits_of(model, samples, mirrored=True) for samples in scored]
                logits = (logits + np.concatenate(mirrored)) / 2
            write_npz(path, logits=logits)
            return _normalized(logits)

    def _key(self, fold: Fold, options: LearnerOptions) -> str:
        samples, outside, targets = self.samples, self.outside, self.samples.targets
        data = [samples.part.inputs_digest, samples.rows, fold.is_held, self.mirror]
        data += [targets.given, targets.classes, targets.soft, targets.weights]
        data += [outside.part.inputs_digest, outside.rows] if outside else []
        settings = {
            name: getattr(value, "digest", value)
            for name, value in options.active.items()
            if options.doc(name).in_key
        }
        return digest(settings, *data)


def held_out_log_probs(
    samples: Samples,
    options: LearnerOptions,
    progress: Progress,
    *,
    outside: Samples | None = None,
    mirror: bool = False,
    title: str = "C-scores",
    executor: Executor | None = None,
) -> Floats:
    """For `samples`, then `outside`, from the folds that the `cscore_` options describe."""
    folds = make_folds(
        samples.labels, options.cscore_folds, options.seed, options.cscore_repeats, samples.groups
    )
    shown, title = Progress() if executor else progress, f"{title}, fold {{}} of {len(folds)}"
    training = FoldTraining(samples, options.of_folds(), outside, mirror, shown, title)
    return cross_predict(training, folds, executor)


def _normalized(logits: Floats) -> Floats:
    return np.asarray(log_softmax(logits.astype(np.float64), axis=1))

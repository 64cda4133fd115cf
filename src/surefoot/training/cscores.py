"""C-scores: each sample's loss under models that did not train on it."""

from contextlib import suppress
from dataclasses import dataclass

import filelock
import numpy as np
from scipy.special import log_softmax

from surefoot.arrays import Array, Floats, Integers
from surefoot.data.dataset import Samples
from surefoot.data.splits import Groups, fold_numbers
from surefoot.errors import InputError
from surefoot.files.cache import cache_folder, digest
from surefoot.files.npz import read_npz, write_npz
from surefoot.learners.network.machine import Machine
from surefoot.options.declaring import MODEL
from surefoot.progress import Progress
from surefoot.recipe.options import Options, under
from surefoot.runs.identity import identity
from surefoot.seeds import Stream, generator, integer_seed
from surefoot.selection.schedule import Schedule
from surefoot.selection.selector import Selector
from surefoot.training.cost import cscore_epochs
from surefoot.training.loop import train_rounds
from surefoot.training.trainer import Trainer


def cscores(
    samples: Samples, classes: int, options: Options, machine: Machine, progress: Progress
) -> Floats:
    return CrossValidation(samples, classes, options, machine, progress).held_out().loss


@dataclass(frozen=True)
class HeldOut:
    """Means over the models that did not train on a sample."""

    loss: Floats
    log_probs: Floats


@dataclass(frozen=True)
class CrossValidation:
    samples: Samples
    classes: int
    options: Options
    machine: Machine
    progress: Progress
    outside: Samples | None = None
    """Samples of another part. No fold trains on them, so every fold's model scores them."""
    mirror: bool = False
    """Whether a model's logits are the mean of those for an image and for its mirror image."""

    def held_out(self) -> HeldOut:
        """For `samples`, then `outside`. Each fold is cached as it ends, so broken work resumes."""
        options, folds = self.options, self.options.cscore_folds
        labels = np.concatenate([s.labels for s in (self.samples, self.outside) if s])
        total, models = np.zeros((len(labels), self.classes)), np.zeros(len(labels))
        for repeat in range(options.cscore_repeats):
            draw = generator(options.seed, Stream.FOLDS, repeat).random(len(self.samples))
            numbers = _fold_numbers(self.samples, folds, draw)
            for fold in range(folds):
                done = repeat * folds + fold
                title = f"C-scores, fold {done + 1} of {folds * options.cscore_repeats}"
                seed = integer_seed(options.seed, Stream.FOLDS, done)
                is_held = numbers == fold
                logits = self._logits(is_held, _standard_training(options, seed), title)
                scored = np.pad(is_held, (0, len(labels) - len(is_held)), constant_values=True)
                total[scored] += log_softmax(logits.astype(np.float64), axis=1)
                models[scored] += 1
        total /= models[:, None]
        return HeldOut(-total[np.arange(len(labels)), labels], total)

    def _logits(self, is_held: Array, options: Options, title: str) -> Floats:
        path = cache_folder("cscores") / f"{self._key(is_held, options)}.npz"
        with filelock.FileLock(path.with_suffix(".lock")):
            with suppress(InputError):  # absent or damaged: compute it
                return read_npz(path, ["logits"])["logits"]
            train = self.samples.take(~is_held)
            trainer = Trainer(train, self.classes, options, self.machine)
            with self.progress.stage(title, sum(r.steps for r in Schedule(len(train), options))):
                for _ in train_rounds(trainer, Selector(train.labels, options), self.progress.step):
                    pass
            scored = [s for s in (self.samples.take(is_held), self.outside) if s]
            logits = np.concatenate([trainer.logits(samples) for samples in scored])
            if self.mirror:
                trainer.network.register_forward_pre_hook(lambda _, images: images[0].flip(2))
                logits = (logits + np.concatenate([trainer.logits(s) for s in scored])) / 2
            write_npz(path, logits=logits)
            return logits

    def _key(self, is_held: Array, options: Options) -> str:
        samples, outside = self.samples, self.outside
        data = [samples.part.inputs_digest, samples.rows, samples.labels, is_held, self.classes]
        if outside:
            data += [outside.part.inputs_digest, outside.rows]
        if self.mirror:
            data.append("mirror")
        return digest(identity(options, digest(*data)))


def _fold_numbers(samples: Samples, folds: int, draw: Floats) -> Integers:
    if samples.groups is None:
        return fold_numbers(samples.labels, folds, draw)
    groups = Groups(samples.groups, samples.labels)
    if len(groups) < folds:
        raise InputError(
            f"`cscore_folds={folds}` needs as many groups, and the training samples form "
            f"{len(groups)}. Lower it, or check `group_column`."
        )
    return groups.fold_numbers(folds, draw)


def _standard_training(options: Options, seed: int) -> Options:
    """The run's network and optimizer, with no selection and plain cross-entropy."""
    values = {name: value for name, value in options.active.items() if name in under(MODEL)}
    values |= {"model": options.cscore_model or options.model, "seed": seed}
    values |= {"epochs": cscore_epochs(options), "rounds": None}
    return Options.model_construct(**values)

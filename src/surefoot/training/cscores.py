"""C-scores: each sample's loss under models that did not train on it."""

from contextlib import suppress
from pathlib import Path

import filelock
import numpy as np

from surefoot.arrays import Array, Floats
from surefoot.data.dataset import Samples
from surefoot.data.splits import fold_numbers
from surefoot.errors import InputError
from surefoot.files.cache import cache_folder, digest
from surefoot.files.npz import read_npz, write_npz
from surefoot.recipe.options import MODEL, Options, in_group
from surefoot.runs.identity import identity
from surefoot.seeds import Stream, generator, integer_seed
from surefoot.selection.schedule import Schedule
from surefoot.selection.scores import loss
from surefoot.selection.selector import Selector
from surefoot.training.cost import cscore_epochs
from surefoot.training.loop import train_rounds
from surefoot.training.machine import Machine
from surefoot.training.progress import Progress
from surefoot.training.trainer import Trainer


def cscores(
    samples: Samples, classes: int, options: Options, machine: Machine, progress: Progress
) -> Floats:
    repeats = held_out_logits(samples, classes, options, machine, progress).astype(np.float64)
    return np.asarray(np.mean([loss(logits, samples.labels) for logits in repeats], axis=0))


def held_out_logits(
    samples: Samples, classes: int, options: Options, machine: Machine, progress: Progress
) -> Floats:
    """Repeats × samples × classes. Each fold is cached as it ends, so broken work resumes."""
    folds = options.cscore_folds
    logits = np.empty((options.cscore_repeats, len(samples), classes), np.float32)
    for repeat in range(options.cscore_repeats):
        draw = generator(options.seed, Stream.FOLDS, repeat).random(len(samples))
        numbers = fold_numbers(samples.labels, folds, draw)
        for fold in range(folds):
            done = repeat * folds + fold
            title = f"C-scores, fold {done + 1} of {folds * options.cscore_repeats}"
            standard = _standard_training(options, integer_seed(options.seed, Stream.FOLDS, done))
            is_held = numbers == fold
            logits[repeat, is_held] = _fold_logits(
                samples, is_held, classes, standard, machine, progress, title
            )
    return logits


def _standard_training(options: Options, seed: int) -> Options:
    """The run's network and optimizer, with no selection and plain cross-entropy."""
    values = {name: value for name, value in options.active.items() if name in in_group(MODEL)}
    values |= {"model": options.cscore_model or options.model, "seed": seed}
    values |= {"epochs": cscore_epochs(options), "rounds": None}
    return Options.model_construct(**values)


def _fold_logits(
    samples: Samples,
    is_held: Array,
    classes: int,
    options: Options,
    machine: Machine,
    progress: Progress,
    title: str,
) -> Floats:
    data = digest(samples.part.inputs_digest, samples.rows, samples.labels, is_held, classes)
    path: Path = cache_folder("cscores") / f"{digest(identity(options, data))}.npz"
    with filelock.FileLock(path.with_suffix(".lock")):
        with suppress(InputError):  # absent or damaged: compute it
            return read_npz(path, ["logits"])["logits"]
        train = samples.take(~is_held)
        trainer = Trainer(train, classes, options, machine)
        with progress.stage(title, sum(r.steps for r in Schedule(len(train), options))):
            for _ in train_rounds(trainer, Selector(train.labels, options), progress.step):
                pass
        logits = trainer.logits(samples.take(is_held))
        write_npz(path, logits=logits)
        return logits

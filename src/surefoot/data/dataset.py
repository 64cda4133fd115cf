"""A corpus as one run sees it: split, and with its label noise."""

from dataclasses import dataclass, replace

import numpy as np

from surefoot.arrays import Array, Integers
from surefoot.data.corpus import Corpus, Part
from surefoot.data.splits import held_out, stratified_sample
from surefoot.errors import InputError
from surefoot.recipe.options import Options
from surefoot.seeds import Stream, generator


@dataclass(frozen=True)
class Samples:
    """Some rows of a part. Its inputs are shared, never copied."""

    part: Part
    rows: Integers
    labels: Integers

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def ids(self) -> Array:
        return self.part.ids[self.rows]

    def take(self, which: Array) -> "Samples":
        return Samples(self.part, self.rows[which], self.labels[which])


@dataclass(frozen=True)
class Dataset:
    corpus: Corpus
    train: Samples
    val: Samples
    test: Samples | None
    labels_changed: float
    """The share of training labels that the noise changed. A redrawn label may come up the same."""
    notes: tuple[str, ...] = ()
    """Cautions about the data, which the run keeps."""

    @property
    def classes(self) -> tuple[str, ...]:
        return self.corpus.classes


def make_dataset(corpus: Corpus, options: Options) -> Dataset:
    def whole(part: Part) -> Samples:
        return Samples(part, np.arange(len(part.labels)), corpus.codes(part))

    train = whole(corpus.train)
    train, val = (train, whole(corpus.val)) if corpus.val else _split(train, options)
    if options.train_size is not None:
        train = _thin(train, options.train_size, options.seed)
    classes = len(corpus.classes)
    noisy = _with_noise(train, classes, options, Stream.NOISE)
    if options.noisy_validation:
        val = _with_noise(val, classes, options, Stream.VALIDATION_NOISE)
    test = whole(corpus.test) if corpus.test else None
    return Dataset(corpus, noisy, val, test, float((noisy.labels != train.labels).mean()))


def _split(samples: Samples, options: Options) -> tuple[Samples, Samples]:
    draw = generator(options.seed, Stream.SPLIT).random(len(samples))
    is_val = held_out(samples.labels, options.val_fraction, draw)
    if not is_val.any():
        raise InputError(
            "No sample can be spared for validation, because every class has so few. Check that "
            "the labels are classes, or give `val`."
        )
    return samples.take(~is_val), samples.take(is_val)


def _thin(samples: Samples, size: int, seed: int) -> Samples:
    if size > len(samples):
        raise InputError(
            f"`train_size={size}` is more than the {len(samples):,} training samples. Lower it."
        )
    draw = generator(seed, Stream.SUBSET).random(len(samples))
    return samples.take(stratified_sample(samples.labels, size, draw))


def _with_noise(samples: Samples, classes: int, options: Options, stream: Stream) -> Samples:
    count = round(options.label_noise * len(samples))
    if options.label_noise and not count:
        raise InputError(
            f"`label_noise={options.label_noise}` of {len(samples):,} samples is none. Raise it."
        )
    random = generator(options.seed, stream)
    # Whole draws, cut to length: a higher rate corrupts the same samples and more.
    picked, redrawn = random.permutation(len(samples)), random.integers(classes, size=len(samples))
    labels = samples.labels.copy()
    labels[picked[:count]] = redrawn[:count]
    return replace(samples, labels=labels)

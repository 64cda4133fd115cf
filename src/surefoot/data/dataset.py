"""A corpus as one run sees it: split, with its labels corrected, and with its label noise."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.data.corpus import Corpus, Part
from surefoot.data.label_files import DROPPED, labelled_ids, original_labels, read_label_file
from surefoot.data.options import DataOptions
from surefoot.data.splits import (
    Groups,
    draws,
    held_by,
    held_out,
    stratified_sample,
    validation_folds,
)
from surefoot.errors import InputError, listing
from surefoot.labels.targets import Targets
from surefoot.seeds import Stream, generator
from surefoot.selection.sampling import Strata

_FEW_A_CLASS = "every class has so few. Check that the labels are classes"
_CLASSES_IN_GROUPS = "every group holds all of some class. Check `group_column`"


@dataclass(frozen=True)
class Samples:
    """Some rows of a part. Its inputs are shared, never copied."""

    part: Part
    rows: Integers
    targets: Targets

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def labels(self) -> Integers:
        return self.targets.labels

    @property
    def ids(self) -> Array:
        return self.part.ids[self.rows]

    @property
    def groups(self) -> Array | None:
        groups = self.part.tied_groups
        return None if groups is None else groups[self.rows]

    def take(self, which: Array) -> "Samples":
        return Samples(self.part, self.rows[which], self.targets.take(which))

    def relabelled(self, labels: Integers) -> "Samples":
        return replace(self, targets=Targets(labels, self.targets.classes))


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
    dropped: tuple[str, ...] = ()
    """The ids that the label file marks `drop`."""
    labels_corrected: bool = False
    """Whether the label file changes any label."""

    @property
    def classes(self) -> tuple[str, ...]:
        return self.corpus.classes


def make_dataset(corpus: Corpus, options: DataOptions) -> Dataset:
    def whole(part: Part) -> Samples:
        return Samples(
            part, np.arange(len(part.labels)), Targets(corpus.codes(part), len(corpus.classes))
        )

    # The split follows the original labels, so that no correction can move a sample.
    train = whole(corpus.train)
    if corpus.val or options.folds:
        val = whole(corpus.val) if corpus.val else train
    else:
        train, val = _split(train, options)
    if options.imbalance > 1:
        train, val = (_long_tailed(split, len(corpus.classes), options) for split in (train, val))
    corrected = read_label_file(options.label_file, corpus) if options.label_file else None
    if options.train_size is not None:
        train = _thin(train, options.train_size, options.seed, corrected)
    notes = list(_shared_groups(corpus))
    if corrected is not None:
        of_validation = corrected[len(corpus.train.labels) :] if corpus.val else corrected
        train = _relabelled(train, corrected, "training")
        val = _relabelled(val, of_validation, "validation")
        notes += _corrections(corpus, corrected, train)
    classes = len(corpus.classes)
    noisy = _with_noise(train, classes, options, Stream.NOISE)
    if options.noisy_validation:
        val = _with_noise(val, classes, options, Stream.VALIDATION_NOISE)
    if options.folds:
        folds = validation_folds(noisy.labels, noisy.groups, options.folds, options.seed)
        cause = _FEW_A_CLASS if corpus.train.groups is None else _CLASSES_IN_GROUPS
        val = noisy.take(_spared(held_by(folds), cause))
    test = whole(corpus.test) if corpus.test else None
    changed = float((noisy.labels != train.labels).mean())
    dropped = () if corrected is None else labelled_ids(corpus)[corrected == DROPPED].tolist()
    corrects = corrected is not None and bool(_changes(corpus, corrected))
    return Dataset(corpus, noisy, val, test, changed, tuple(notes), tuple(dropped), corrects)


def _split(samples: Samples, options: DataOptions) -> tuple[Samples, Samples]:
    draw = draws(samples.ids, generator(options.seed, Stream.SPLIT))
    groups = samples.groups
    if groups is None or samples.part.groups is None:
        is_val = held_out(samples.labels, options.val_fraction, draw)
        if groups is not None:
            is_val = _with_copies(is_val, samples, draw, options.val_fraction)
        cause = _FEW_A_CLASS
    else:
        is_val = Groups(groups, samples.labels).held_out(options.val_fraction, draw)
        cause = _CLASSES_IN_GROUPS
    return samples.take(~_spared(is_val, cause)), samples.take(is_val)


def _spared(is_val: Array, cause: str) -> Array:
    if not is_val.any():
        raise InputError(f"No sample can be spared for validation, because {cause}, or give `val`.")
    return is_val


def _with_copies(is_val: Array, samples: Samples, draw: Floats, share: float) -> Array:
    """Copies follow the first of them, so a few move no other sample. Many are dealt as groups."""
    groups = samples.groups
    assert groups is not None
    _, first, inverse = np.unique(groups, return_index=True, return_inverse=True)
    moved = np.where(groups == "", is_val, is_val[first][inverse])
    keeps_classes = np.isin(samples.labels, samples.labels[~moved]).all()
    if (groups != "").mean() < 0.1 and moved.any() and keeps_classes:
        return moved
    return Groups(groups, samples.labels).held_out(share, draw)


def _thin(samples: Samples, size: int, seed: int, corrected: Integers | None) -> Samples:
    draw = generator(seed, Stream.SUBSET).random(len(samples))
    if corrected is not None:
        kept = corrected[samples.rows] != DROPPED
        samples, draw = samples.take(kept), draw[kept]
    if size > len(samples):
        raise InputError(
            f"`train_size={size}` is more than the {len(samples):,} training samples. Lower it."
        )
    return samples.take(stratified_sample(samples.labels, size, draw))


def _long_tailed(samples: Samples, classes: int, options: DataOptions) -> Samples:
    """Class k keeps imbalance^(−k/(K−1)) of its samples."""
    strata = Strata(samples.labels)
    shares = options.imbalance ** -np.linspace(0, 1, classes)[: len(strata.sizes)]
    draw = generator(options.seed, Stream.LONG_TAIL).random(len(samples))
    counts = np.ceil(strata.sizes * shares - 1e-9).astype(np.int64)
    return samples.take(np.sort(strata.first(counts, draw, draw)))


def _relabelled(samples: Samples, corrected: Integers, split: str) -> Samples:
    labels = corrected[samples.rows]
    if (labels == DROPPED).all():
        raise InputError(f"`label_file` drops every {split} sample. Keep more of them.")
    return samples.take(labels != DROPPED).relabelled(labels[labels != DROPPED])


def _changes(corpus: Corpus, corrected: Integers) -> int:
    return int(np.count_nonzero((corrected != original_labels(corpus)) & (corrected != DROPPED)))


def _corrections(corpus: Corpus, corrected: Integers, train: Samples) -> Iterator[str]:
    dropped = np.count_nonzero(corrected == DROPPED)
    changed = _changes(corpus, corrected)
    if changed or dropped:
        yield (
            f"Of {len(corrected):,} training and validation samples, `label_file` changed the "
            f"label of {changed:,} and dropped {dropped:,}."
        )
    else:
        yield "`label_file` changes no label. Corrections count only in its column 'label'."
    lost = np.setdiff1d(corpus.codes(corpus.train), train.labels)
    if len(lost):
        yield (
            f"No training sample is left of {listing(corpus.classes[code] for code in lost)}, "
            "so the model cannot learn to predict that."
        )


def _shared_groups(corpus: Corpus) -> Iterator[str]:
    for split, part in (("validation", corpus.val), ("test", corpus.test)):
        if part is None or part.groups is None or corpus.train.groups is None:
            continue
        shared = sorted(set(part.groups.tolist()) & set(corpus.train.groups.tolist()) - {""})
        if shared:
            yield (
                f"The {split} data shares groups with the training data ({listing(shared, 4)}), "
                "so its figures flatter the model on new groups."
            )


def _with_noise(samples: Samples, classes: int, options: DataOptions, stream: Stream) -> Samples:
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
    return samples.relabelled(labels)

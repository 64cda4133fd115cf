"""Splits that mirror use: stratified, with groups and copies kept whole, and forward in time.

Each sample has its own draw, so a corrected label moves few others.
"""

import hashlib
from dataclasses import dataclass

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.data.corpus import Corpus
from surefoot.data.options import DataOptions
from surefoot.data.parts import Part
from surefoot.errors import InputError
from surefoot.labels.targets import NO_LABEL
from surefoot.seeds import Stream, generator, integer_seed
from surefoot.selection.sampling import Strata, quotas
from surefoot.shares import group_numbers

ENOUGH_TO_VALIDATE = 6000
_MOST_SEEN = 0.75
_FIRST_CUT, _LAST_CUT = 0.4, 0.8
"""The shares of all rows that lie before the first fold's cut in time, and the last fold's."""
_GROUPS_HELD_IN_TIME = 3
"""One group in so many can give rows to a single validation split in time."""


def draws(ids: Array, random: np.random.Generator) -> Floats:
    """A number in [0, 1) a sample. It follows the id, so a new or moved file shifts no other's."""
    names = ids.tolist()
    if all(name == str(row) for row, name in enumerate(names)):
        return random.random(len(names))
    key = random.bytes(16)
    texts = (name.encode(errors="surrogatepass") for name in names)
    hashes = b"".join(hashlib.blake2b(text, key=key, digest_size=8).digest() for text in texts)
    return np.asarray((np.frombuffer(hashes, "<u8") >> 11) / 2.0**53)


def held_out(labels: Integers, share: float, draw: Floats) -> Array:
    """A mask of about `share` of each class. Every class keeps one sample outside it."""
    strata = Strata(labels)
    counts = quotas(max(1, round(share * len(labels))), strata.sizes)
    counts = np.minimum(counts, np.maximum(strata.sizes - 1, 0))
    mask = np.zeros(len(labels), bool)
    mask[strata.first(counts, draw, draw)] = True
    return mask


def stratified_sample(labels: Integers, count: int, draw: Floats) -> Integers:
    strata = Strata(labels)
    return np.sort(strata.first(quotas(count, strata.sizes), draw, draw))


def fold_numbers(labels: Integers, folds: int, draw: Floats) -> Integers:
    """Each sample's fold. Dealing class after class spreads rare classes too."""
    numbers = np.empty(len(labels), np.int64)
    numbers[np.lexsort((draw, labels))] = np.arange(len(labels)) % folds
    return numbers


class Groups:
    """Greedy splits that keep each group whole, and the classes' shares as even as that allows.

    Unevenness is Σ ((samples − their due) / class size)² over the classes, so a sample of a rare
    class weighs more than one of a common class. A sample with no group name is its own group.
    scikit-learn's StratifiedGroupKFold takes twenty times as long.
    """

    def __init__(self, names: Array, labels: Integers) -> None:
        _, self._first, self._of_sample, self._sizes = np.unique(
            group_numbers(names), return_index=True, return_inverse=True, return_counts=True
        )
        self._class_sizes: list[int] = np.bincount(labels).tolist()
        classes = len(self._class_sizes)
        pairs, counts = np.unique(self._of_sample * classes + labels, return_counts=True)
        self._contents: list[list[tuple[int, int]]] = [[] for _ in self._sizes]
        for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True):
            self._contents[pair // classes].append((pair % classes, count))
        for contents in self._contents:
            contents.sort(key=lambda entry: self._class_sizes[entry[0]])

    def __len__(self) -> int:
        return len(self._sizes)

    def held_out(self, share: float, draw: Floats) -> Array:
        """A mask of about `share` of the samples. Every class keeps one sample outside it."""
        totals, held = self._class_sizes, [0] * len(self._class_sizes)
        is_held = np.zeros(len(self), bool)

        def harms(group: int) -> list[float]:
            return [
                count * (2 * (held[label] - share * totals[label]) + count) / totals[label] ** 2
                for label, count in self._contents[group]
            ]

        def take(group: int) -> int:
            contents = self._contents[group]
            if any(held[label] + count == totals[label] for label, count in contents):
                return 0
            for label, count in contents:
                held[label] += count
            is_held[group] = True
            return int(self._sizes[group])

        # A group goes by its rarest class, and rare classes choose first.
        rarest = np.array([totals[contents[0][0]] for contents in self._contents])
        order, taken = np.lexsort((draw[self._first], rarest)).tolist(), 0
        for group in order:
            if (by_class := harms(group))[0] < 0 and sum(by_class) < 0:
                taken += take(group)
        # Where groups are large, no class is owed a whole one, and yet the classes together are.
        for group in sorted((g for g in order if not is_held[g]), key=lambda g: sum(harms(g))):
            if not taken or taken + self._sizes[group] / 2 < share * len(draw):
                taken += take(group)
        return is_held[self._of_sample]

    def fold_numbers(self, folds: int, draw: Floats) -> Integers:
        """Each sample's fold. Large groups tend to go first, so that small ones even things out."""
        totals = self._class_sizes
        counts, sizes = [[0] * len(totals) for _ in range(folds)], [0] * folds
        numbers = np.empty(len(self), np.int64)
        for group in np.argsort(-self._sizes * (1 + draw[self._first])).tolist():
            contents = self._contents[group]
            crowding = [
                sum(count * fold[label] / totals[label] ** 2 for label, count in contents)
                for fold in counts
            ]
            numbers[group] = best = min(zip(crowding, sizes, range(folds), strict=True))[2]
            for label, count in contents:
                counts[best][label] += count
                sizes[best] += count
        return numbers[self._of_sample]


@dataclass(frozen=True)
class Fold:
    is_held: Array
    """The rows that the fold's model is tested on."""
    is_hidden: Array
    """Those that it learns nothing from: the held ones, their copies and groups, and later rows."""
    seed: int = 0

    @property
    def size(self) -> int:
        return int(np.count_nonzero(self.is_held))

    def among_all(self, is_member: Array) -> "Fold":
        """From a fold of some rows, the same fold of all."""
        masks = np.zeros((2, len(is_member)), bool)
        masks[:, is_member] = self.is_held, self.is_hidden
        return Fold(masks[0], masks[1], self.seed)

    def of_learnable(self, labels: Integers) -> "Fold":
        """A row is not held where nothing of its class would be left to learn from."""
        is_learnable = np.isin(labels, labels[~self.is_hidden])
        return Fold(self.is_held & is_learnable, self.is_hidden, self.seed)


def make_folds(
    labels: Integers, count: int, seed: int, repeats: int = 1, groups: Array | None = None
) -> list[Fold]:
    """Stratified folds that keep each group whole; fewer than `count` if the groups are fewer."""
    grouped = None if groups is None else Groups(groups, labels)
    count, folds = min(count, len(grouped or labels)), list[Fold]()
    for repeat in range(repeats):
        draw = generator(seed, Stream.FOLDS, repeat).random(len(labels))
        numbers = (
            grouped.fold_numbers(count, draw) if grouped else fold_numbers(labels, count, draw)
        )
        for is_held in (numbers == fold for fold in range(count)):
            folds.append(Fold(is_held, is_held, integer_seed(seed, Stream.FOLDS, len(folds))))
    return folds


def first_folds(
    folds: list[Fold], labels: Integers, enough: int = ENOUGH_TO_VALIDATE
) -> list[Fold]:
    """No more than it takes to hold `enough` rows; none if the data is too small."""
    kept: list[Fold] = []
    for fold in (fold.of_learnable(labels) for fold in folds):
        if fold.size and sum(earlier.size for earlier in kept) < enough:
            kept.append(fold)
    return kept


def rows_fitted(rows: int, folds: int, enough: int) -> float:
    """About how many rows the `first_folds` train on together.

    >>> rows_fitted(1000, 5, 6000), rows_fitted(100_000, 5, 6000)
    (4000.0, 80000.0)
    """
    return min(folds * rows, max(rows, folds * enough)) * (folds - 1) / folds


def held_by(folds: list[Fold]) -> Array:
    return np.asarray(np.any([fold.is_held for fold in folds], axis=0))


def hiding(is_held: Array, part: Part, seed: int = 0) -> Fold:
    """The fold that holds these rows, and hides their copies and their groups."""
    ties = part.tied_groups
    is_tied = False if ties is None else np.isin(ties, ties[is_held]) & (ties != "")
    return Fold(is_held, is_held | is_tied, seed)


def forward_in_time(folds: list[Fold], part: Part) -> list[Fold]:
    """Each fold keeps only its rows after a cut in time, and learns only from rows before it.

    The cuts differ, so that the folds together look both a short and a long way ahead.
    """
    cuts = np.linspace(_FIRST_CUT, _LAST_CUT, len(folds))
    return [
        _after(fold.is_held, cut, part, fold.seed) for fold, cut in zip(folds, cuts, strict=True)
    ]


def _after(candidates: Array, share_before: float, part: Part, seed: int = 0) -> Fold:
    """A row without a time counts as early."""
    assert part.times is not None
    times = part.times[np.isfinite(part.times)]
    cut = np.quantile(times, share_before, method="higher")
    is_later = (part.times >= cut) & (part.times > times.min())
    fold = hiding(candidates & is_later, part)
    return Fold(fold.is_held, fold.is_hidden | is_later, seed)


def validation_split(corpus: Corpus, part: Part, labels: Integers, options: DataOptions) -> Fold:
    """The user's validation data, or else a share of the labelled rows; none if cross-fitted."""
    has_label, is_train = labels != NO_LABEL, np.arange(len(labels)) < len(corpus.train.ids)
    if corpus.val:
        is_val, is_seen = has_label & ~is_train, hiding(is_train, part).is_hidden
        is_held = is_val.copy()
        is_held[is_val] = unseen(is_seen[is_val], "val", corpus.columns.group)
        return Fold(is_held, is_val)
    if options.folds or not has_label.any():
        return Fold(*np.zeros((2, len(labels)), bool))
    share, is_held = options.val_fraction, has_label.copy()
    if part.times is None:
        is_held[has_label] = _share_of(part, has_label, labels, share, options.seed)
        fold = hiding(is_held, part)
    else:
        # Groups may last all the time. Were each one's last rows held, none would be left to train.
        if part.groups is not None:
            of_groups = max(1 / _GROUPS_HELD_IN_TIME, share**0.5)
            is_held[has_label] = _share_of(part, has_label, labels, of_groups, options.seed)
            share /= of_groups
        fold = _after(is_held, 1 - share, part).of_learnable(labels)
    if not fold.size:
        raise nothing_to_validate_on(corpus)
    return fold


def nothing_to_validate_on(corpus: Corpus) -> InputError:
    columns, cause = corpus.columns, "every class has so few. Check that the labels are classes"
    if corpus.train.times is not None:
        cause = (
            f"no class has rows both early and late by {columns.time!r}. If that does not say "
            "when rows happened, give `time_column=none`"
        )
    elif corpus.train.groups is not None:
        cause = (
            f"a group, with the copies of its rows, holds all of a class. If {columns.group!r} "
            "names no groups, give `group_column=none`"
        )
    return InputError(f"No sample can be spared for validation, because {cause}, or give `val`.")


def unseen(is_seen: Array, option: str, group: str | None) -> Array:
    """A row cannot judge a model that trains on its copy, or on its group."""
    if is_seen.mean() > _MOST_SEEN:
        raise InputError(
            f"Of the {len(is_seen):,} samples of `{option}`, {is_seen.sum():,} have a copy "
            + f"or another row of their {group!r} " * bool(group)
            + "in the training data, so they cannot show how the model does on new ones. Give "
            + f"other samples as `{option}`, or none."
            + " If new rows will be of these very groups, give `group_column=none`." * bool(group)
        )
    return ~is_seen


def _share_of(part: Part, among: Array, labels: Integers, share: float, seed: int) -> Array:
    labels, draw = labels[among], draws(part.ids[among], generator(seed, Stream.SPLIT))
    if part.tied_groups is None:
        return held_out(labels, share, draw)
    groups = part.tied_groups[among]
    if part.groups is None and (groups != "").mean() < 0.1:
        # A few copies follow the first of them, and so move no other sample.
        _, first, inverse = np.unique(group_numbers(groups), return_index=True, return_inverse=True)
        moved = held_out(labels, share, draw)[first][inverse]
        if moved.any() and np.isin(labels, labels[~moved]).all():
            return np.asarray(moved)
    return Groups(groups, labels).held_out(share, draw)

"""Stratified splits. Each sample has its own draw, so a corrected label moves few others."""

import hashlib
from dataclasses import dataclass

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.errors import InputError
from surefoot.seeds import Stream, generator, integer_seed
from surefoot.selection.sampling import Strata, quotas

_ENOUGH_TO_VALIDATE = 6000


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
    """

    def __init__(self, names: Array, labels: Integers) -> None:
        numbers = np.unique(names, return_inverse=True)[1]
        numbers = np.where(names == "", len(names) + np.arange(len(names)), numbers)
        _, self._first, self._of_sample, self._sizes = np.unique(
            numbers, return_index=True, return_inverse=True, return_counts=True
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


def validation_folds(
    labels: Integers, groups: Array | None, count: int, seed: int, enough: int = _ENOUGH_TO_VALIDATE
) -> list[Fold]:
    """Up to `count` folds: no more than hold `enough` samples, and none if the data is too small.

    A sample is not held out where nothing of its class would be left to learn from.
    """
    count = min(count, len(labels) if groups is None else len(Groups(groups, labels)))
    folds: list[Fold] = []
    for fold in make_folds(labels, count, seed, groups=groups) if count > 1 else ():
        is_held = fold.is_held & np.isin(labels, labels[~fold.is_held])
        if is_held.any() and sum(int(earlier.is_held.sum()) for earlier in folds) < enough:
            folds.append(Fold(len(folds) + 1, is_held, fold.seed))
    return folds


def held_by(folds: list[Fold]) -> Array:
    return np.asarray(np.any([fold.is_held for fold in folds], axis=0))

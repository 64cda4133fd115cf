"""Flaws in the data that would make a run's figures mislead."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator

import numpy as np

from surefoot.arrays import Array, Integers
from surefoot.data.dataset import Dataset
from surefoot.errors import listing

_GIVES_AWAY = 0.98
_FEWEST_ROWS, _MOST_ROWS = 40, 20_000


def cautions(data: Dataset) -> Iterator[str]:
    yield from data.corpus.notes
    yield from _classes_spelled_twice(data.classes)
    yield from _leaks(data)
    yield from _duplicates(data)


def _classes_spelled_twice(classes: tuple[str, ...]) -> Iterator[str]:
    def loosely(name: str) -> str:
        name = unicodedata.normalize("NFKC", name).casefold().rstrip(".,;!")
        return {"1": "true", "0": "false"}.get(name) or re.sub(r"(?<=\D)[ _-](?=\D)", "", name)

    keys = {name: loosely(name) for name in classes}
    spellings = Counter(keys.values())
    # Single letters may well be classes in both cases.
    if alike := [repr(name) for name, key in keys.items() if spellings[key] > 1 and key[1:]]:
        yield (
            f"The classes {listing(alike)} differ only in case or spelling. If they are one, "
            "spell them alike."
        )


def _leaks(data: Dataset) -> Iterator[str]:
    part, columns = data.corpus.train, data.corpus.columns
    if part.cells is None or len(data.train) < _FEWEST_ROWS:
        return
    rows = np.random.default_rng(0).permutation(data.train.rows)[:_MOST_ROWS]
    labels = data.corpus.codes(part)[rows]
    for name in (*columns.numbers, *columns.categories):
        accuracy = _accuracy_alone(part.numbers.get(name, part.cells[name])[rows], labels)
        if accuracy >= _GIVES_AWAY:
            yield (
                f"The column {name!r} alone gives the label away, with a balanced accuracy of "
                f"{accuracy:.1%}. If it will not be known when you predict, give "
                f"`ignore_column={name}`."
            )


def _accuracy_alone(values: Array, labels: Integers) -> float:
    """Half of the rows take the commonest label of the nearest value among the other half."""
    (levels, ranks), half = np.unique(values, return_inverse=True), len(values) // 2
    pairs, counts = np.unique(np.stack([ranks, labels])[:, :half], axis=1, return_counts=True)
    known, commonest = pairs[:, np.lexsort((-counts, pairs[0]))]
    nearest = np.searchsorted(known, np.minimum(ranks[half:], known[-1]))
    if levels.dtype.kind == "f":
        below = np.searchsorted(known, known[np.maximum(nearest - 1, 0)])
        with np.errstate(invalid="ignore"):  # infinite values are no nearer than the next one up
            gaps = np.abs(levels[known[np.stack([below, nearest])]] - values[half:])
        nearest = np.where(gaps[0] < gaps[1], below, nearest)
    sizes = np.bincount(labels[half:])
    right = np.bincount(labels[half:], commonest[nearest] == labels[half:])
    present = sizes > 0
    return float((right[present] / sizes[present]).mean()) if present.sum() > 1 else 0.0


def _duplicates(data: Dataset) -> Iterator[str]:
    corpus = data.corpus
    for split, part in (("validation", corpus.val), ("test", corpus.test)):
        if part is None:
            continue
        twice = np.isin(part.sample_hashes, corpus.train.sample_hashes)
        if twice.any():
            yield (
                f"The training data holds {twice.sum():,} of the {len(twice):,} {split} samples "
                f"too (ids {listing(part.ids[twice], 4)}). Unless that is chance, they "
                f"flatter the {split} figures: remove them from one side."
            )

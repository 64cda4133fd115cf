"""Cells unlike any that a table's model was trained on. It answers for them all the same."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from surefoot.arrays import Array
from surefoot.data.raw import Raw
from surefoot.data.table_features import TableFeatures, level_positions
from surefoot.data.terms import PADDING
from surefoot.errors import listing

_UNKNOWN = "The model ignores categories that it has not learned"
_EMPTY = "Numbers that training never lacked are missing, and count as its median"
_BEYOND = "Many numbers lie outside the range of training, and count as its nearest end"
_FIXES = {
    _UNKNOWN: "Check how they are spelled.",
    _EMPTY: "Fill them in where you can.",
    _BEYOND: "Check their unit and their decimal mark.",
}
# New data always has a few extremes.
_USUAL_SHARES = {_BEYOND: 0.1}


class StrangeCells:
    """Counts them over the blocks of a table."""

    def __init__(self, features: TableFeatures) -> None:
        self._features = features
        self._rows = 0
        self._counts = Counter[tuple[str, str]]()
        self._examples: dict[tuple[str, str], str] = {}

    def add(self, raw: Raw) -> None:
        self._rows += len(raw)
        for kind, column, is_strange in self._find(raw):
            if is_strange.any():
                self._counts[kind, column] += int(is_strange.sum())
                self._examples.setdefault((kind, column), raw.cells[column][is_strange.argmax()])

    def notes(self) -> Iterator[str]:
        for kind, fix in _FIXES.items():
            places = [
                f"{column!r} in {count:,} of {self._rows:,} rows"
                + (f" (such as {cell[:40]!r})" if (cell := self._examples[of, column]) else "")
                for (of, column), count in self._counts.most_common()
                if of == kind and count > _USUAL_SHARES.get(kind, 0) * self._rows
            ]
            if places:
                yield f"{kind}: {listing(places, 4)}. {fix}"

    def _find(self, raw: Raw) -> Iterator[tuple[str, str, Array]]:
        for name, levels in self._features.categories.items():
            yield _UNKNOWN, name, level_positions(raw.cells[name], levels) == PADDING
        for name, about in self._features.numbers.items():
            values, edges = raw.numbers[name], about["edges"]
            yield _BEYOND, name, (values < edges[0]) | (values > edges[-1])
            if not about["flags_empty"]:
                yield _EMPTY, name, np.isnan(values)

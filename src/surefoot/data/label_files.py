"""Corrected labels from a table of `id,label`, perhaps after a trip through a spreadsheet."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from functools import cached_property
from pathlib import Path

import numpy as np

from surefoot.arrays import Array, Integers
from surefoot.data.corpus import Corpus
from surefoot.errors import InputError, listing, suggest
from surefoot.files.tables import Table, read_table

DROP = "drop"
DROPPED = -1
"""The label of a sample that is marked `drop`."""

_MARKED, _UNMARKED = ("drop", "x", "y", "yes", "true", "1"), ("", "n", "no", "false", "0")


def labelled_ids(corpus: Corpus) -> Array:
    """The ids of the training part, then of the validation part, as label files have them.

    Two files both count their rows from 0, so validation's ids then take a prefix.
    """
    if corpus.val is None:
        return corpus.train.ids
    train, val = corpus.train.ids.tolist(), corpus.val.ids.tolist()
    taken = set(train)
    while not taken.isdisjoint(val):
        val = [f"val/{id_}" for id_ in val]
    return np.array(train + val, dtype=object)


def original_labels(corpus: Corpus) -> Integers:
    """In the order of `labelled_ids`."""
    return np.concatenate([corpus.codes(part) for part in (corpus.train, corpus.val) if part])


def read_label_file(path: Path, corpus: Corpus) -> Integers:
    """A label for each of `labelled_ids`. A sample that the file does not name keeps its own."""
    table = read_table(path)
    cells, dropped = table.text("label"), _marked_to_drop(table, corpus)
    fix = "Use the ids that `surefoot score` writes for this data."
    ids = labelled_ids(corpus).tolist()
    positions = id_positions(table, ids, "training or validation sample", fix)
    classes, labels = Names(corpus.classes), original_labels(corpus)
    codes = {cell: classes.find(cell) for cell in set(cells)}
    for row, (position, cell) in enumerate(zip(positions, cells, strict=True)):
        code = codes[cell]
        if dropped[row] or (code is None and cell.lower() == DROP):
            code = DROPPED
        elif not cell:
            raise InputError(f"{table.where(row)}: the label is empty. Give a class, or {DROP!r}.")
        elif code is None:
            raise InputError(
                f"{table.where(row)}: {cell!r} is not a class of this data. "
                + suggest(cell, (*corpus.classes, DROP))
            )
        labels[position] = code
    return labels


@dataclass(frozen=True)
class Names:
    """Finds a name also as a spreadsheet rewrites it: 007 as 7, 1 as 1.0, True as TRUE."""

    names: Sequence[str]

    def find(self, cell: str) -> int | None:
        found = self._exact.get(cell)
        return self._loose.get(_loosely(cell)) if found is None else found

    @cached_property
    def _exact(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    @cached_property
    def _loose(self) -> dict[str | Decimal, int]:
        keys = [_loosely(name) for name in self.names]
        counts = Counter(keys)
        return {key: index for index, key in enumerate(keys) if counts[key] == 1}


def _loosely(name: str) -> str | Decimal:
    name = unicodedata.normalize("NFC", name).strip().removeprefix("'").casefold()
    try:
        number = Decimal(name)
    except InvalidOperation:
        return name
    return number if number.is_finite() else name


def id_positions(table: Table, ids: list[str], kind: str, fix: str) -> list[int]:
    """Where each row's id is among `ids`, which are those of every sample of that `kind`."""
    names, cells = Names(ids), table.text("id")
    found = [names.find(cell) for cell in cells]
    unknown = [row for row, position in enumerate(found) if position is None]
    if unknown:
        others = f", nor are those of {len(unknown) - 1:,} more rows" if len(unknown) > 1 else ""
        raise InputError(
            f"{table.where(unknown[0])}: the id {cells[unknown[0]]!r} is not that of a {kind}"
            f"{others}. The data's ids look like {listing(ids[:3])}. {fix}"
        )
    row_of: dict[int, int] = {}
    for row, position in enumerate(p for p in found if p is not None):
        if row_of.setdefault(position, row) != row:
            raise InputError(
                f"{table.where(row)}: the id {cells[row]!r} comes twice. Keep one row."
            )
    return list(row_of)


def _marked_to_drop(table: Table, corpus: Corpus) -> Array:
    """The marks in a column `drop`, which also serves where a class has that name."""
    if DROP not in map(str.lower, corpus.classes):
        _refuse_misplaced_marks(table)
    column = next((name for name in table.columns if name.lower() == DROP), None)
    if column is None:
        return np.zeros(len(table), bool)
    marks = [cell.lower() for cell in table.text(column)]
    for row, mark in enumerate(marks):
        if mark not in _MARKED + _UNMARKED:
            raise InputError(
                f"{table.where(row)}: {mark!r} in the column {column!r} is neither yes nor no. "
                "Write yes, or leave the cell empty."
            )
    return np.array([mark in _MARKED for mark in marks])


def _refuse_misplaced_marks(table: Table) -> None:
    for column in ("difficulty", "suggested_label", "suspect"):
        for row, cell in enumerate(table.text(column) if column in table.columns else ()):
            if cell.lower() == DROP:
                raise InputError(
                    f"{table.where(row)}: {cell!r} has no effect in the column {column!r}. "
                    "Write it in the column 'label'."
                )

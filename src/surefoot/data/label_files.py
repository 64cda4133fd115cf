"""Corrected labels from a table of `id,label`, perhaps after a trip through a spreadsheet."""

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
from surefoot.files.cache import digest
from surefoot.files.label_cells import spelling_key
from surefoot.files.tables import Table, read_table

DROP = "drop"
DROPPED = -1
"""The label of a sample that is marked `drop`."""
FINGERPRINT = "fingerprint"
_MOST_SHIFT, _LONG_STRETCH = 50, 20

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


def row_fingerprints(corpus: Corpus) -> dict[str, Array]:
    """A column for a table of ids, where those count a table's rows, which an edit can move.

    It is in the order of `labelled_ids`, then of the unlabelled rows.
    """
    parts = [part for part in (corpus.train, corpus.val, corpus.unlabelled) if part]
    if not (corpus.columns.inputs or corpus.columns.paths) or not _count_rows(corpus):
        return {}
    marks = []
    for part in parts:
        if part.cells is None:
            rows = [[Path(file).name] for file in (() if part.files is None else part.files)]
        else:
            columns = (part.numbers.get(name, part.cells[name]) for name in sorted(part.cells))
            rows = [list(row) for row in zip(*(column.tolist() for column in columns), strict=True)]
        # The letter keeps a spreadsheet from taking 12e45 for a number.
        marks += ["r" + digest(row)[:10] for row in rows]
    return {FINGERPRINT: np.array(marks, object)}


def sample_positions(
    table: Table, corpus: Corpus, *, repeats: bool = False, unlabelled: bool = False
) -> Integers:
    """Where each row's id is among `labelled_ids` and then, if asked, the unlabelled rows.

    With `repeats`, an id may come more than once.
    """
    ids, kind = labelled_ids(corpus).tolist(), "training or validation sample"
    if corpus.unlabelled and unlabelled:
        ids += corpus.unlabelled.ids.tolist()
    elif corpus.unlabelled:
        kind = f"labelled {kind}"
    fix = "Is the file of other data? `surefoot score` and `surefoot review` write this data's ids."
    positions = np.array(id_positions(table, ids, kind, fix, repeats=repeats), np.int64)
    check_unmoved(table, corpus, positions)
    return positions


def check_unmoved(table: Table, corpus: Corpus, positions: Integers) -> None:
    """Refuse ids that are row numbers, once they stand for other samples than they did."""
    if (
        len(table)
        and _count_rows(corpus)
        and (row := _first_moved(table, corpus, positions)) is not None
    ):
        raise InputError(
            f"{table.where(row)}: the id {table.text('id')[row]!r} counts the data's rows, and "
            "rows have been inserted, removed or sorted since, so it now stands for another "
            "sample. Restore the data's order; a column 'id' in the data prevents this."
        )


def _count_rows(corpus: Corpus) -> bool:
    ids = [id_ for part in (corpus.train, corpus.unlabelled) if part for id_ in part.ids.tolist()]
    return set(ids) == set(map(str, range(len(ids))))


def _first_moved(table: Table, corpus: Corpus, positions: Integers) -> int | None:
    if table.find(FINGERPRINT) and (now := row_fingerprints(corpus).get(FINGERPRINT)) is not None:
        then = table.text(FINGERPRINT)
        # A row whose cells were edited has a new fingerprint. One that moved has its old one.
        is_same, anywhere = then == now[positions], set(now)
        moved = [row for row in np.flatnonzero(~is_same).tolist() if then[row] in anywhere]
        if len(moved) > 1 or is_same.mean() > 0.5:
            return moved[0] if len(moved) > 1 else None
    if not table.find("label"):
        return None
    classes, own = Names(corpus.classes), original_labels(corpus)
    codes = {cell: classes.find(cell) for cell in set(table.text("label"))}
    given = [codes[cell] for cell in table.text("label")]
    rows = [
        r for r in positions.argsort().tolist() if given[r] is not None and positions[r] < len(own)
    ]
    at = _fits_other_rows(np.array([given[r] for r in rows], np.int64), positions[rows], own)
    return None if at is None else rows[at]


def _fits_other_rows(given: Integers, positions: Integers, own: Integers) -> int | None:
    """The start of a long stretch in which the given labels are those of rows a few further on."""
    changed = given != own[positions]
    for shift in (s for size in range(1, _MOST_SHIFT + 1) for s in (size, -size) if changed.any()):
        fits = given == own[(positions + shift).clip(0, len(own) - 1)]
        # Chance makes a changed label fit half the time at most, so this sum drifts down.
        score = np.cumsum(np.r_[0, np.where(fits, changed, -3)])
        end = int((score - np.minimum.accumulate(score)).argmax())
        start = int(score[: end + 1].argmin())
        gained = (fits & changed)[start:end]
        # Merging two classes, or moving a border in sorted data, changes labels in one direction.
        directions = np.bincount(given[start:end][gained], minlength=2)
        is_mixed = gained.sum() - directions.max() >= gained.sum() / 4
        if score[end] - score[start] >= _LONG_STRETCH and is_mixed:
            return start + int(gained.argmax())
    return None


def read_label_file(path: Path, corpus: Corpus) -> Integers:
    """A label for each of `labelled_ids`. A sample that the file does not name keeps its own."""
    table = read_table(path)
    # In a file of checks, a row may be unanswered, repeated, or of a sample without a label.
    are_checks = bool(table.find("drawn"))
    positions = sample_positions(table, corpus, repeats=are_checks, unlabelled=are_checks).tolist()
    cells, dropped, answers = table.text("label"), marked_to_drop(table, corpus), dict[int, int]()
    classes, labels = Names(corpus.classes), original_labels(corpus)
    codes = {cell: classes.find(cell) for cell in set(cells)}
    for row, (position, cell) in enumerate(zip(positions, cells, strict=True)):
        code = codes[cell]
        if are_checks and (position >= len(labels) or not (cell or dropped[row])):
            continue
        if dropped[row] or (code is None and cell.lower() == DROP):
            code = DROPPED
        elif not cell:
            raise InputError(f"{table.where(row)}: the label is empty. Give a class, or {DROP!r}.")
        elif code is None:
            raise InputError(
                f"{table.where(row)}: {cell!r} is not a class of this data. "
                + suggest(cell, (*corpus.classes, DROP))
            )
        if answers.setdefault(position, code) != code:
            raise InputError(f"{table.where(row)}: this id has two different labels. Keep one row.")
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
    name = spelling_key(name).removeprefix("'").casefold()
    try:
        number = Decimal(name)
    except InvalidOperation:
        return name
    return number if number.is_finite() else name


def id_positions(
    table: Table, ids: list[str], kind: str, fix: str, *, repeats: bool = False
) -> list[int]:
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
    if repeats:
        return [position for position in found if position is not None]
    row_of: dict[int, int] = {}
    for row, position in enumerate(p for p in found if p is not None):
        if row_of.setdefault(position, row) != row:
            raise InputError(
                f"{table.where(row)}: the id {cells[row]!r} comes twice. Keep one row."
            )
    return list(row_of)


def marked_to_drop(table: Table, corpus: Corpus) -> Array:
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

"""Which rows a table names, also after a trip through a spreadsheet, or after the data moved."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import bdtrc

from surefoot.arrays import Array, Integers
from surefoot.data.corpus import Corpus
from surefoot.data.parts import row_ids
from surefoot.data.readers.tabular import sample_ids
from surefoot.errors import InputError, listing
from surefoot.files.cache import digest
from surefoot.files.frames import BY_KEY, index_of
from surefoot.files.table import IN_MEMORY, INDEX, Table, cell_text
from surefoot.labels.targets import NO_LABEL
from surefoot.names import Names

FINGERPRINT = "fingerprint"
_MOST_SHIFT, _CLEAR_LEAD = 50, 12
_CHANCE = 1e-8
"""It is so small because every stretch of the table is tried at every shift."""
IF_MOVED = "Restore the data's order; a column 'id' in the data prevents this."


def id_positions(table: Table, ids: list[str], kind: str, fix: str) -> Integers:
    """Where each row's id is among `ids`, which are those of every sample of that `kind`."""
    cells = table.text("id")
    found = Names(ids).codes(cells)
    if len(unknown := np.flatnonzero(found < 0)):
        others = f", nor are those of {len(unknown) - 1:,} more rows" if len(unknown) > 1 else ""
        raise InputError(
            f"{table.where(unknown[0])}: the id {cells[unknown[0]]!r} is not that of a {kind}"
            f"{others}. The data's ids look like {listing(ids[:3])}. {fix}"
        )
    return found


def identified(table: Table, corpus: Corpus) -> Table:
    """A table from Python that has no column of ids names its samples by its index.

    Where the data is a frame too, that is the data's index, as in pandas.
    """
    if table.find("id") or table.path != IN_MEMORY:
        return table
    if INDEX not in table.about:  # a list, in the data's order
        own = sample_ids(corpus.keys, corpus.columns.group, []) if corpus.keys else corpus.train.ids
        return table.with_column("id", own.astype(object)) if len(own) == len(table) else table
    keys, ids = corpus.keys, _index_as_text(table)
    if keys and INDEX in keys.about and not (table.unit == BY_KEY and keys.find("id")):
        theirs = _index_as_text(keys).tolist()
        if len({*theirs}) < len(theirs):
            raise InputError(
                "The data's index has repeats, so another table cannot name rows by it. Call "
                "reset_index() on the data first, or give both a column 'id'."
            )
        fix = "A table without a column 'id' is joined by its index."
        rows = id_positions(table.with_column("id", ids), theirs, "row of the data", fix)
        counts_rows = table.unit != BY_KEY and ids.tolist() == [*map(str, range(len(ids)))]
        if counts_rows and (rows != np.arange(len(rows))).any():
            raise InputError(
                f"{table.name} has the index 0, 1, …, which may count its rows or name the data's, "
                "whose index is in another order. Give it the data's index, or a column 'id'."
            )
        ids = sample_ids(keys, corpus.columns.group, [])[rows].astype(object)
    return table.with_column("id", ids)


def index_for(data: Any, corpus: Corpus, ids: Array) -> Any:
    """The entries of a pandas frame's index for these samples. None if it has not all of them."""
    if (index := index_of(data)) is None:
        return None
    own = sample_ids(corpus.keys, corpus.columns.group, []) if corpus.keys else row_ids(len(index))
    rows = Names(own.tolist()).codes(ids)
    return index[rows] if len(own) == len(index) and (rows >= 0).all() else None


def _index_as_text(table: Table) -> Array:
    return np.array([*map(cell_text, table.about[INDEX].tolist())], object)


def refuse_repeats(table: Table, rows: Integers) -> None:
    if len(later := np.setdiff1d(np.arange(len(rows)), np.unique(rows, return_index=True)[1])):
        id_ = table.text("id")[later[0]]
        raise InputError(f"{table.where(later[0])}: the id {id_!r} comes twice. Keep one row.")


def rows_named(table: Table, corpus: Corpus, *, repeats: bool = False) -> Integers:
    """The corpus's row for each row of the table. With `repeats`, one may come more than once."""
    fix = "Is the file of other data? `surefoot score` and `surefoot review` write this data's ids."
    rows = id_positions(table, corpus.ids.tolist(), "training or validation sample", fix)
    rows = followed(table, corpus, rows)
    if not repeats:
        refuse_repeats(table, rows)
    return rows


def row_fingerprints(corpus: Corpus, rows: Integers | None = None) -> dict[str, Array]:
    """A column for a table of ids, where those count a table's rows, which an edit can move."""
    if not (corpus.is_table and corpus.ids_count_rows):
        return {}
    part = corpus.whole
    raw = part.raw if part.cells is None else part.as_read
    raw = raw if rows is None else raw.take(rows)
    if raw.files is not None:
        contents = [[Path(file).name] for file in raw.files]
    else:
        columns = (raw.numbers.get(name, raw.cells[name]).tolist() for name in sorted(raw.cells))
        contents = [list(row) for row in zip(*columns, strict=True)]
    # The letter keeps a spreadsheet from taking 12e45 for a number.
    return {FINGERPRINT: np.array(["r" + digest(row)[:10] for row in contents], object)}


def followed(table: Table, corpus: Corpus, rows: Integers) -> Integers:
    """Where ids count the data's rows and those have moved, the rows that the samples are in now.

    Fingerprints tell that. Without them, a table whose labels show a move is refused.
    """
    if not (len(table) and corpus.ids_count_rows):
        return rows
    if table.find(FINGERPRINT) and (now := row_fingerprints(corpus).get(FINGERPRINT)) is not None:
        then = table.text(FINGERPRINT)
        is_present = np.isin(then.astype(str), now.astype(str))
        # A row whose cells were edited has a new fingerprint. One that moved has its old one.
        if np.count_nonzero(is_present & (then != now[rows])) > 1:
            if not is_present.all():
                raise _moved(table, int(is_present.argmin()))
            return _by_fingerprints(then, now, rows)
        if is_present.mean() > 0.5:
            return rows
    if table.find("label"):
        order = np.unique(rows, return_index=True)[1]  # a row's votes are not independent
        said = Names(corpus.classes).codes(table.text("label"))[order]
        order, said = order[said != NO_LABEL], said[said != NO_LABEL]
        if (at := _fits_other_rows(said, rows[order], corpus.codes(corpus.whole))) is not None:
            raise _moved(table, int(order[at]))
    return rows


def _by_fingerprints(then: Array, now: Array, rows: Integers) -> Integers:
    """Equal rows have one fingerprint, so different ids get different ones of them."""
    places = defaultdict[str, list[int]](list)
    for row, mark in enumerate(now.tolist()):
        places[mark].append(row)
    named = list(zip(then.tolist(), rows.tolist(), strict=True))
    found = {(mark, row): row for mark, row in named if now[row] == mark}
    for mark, row in found:
        places[mark].remove(row)
        places[mark].append(row)
    for mark, row in named:
        if (mark, row) not in found:
            places[mark].append(found.setdefault((mark, row), places[mark].pop(0)))
    return np.array([found[pair] for pair in named], np.int64)


def _moved(table: Table, row: int) -> InputError:
    return InputError(
        f"{table.where(row)}: the id {table.text('id')[row]!r} counts the data's rows, and rows "
        "have been inserted, removed or sorted since, so it now stands for another sample. "
        f"{IF_MOVED}"
    )


def _fits_other_rows(said: Integers, rows: Integers, own: Integers) -> int | None:
    """Where a long stretch begins whose labels are those of rows a few further on."""
    changed = said != own[rows]
    for shift in (s for size in range(1, _MOST_SHIFT + 1) for s in (size, -size) if changed.any()):
        theirs = own[(rows + shift).clip(0, len(own) - 1)]
        fits = said == theirs
        score = np.cumsum(np.r_[0, np.where(fits, changed, -1)])
        end = int((score - np.minimum.accumulate(score)).argmax())
        stretch = slice(int(score[: end + 1].argmin()), end)
        gained, size = (fits & changed)[stretch], end - stretch.start
        # Merging two classes, or moving a border in sorted data, changes labels in one direction.
        directions = np.bincount(said[stretch][gained], minlength=2)
        if not size or gained.sum() - directions.max() < gained.sum() / 4:
            continue
        # In data that is ordered by the true class, corrections fit the rows on either side.
        fits_other_side = changed & (said == own[(rows - shift).clip(0, len(own) - 1)])
        if fits_other_side[stretch].sum() > 0.75 * gained.sum():
            continue
        counts = (np.bincount(c[stretch] + 1, minlength=own.max() + 2) for c in (said, theirs))
        by_chance = np.dot(*counts) / size**2
        # Where neighbours share their label, a shift fits well, but no better than none.
        is_better = gained.sum() > _CLEAR_LEAD + 3 * (~fits & ~changed)[stretch].sum()
        if is_better and bdtrc(fits[stretch].sum() - 1, size, by_chance) < _CHANCE:
            return int(stretch.start + gained.argmax())
    return None

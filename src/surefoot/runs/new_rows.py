"""What a run's model makes of new samples that chance picked, for the commands that judge it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.data.check_files import CHOSEN, DRAWN, RANDOM
from surefoot.data.readers.new_samples import Block
from surefoot.data.readers.set_aside import stated_column
from surefoot.errors import InputError, counted, warn
from surefoot.models.classifier import Classifier, unfamiliarity
from surefoot.models.predictor import Columns, stacked
from surefoot.models.reference import cell_counts
from surefoot.names import folded

_Cells = dict[int, dict[str, str]]


@dataclass(frozen=True)
class NewRows:
    found: Columns
    """Each one's `row` in the input, `id` and `label`, the model's outputs, and the named cells.

    On request, also its `hash` and the unfamiliar flag's `mark`.
    """
    counts: list[Integers]
    """For each of the reference's histograms."""
    names: dict[str, str | None]
    """The input's column for each kind of named cell."""


def read_new_rows(
    classifier: Classifier,
    samples: Any,
    columns_in: Callable[[Block], dict[str, str | None]],
    *,
    only_labelled: bool = False,
    with_marks: bool = False,
) -> NewRows:
    """`columns_in` looks at the first rows, and names the further columns to keep."""
    reference, parts, done, chosen = classifier.reference, list[Columns](), 0, 0
    histograms, names = reference.histograms if reference else (), dict[str, str | None]()
    counts: list[Integers] = [np.zeros(len(own.counts), np.int64) for own in histograms]

    def more(inputs: Array, logits: Floats) -> Columns:
        marks = {"mark": reference.detector.marks(inputs)} if reference and with_marks else {}
        return unfamiliarity(classifier, inputs, logits) | marks

    for block, outputs in classifier.blocks(samples, more, in_full=with_marks):
        size, names = len(block.ids), names or columns_in(block)
        labels = np.full(size, "") if block.labels is None else block.labels
        is_wanted, is_random = (labels != "") | (not only_labelled), _is_drawn_at_random(block)
        part = {"row": done + np.arange(size), "id": block.ids, "label": labels, **outputs}
        part |= {kind: block.column(name) for kind, name in names.items()}
        part |= {"hash": block.raw.hashes()} if with_marks else {}
        rows = np.flatnonzero(is_wanted & is_random)
        parts.append({name: cells[rows] for name, cells in part.items()})
        done, chosen = done + size, chosen + int((is_wanted & ~is_random).sum())
        raw = block.raw.take(rows) if histograms else block.raw
        for total, own in zip(counts, histograms, strict=True):
            total += cell_counts(raw, own.column, own.edges, classifier.encoder)
    found = stacked(parts)
    if chosen and not len(found["row"]):
        raise InputError(
            f"The column {DRAWN!r} marks no row as {RANDOM!r}, and only such rows stand for "
            "those in use. Give rows that chance picked."
        )
    if chosen:
        warn(f"Left out: {counted(chosen, 'row')} that {DRAWN!r} does not mark as {RANDOM!r}.")
    return NewRows(found, counts, names)


def _is_drawn_at_random(block: Block) -> Array:
    """All rows, unless the table says of some that they were chosen, as a file of checks does."""
    cells = np.array([cell.strip().lower() for cell in block.column(DRAWN)])
    return np.asarray((cells == RANDOM) | ~np.isin(cells, (RANDOM, CHOSEN)).any())


def cells_of_rows(classifier: Classifier, samples: Any, rows: set[int]) -> tuple[_Cells, _Cells]:
    """What the model reads; and a table's other cells, such as a customer's number, by which a
    person can look the label up. This reads the input anew.
    """
    columns, done, inputs, others = classifier.reader.columns, 0, _Cells(), _Cells()
    taken = {*map(folded, ("id", DRAWN, columns.label or "label", *columns.inputs))}
    for block in classifier.reader.blocks(samples) if rows else ():
        files, cells = block.raw.files, block.raw.cells
        if files is not None and isinstance(files[0], str):
            cells = {columns.paths or "path": files}
        names = block.table.columns if block.table is not None and files is None else []
        rest = {n: block.column(n) for n in names if folded(n) not in taken}
        for row in rows.intersection(range(done, done + len(block.ids))):
            inputs[row] = {name: str(column[row - done]) for name, column in cells.items()}
            others[row] = {name: str(column[row - done]) for name, column in rest.items()}
        done += len(block.ids)
    return inputs, others


def group_column_in(block: Block, named: str) -> str | None:
    if block.table is None:
        raise InputError("`group_column` has no effect on an input that is no table. Drop it.")
    return stated_column(block.table, "group_column", named, None)

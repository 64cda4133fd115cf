"""A random sample of validation rows for a person to check, and their answers."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from surefoot.arrays import Array, Integers
from surefoot.data.dataset import Samples
from surefoot.data.label_files import Names, id_positions
from surefoot.errors import InputError, shown, suggest, warn
from surefoot.files.table_writer import write_table
from surefoot.files.tables import read_table
from surefoot.seeds import Stream, generator

ROWS = 300
_FEWEST = 30
_ANSWER = "true_label"


def write_check_file(path: Path, samples: Samples, classes: Sequence[str], seed: int) -> None:
    """In random order, so that the rows above any line are a random sample too."""
    some = samples.take(generator(seed, Stream.CHECK).permutation(len(samples))[:ROWS])
    columns = {
        "id": some.ids,
        "label": np.array(classes)[some.labels],
        _ANSWER: np.full(len(some), ""),
    }
    cells = (some.part.cells or {}).items()
    inputs = {name: column[some.rows] for name, column in cells if name.lower() not in columns}
    write_table(path, [columns | inputs])


def read_check_file(
    path: Path, ids: Array, given: Integers, classes: Sequence[str]
) -> tuple[Integers, Integers]:
    """The checked rows' positions among `ids`, and their true labels."""
    table = read_table(path)
    column = table.find(_ANSWER) or _ANSWER
    cells, names = table.text(column), Names(classes)
    fix = "Use the ids of the run's check.csv."
    positions = np.array(id_positions(table, ids.tolist(), "validation sample", fix))
    rows = np.flatnonzero(cells != "")
    if len(rows) < min(_FEWEST, len(ids)):
        raise InputError(
            f"{shown(path)} has {len(rows)} checked rows, and a fit needs "
            f"{min(_FEWEST, len(ids))}. Write each row's true class in the column {column!r}, "
            "from the top down, also where the label was right."
        )
    labels = np.empty(len(rows), np.int64)
    for index, row in enumerate(rows.tolist()):
        if (code := names.find(cells[row])) is None:
            raise InputError(
                f"{table.where(row)}: {cells[row]!r} is not a class of this run. "
                + suggest(cells[row], classes)
            )
        labels[index] = code
    if (labels != given[positions[rows]]).all():
        raise InputError(
            f"Every checked row of {shown(path)} changes its label, so they are no random sample. "
            f"Write the class in the column {column!r} also where the label was right."
        )
    if skipped := rows[-1] + 1 - len(rows):
        warn(
            f"{skipped:,} rows between the checked ones have no {column!r}. If they were left out "
            "for being hard, the recalibrated model will be too confident."
        )
    return positions[rows], labels

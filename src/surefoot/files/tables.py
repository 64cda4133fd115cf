"""The one table reader. Cells are read as text, and become numbers only on request."""

import csv
import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from surefoot.arrays import Array, Floats
from surefoot.errors import InputError, suggest


@dataclass(frozen=True)
class Table:
    path: Path
    _cells: dict[str, list[str]]
    _lines: list[int]

    def __len__(self) -> int:
        return len(self._lines)

    @property
    def columns(self) -> list[str]:
        return list(self._cells)

    def where(self, row: int) -> str:
        """A data row's place in the file, for a message."""
        return f"{self.path}, line {self._lines[row]}"

    def text(self, column: str) -> Array:
        """The column's cells as strings; an empty cell is ""."""
        if column not in self._cells:
            raise InputError(
                f"{self.path} has no column {column!r}. {suggest(column, self._cells)}"
            )
        return np.array(self._cells[column], dtype=object)

    def numbers(self, column: str) -> Floats:
        """The column's cells as float64; an empty cell is NaN."""
        values = np.empty(len(self))
        for row, cell in enumerate(self.text(column)):
            try:
                values[row] = float(cell or "nan")
            except ValueError:
                raise InputError(
                    f"{self.where(row)}: {cell!r} in column {column!r} is not a number. Correct it."
                ) from None
        return values


def read_table(path: Path) -> Table:
    try:
        reader = csv.reader(io.StringIO(path.read_text("utf-8-sig")))
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader if any(row)]
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} cannot be read ({error}). Save it as CSV in UTF-8.") from error
    if len(rows) < 2:
        raise InputError(f"{path} has no rows of data. Give a header, then a row a sample.")
    (_, header), *body = rows
    for line, row in body:
        if len(row) != len(header):
            raise InputError(
                f"{path}, line {line}: {len(row)} cells under {len(header)} columns. Correct it."
            )
    cells = {name: [row[index] for _, row in body] for index, name in enumerate(header)}
    return Table(path, cells, [line for line, _ in body])

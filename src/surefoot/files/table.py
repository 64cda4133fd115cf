"""A table in memory. Cells are text, and become numbers only on request."""

import re
import unicodedata
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.errors import InputError, suggest, warn
from surefoot.files.cells import TEXT, numbers, unescaped

_DOUBTFUL_MARKS = {
    ",": "If the comma is a decimal mark, write it as a point.",
    ".": "If the point parts thousands, remove it; if not, write a comma.",
}


@dataclass(frozen=True)
class Table:
    path: Path
    by_name: dict[str, Array]
    """Text, or numbers where the format has types."""
    places: Integers
    """Each row's place in the file, counted in `unit`: "line" or "row"."""
    unit: str
    decimal_mark: str | None = "."
    separator: str | None = None
    class_names: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """What the codes 0, 1, … of a column stand for, where the file says."""

    def __len__(self) -> int:
        return len(self.places)

    @property
    def columns(self) -> list[str]:
        return list(self.by_name)

    def take(self, rows: Array | slice) -> "Table":
        by_name = {name: cells[rows] for name, cells in self.by_name.items()}
        return replace(self, by_name=by_name, places=self.places[rows])

    def find(self, *names: str) -> str | None:
        """The column with the first of these names, whatever its case, spaces and hyphens."""
        for name in names:
            if name in self.by_name:
                return name
            if alike := [column for column in self.by_name if folded(column) == folded(name)]:
                return alike[0]
        return None

    def where(self, row: int) -> str:
        return f"{self.path}, {self.unit} {self.places[row]}"

    def text(self, column: str) -> Array:
        """The column's cells as strings; an empty cell is ""."""
        cells = self._column(column)
        convert = self.plain if cells.dtype == TEXT else cell_text
        return np.array([*map(convert, cells.tolist())], dtype=object)

    def cells(self, column: str) -> Array:
        """For copying: numbers where the file's format has typed them, else `text`."""
        cells = self._column(column)
        return self.text(column) if cells.dtype == TEXT else cells

    def numbers(self, column: str) -> Floats:
        """The column's cells as float64; a missing cell is NaN."""
        values = self._numbers(column)
        if (row := len(values)) < len(self):
            raise InputError(
                f"{self.where(row)}: {self.text(column)[row]!r} in column {column!r} is not "
                f"a number{' like those above it' * (row > 0)}. Correct it."
            )
        return values

    def numbers_or_none(self, column: str) -> Floats | None:
        values = self._numbers(column)
        return values if len(values) == len(self) else None

    def plain(self, text: str) -> str:
        return unicodedata.normalize("NFC", unescaped(text) if self.separator else text)

    def _column(self, name: str) -> Array:
        if (found := self.find(name)) is None:
            raise InputError(f"{self.path} has no column {name!r}. {suggest(name, self.by_name)}")
        return self.by_name[found]

    def _numbers(self, column: str) -> Floats:
        """The values, up to the first cell that is text."""
        cells, mark = self._column(column), self.decimal_mark
        if cells.dtype != TEXT:
            return cells.astype(np.float64)
        texts, marks = cells.tolist(), ",." if mark == "," else ".,"
        values = numbers(texts, marks[0])
        if len(values) < len(texts):
            return np.array(max(values, numbers(texts, marks[1]), key=len))
        # Files with semicolons often have decimal commas, and points between thousands.
        for sign in ("" if mark else ",") + "." * (self.separator == ";"):
            row = next((row for row, text in enumerate(texts) if sign in text), None)
            if row is not None and len(numbers(texts, marks[1])) == len(texts):
                cell = f"{self.where(row)}: {texts[row]!r} in column {column!r}"
                warn(f"{cell} is read as {values[row]:.10g}. {_DOUBTFUL_MARKS[sign]}")
        return np.array(values)


def cell_text(value: Any) -> str:
    if value is None or value != value:
        return ""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def folded(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.casefold())

"""A table in memory. Cells are text, and become numbers only on request."""

import unicodedata
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.errors import InputError, shown, suggest, warn
from surefoot.files.cells import FORMULA, numbers
from surefoot.names import folded

IN_MEMORY = Path("The DataFrame")
"""The path of a table that has no file."""
INDEX, FILE, ID, PREFIX = "index", "file", "id", "prefix"
"""Keys of `Table.about`: a frame's index; and, of several files, each row's file, its id among them
all, and what that id has before the file's own."""
SAVED_INDEX = "saved index"
"""Another: the column without a name, in which pandas saves its index."""
_FIXES = {",": "If that is a decimal comma, write a point.", ".": "If it parts thousands, omit it."}


@dataclass(frozen=True, eq=False)
class Table:
    path: Path
    by_name: dict[str, Array]
    """Text, or numbers where the format has types."""
    places: Integers
    unit: str
    """What `places` counts in the file: "line" or "row"."""
    decimal_mark: str | None = "."
    separator: str | None = None
    class_names: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """What the codes 0, 1, … of a column stand for, where the file says."""
    categories: frozenset[str] = frozenset()
    """The columns that pandas has typed as categories."""
    about: dict[str, Array] = field(default_factory=dict)
    """What is known of each row beside its cells."""

    def __len__(self) -> int:
        return len(self.places)

    @property
    def columns(self) -> list[str]:
        return list(self.by_name)

    @property
    def name(self) -> str:
        return shown(self.path)

    def take(self, rows: Array | slice) -> "Table":
        by_name = {name: cells[rows] for name, cells in self.by_name.items()}
        about = {name: own[rows] for name, own in self.about.items()}
        return replace(self, by_name=by_name, places=self.places[rows], about=about)

    def with_column(self, name: str, cells: Array) -> "Table":
        return replace(self, by_name=self.by_name | {self.find(name) or name: cells})

    def with_text(self, column: str, cells: list[str]) -> "Table":
        """The same rows, with only this column."""
        return replace(self, by_name={column: np.array(cells, object)})

    def find(self, *names: str) -> str | None:
        """The column with the first of these names, whatever its case, spaces and hyphens."""
        for name in names:
            alike = (column for column in self.by_name if folded(column) == folded(name))
            if found := name if name in self.by_name else next(alike, None):
                return found
        return None

    def where(self, row: int) -> str:
        if self.path == IN_MEMORY and INDEX in self.about:
            return f"{self.path}, {self.unit} {self.about[INDEX][row]}"
        path = self.about[FILE][row] if FILE in self.about else self.path
        return f"{path}, {self.unit} {self.places[row]}"

    def text(self, column: str) -> Array:
        """The column's cells as strings; an empty cell is ""."""
        cells = self._column(column)
        texts = [*map(cell_text, cells.tolist())] if _is_typed(cells) else cells.tolist()
        is_plain = (joined := "".join(texts)).isascii() and "'" not in joined
        if is_plain and cells.dtype == object:
            return cells.copy()
        return np.fromiter(texts if is_plain else map(self.plain, texts), object, len(texts))

    def cells(self, column: str) -> Array:
        """For copying: numbers where the file's format has typed them, else `text`."""
        return cells if _is_typed(cells := self._column(column)) else self.text(column)

    def numbers(self, column: str) -> Floats:
        """The column's cells as float64; a missing cell is NaN."""
        values = self._numbers(column)
        if (row := len(values)) < len(self):
            cell = f"{self.where(row)}: {self.text(column)[row]!r} in column {column!r}"
            raise InputError(f"{cell} is not a number{' as above' * bool(row)}. Correct it.")
        return values

    def numbers_or_none(self, column: str) -> Floats | None:
        return values if len(values := self._numbers(column)) == len(self) else None

    def mark_in(self, column: str) -> str:
        """The decimal mark with which `numbers` reads the column."""
        cells, marks = self._column(column), ",." if self.decimal_mark == "," else ".,"
        texts = [] if _is_typed(cells) else [c for c in cells.tolist() if marks[1] in c]
        return marks[len(numbers(texts, marks[0])) < len(texts)]

    def plain(self, text: str) -> str:
        """In one Unicode form, and without the apostrophe that keeps text from being a formula."""
        is_escaped = text[:1] == "'" and self.separator and FORMULA.match(text)
        return unicodedata.normalize("NFC", text[1:] if is_escaped else text)

    def _column(self, name: str) -> Array:
        if (found := self.find(name)) is None:
            raise InputError(f"{self.path} has no column {name!r}. {suggest(name, self.by_name)}")
        return self.by_name[found]

    def _numbers(self, column: str) -> Floats:
        """The values, up to the first cell that is text."""
        cells, mark = self._column(column), self.decimal_mark
        if _is_typed(cells):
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
                warn(f"{cell} is read as {values[row]:.10g}. {_FIXES[sign]}")
        return np.array(values)


def _is_typed(cells: Array) -> bool:
    return cells.dtype.kind in "biuf"


def cell_text(value: Any) -> str:
    if value is None or value != value:
        return ""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)

"""The one table reader. Cells are read as text, and become numbers only on request."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from surefoot.arrays import Array, Floats
from surefoot.errors import InputError, suggest, warn
from surefoot.files import typed_tables
from surefoot.files.cells import TEXT, number, unescaped
from surefoot.files.delimited import delimited_blocks
from surefoot.files.grids import Block
from surefoot.files.limits import check_shape, check_size

JSON_LINES = (".jsonl", ".ndjson")
SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet", *JSON_LINES)
_DOUBTFUL_MARKS = {
    ",": "If the comma is a decimal mark, write it as a point.",
    ".": "If the point parts thousands, remove it.",
}


class Table:
    def __init__(self, path: Path, block: Block) -> None:
        self.path = path
        self._block = block
        self._cells = {self._plain(name): cells for name, cells in block.columns.items()}

    def __len__(self) -> int:
        return len(self._block.places)

    @property
    def columns(self) -> list[str]:
        return list(self._cells)

    def find(self, *names: str) -> str | None:
        """The column with the first of these names, whatever its case, spaces and hyphens."""
        for name in names:
            if name in self._cells:
                return name
            for column in self._cells:
                if _folded(column) == _folded(name):
                    return column
        return None

    def where(self, row: int) -> str:
        """A data row's place in the file, for a message."""
        return f"{self.path}, {self._block.unit} {self._block.places[row]}"

    def text(self, column: str) -> Array:
        """The column's cells as strings; an empty cell is ""."""
        cells = self._column(column)
        convert = self._plain if cells.dtype == TEXT else typed_tables.cell_text
        return np.array([*map(convert, cells.tolist())], dtype=object)

    def cells(self, column: str) -> Array:
        """For copying: numbers where the file's format has typed them, else `text`."""
        cells = self._column(column)
        return self.text(column) if cells.dtype == TEXT else cells

    def numbers(self, column: str) -> Floats:
        """The column's cells as float64; an empty cell, or one such as NA, is NaN."""
        values = self._numbers(column)
        if isinstance(values, int):
            raise InputError(
                f"{self.where(values)}: {self.text(column)[values]!r} in column {column!r} is not "
                f"a number{' like those above it' * (values > 0)}. Correct it."
            )
        return values

    def numbers_or_none(self, column: str) -> Floats | None:
        """As `numbers`, but None where any cell is text."""
        values = self._numbers(column)
        return None if isinstance(values, int) else values

    def _column(self, name: str) -> Array:
        found = self.find(name)
        if found is None:
            raise InputError(f"{self.path} has no column {name!r}. {suggest(name, self._cells)}")
        return self._cells[found]

    def _plain(self, text: str) -> str:
        text = unicodedata.normalize("NFC", text)
        return unescaped(text) if self._block.escaped else text

    def _numbers(self, column: str) -> Floats | int:
        """The values, or else the first row that is no number."""
        cells, mark = self._column(column), self._block.decimal_mark
        if cells.dtype != TEXT:
            return cells.astype(np.float64)
        texts = cells.tolist()
        joined = "\n".join(texts)
        # Python reads 1_2 as 12, and 1.234 as a fraction even among decimal commas.
        doubts_points = mark == "," or (not mark and self._block.has_semicolons)
        if "_" not in joined and not (doubts_points and "." in joined):
            plain = joined.replace(",", ".").split("\n") if mark == "," else texts
            try:
                if len(plain) == len(texts):
                    return np.array([float(text or "nan") for text in plain])
            except ValueError:
                pass
        first, second = (_parsed(texts, m) for m in (",." if mark == "," else ".,"))
        if len(first) < len(texts):
            return np.array(second) if len(second) == len(texts) else max(len(first), len(second))
        if not mark and len(second) == len(texts):
            for sign, fix in _DOUBTFUL_MARKS.items():
                if sign in joined and (sign == "," or doubts_points):
                    row = next(row for row, text in enumerate(texts) if sign in text)
                    warn(
                        f"{self.where(row)}: {texts[row]!r} in column {column!r} is read as "
                        f"{first[row]:g}. {fix}"
                    )
        return np.array(first)


def is_table(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.is_dir()


def read_table(path: Path) -> Table:
    blocks, rows = [], 0
    for block in _blocks(path, whole=True):
        blocks.append(block)
        rows += len(block.places)
        check_shape(path, rows, len(block.columns))
    return Table(path, _joined(blocks))


def read_table_chunks(path: Path, rows: int) -> Iterator[Table]:
    """Tables of `rows` rows each, the last aside, in memory that does not grow with the file."""
    waiting: list[Block] = []
    count = 0
    for block in _blocks(path, whole=False):
        waiting.append(block)
        count += len(block.places)
        if count >= rows:
            joined, full = _joined(waiting), count - count % rows
            for start in range(0, full, rows):
                yield Table(path, _sliced(joined, slice(start, start + rows)))
            waiting, count = [_sliced(joined, slice(full, None))], count - full
    if count:
        yield Table(path, _joined(waiting))


def _blocks(path: Path, *, whole: bool) -> Iterator[Block]:
    suffix = path.suffix.lower()
    if not path.is_file():
        raise InputError(f"{path} is not a file. Correct the path.")
    if suffix in (".xls", ".ods", ".numbers", ".json", ".gz", ".zip"):
        raise InputError(f"{path}: {suffix} is not read. Save it as CSV, xlsx, parquet or .jsonl.")
    if whole:
        check_size(path, path.stat().st_size)
    if suffix == ".xlsx":
        blocks = typed_tables.workbook_blocks(path)
    elif suffix == ".parquet":
        blocks = typed_tables.parquet_blocks(path, whole=whole)
    else:
        blocks = (typed_tables.json_lines_blocks if suffix in JSON_LINES else delimited_blocks)(
            path
        )
    try:
        first = next(blocks, None)
        if first is None:
            raise InputError(f"{path} has no rows of data. Give a header, then a row a sample.")
        yield first
        yield from blocks
    except UnicodeError as error:
        raise InputError(f"{path} cannot be decoded ({error}). Save it in UTF-8.") from error


def _joined(blocks: list[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    columns = {}
    for name in dict.fromkeys(name for block in blocks for name in block.columns):
        parts = [
            block.columns[name] if name in block.columns else np.zeros(len(block.places), TEXT)
            for block in blocks
        ]
        if any(part.dtype == TEXT for part in parts):
            parts = [part.astype(TEXT, copy=False) for part in parts]
        columns[name] = np.concatenate(parts)
    return replace(blocks[0], columns=columns, places=np.concatenate([b.places for b in blocks]))


def _sliced(block: Block, rows: slice) -> Block:
    columns = {name: cells[rows] for name, cells in block.columns.items()}
    return replace(block, columns=columns, places=block.places[rows])


def _parsed(texts: list[str], mark: str) -> list[float]:
    """The values up to the first text that is no number."""
    values = []
    for text in texts:
        if (value := number(text, mark)) is None:
            break
        values.append(value)
    return values


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.casefold())

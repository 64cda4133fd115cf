"""From rows of cells, as a CSV file or a sheet holds them, to named columns."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TypeAlias

import numpy as np

from surefoot.arrays import Array, Integers
from surefoot.errors import InputError, counted, warn
from surefoot.files.cells import TEXT, decimal_mark, number
from surefoot.files.limits import check_shape

Row: TypeAlias = tuple[int, list[str]]
"""A row's number in the file, and its cells."""

_SAMPLE_ROWS = 200
_SAMPLE_CELLS = 5_000
_MOST_TITLE_ROWS = 30
_BLOCK_CELLS = 1 << 17


@dataclass(frozen=True)
class Block:
    """Consecutive rows of a table. A column is text, or numbers where the format has types."""

    columns: dict[str, Array]
    places: Integers
    unit: str
    """What `places` counts: "line" or "row"."""
    decimal_mark: str | None = None
    escaped: bool = False
    has_semicolons: bool = False
    """Such a file often has decimal commas, and points between thousands."""


def grid_blocks(path: Path, rows: Iterator[Row], unit: str, *, escaped: bool) -> Iterator[Block]:
    """`rows` holds no blank ones."""
    sample = list(islice(rows, _SAMPLE_ROWS))
    if len(sample) < 2:
        return
    start = _header_position([cells for _, cells in sample])
    (header_place, header), body = sample[start], sample[start + 1 :]
    check_shape(path, 0, len(header))
    names = _names(f"{path}, {unit} {header_place}", header, [cells for _, cells in body])
    if start:
        warn(f"{path}: {unit} {header_place} is taken as the header, and all above it as a title.")
    width = max(names) + 1
    mark = decimal_mark(islice(chain.from_iterable(cells for _, cells in body), _SAMPLE_CELLS))
    rows = chain(body, rows)
    while block := list(islice(rows, max(16, _BLOCK_CELLS // width))):
        for place, cells in block:
            if len(cells) == width:
                continue
            # A sheet stores no empty cells at a row's end; a short line has lost some.
            if (len(cells) < width and unit == "line") or "".join(cells[width:]).strip():
                raise InputError(
                    f"{path}, {unit} {place}: {counted(len(cells), 'cell')} under "
                    f"{width} columns. Give one cell a column, with quotes around any that holds "
                    "the separator."
                )
            cells[:] = cells[:width] + [""] * (width - len(cells))
        grid = np.strings.strip(np.array([cells for _, cells in block], dtype=TEXT))
        columns = {name: grid[:, index] for index, name in names.items()}
        yield Block(columns, np.array([place for place, _ in block]), unit, mark, escaped)


def _filled(cells: list[str]) -> list[int]:
    return [index for index, cell in enumerate(cells) if cell.strip()]


def _header_position(sample: list[list[str]]) -> int:
    """Titles and notes fill few of the columns; the header is the first row that fills most."""
    used = max(len(_filled(cells)) for cells in sample[len(sample) // 2 :][-20:])
    width = Counter(map(len, reversed(sample))).most_common(1)[0][0]
    for position, cells in enumerate(sample[:-1][:_MOST_TITLE_ROWS]):
        filled = _filled(cells)
        after_index = filled == list(range(1, width))
        is_note = cells[0].strip().endswith(":") and len(filled) < min(3, used + 1)
        if after_index or (len(filled) > used / 2 and not is_note):
            return 0 if any(map(_is_fraction, cells)) else position
    return 0


def _is_fraction(cell: str) -> bool:
    return ("." in cell or "," in cell) and _is_number(cell)


def _is_number(cell: str) -> bool:
    return any(number(cell.strip(), mark) is not None for mark in ".,")


def _names(where: str, header: list[str], body: list[list[str]]) -> dict[int, str]:
    """Each kept column's name, by position. pandas' index and empty margins are not kept."""
    if all(map(_is_number, header)) and any(map(_is_fraction, header)):
        raise InputError(f"{where} holds numbers, not names. Add a header that names the columns.")
    names: dict[int, str] = {}
    for index, cell in enumerate(header):
        name = cell.strip()
        if index == 0 and len(header) > 1 and re.fullmatch(r"|Unnamed: 0", name):
            continue
        if name or any("".join(cells[index : index + 1]).strip() for cells in body):
            names[index] = name or f"column {index + 1}"
    if not names:
        raise InputError(f"{where} names no column. Add a header that names the columns.")
    name, count = Counter(names.values()).most_common(1)[0]
    if count > 1:
        raise InputError(f"{where}: {count} columns are called {name!r}. Rename all but one.")
    return names

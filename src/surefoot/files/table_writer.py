"""The one table writer. The suffix picks the format, and text never becomes a formula."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np

from surefoot.errors import InputError, listing
from surefoot.files.atomic import json_text, replacing
from surefoot.files.cells import FORMULA, NUMBER

Chunks: TypeAlias = Iterable[Mapping[str, Any]]

_NEEDS_CARE = re.compile(rf"\0{FORMULA.pattern}|\r")
_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_CELL = 1_048_576, 16_384, 32_767


def check_table_path(path: Path) -> None:
    """Refuse a path that `write_table` would, before the work that fills it."""
    if path.suffix.lower() not in _WRITERS or path.is_dir():
        raise InputError(f"{path} is no name for a table. End it in one of {listing(_WRITERS)}.")


def write_table(path: Path, chunks: Chunks) -> None:
    """Each chunk maps the same columns to arrays of equal length. NaN and None are empty cells."""
    check_table_path(path)
    remaining = iter(chunks)
    first = next(remaining, None)
    if first is None:
        raise InputError(f"There are no rows to write to {path}. Give at least one.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as stream:
        _WRITERS[path.suffix.lower()](stream, list(first), chain([first], remaining))


def escaped(text: str) -> str:
    """Text that a spreadsheet would run as a formula, behind an apostrophe that the reader removes.

    >>> escaped("=1+1"), escaped("-1"), escaped("'=1")
    ("'=1+1", '-1', "''=1")
    """
    return "'" + text if FORMULA.match(text) and not NUMBER["."].fullmatch(text) else text


def _rows(
    names: list[str], chunks: Chunks, text: Callable[[str], Any]
) -> Iterator[tuple[Any, ...]]:
    for chunk in chunks:
        yield from zip(*(_cells(chunk[name], text) for name in names), strict=True)


def _cells(column: Any, text: Callable[[str], Any]) -> list[Any]:
    values = np.asarray(column)
    cells: list[Any] = values.tolist()
    if values.dtype.kind in "biuf" and not np.isnan(values).any():
        return cells
    return [text(c) if isinstance(c, str) else None if c != c else c for c in cells]


def _delimited(separator: str, stream: BinaryIO, names: list[str], chunks: Chunks) -> None:
    text = io.TextIOWrapper(stream, "utf-8", newline="")
    try:
        writer = csv.writer(text, delimiter=separator, lineterminator="\n")
        writer.writerow(map(escaped, names))
        for chunk in chunks:
            writer.writerows(zip(*(_printed(chunk[name]) for name in names), strict=True))
    finally:
        text.detach()


def _printed(column: Any) -> list[Any]:
    """Printing floats and escaping each text is most of the work, so both are done in bulk."""
    values = np.asarray(column)
    if values.dtype == np.float64 and len(values) > 1000:
        import pyarrow as pa

        return [*pa.array(values, from_pandas=True).cast("string").to_numpy(zero_copy_only=False)]
    if values.dtype.kind == "U" and not _NEEDS_CARE.search(
        "\0" + "\0".join(texts := values.tolist())
    ):
        return [*texts]
    # Before Python 3.13 a lone carriage return is written without quotes, and ends the row.
    return _cells(values, lambda cell: escaped(cell if "\n" in cell else cell.replace("\r", "\n")))


def _json_lines(stream: BinaryIO, names: list[str], chunks: Chunks) -> None:
    for row in _rows(names, chunks, str):
        stream.write(json_text(dict(zip(names, row, strict=True))).encode() + b"\n")


def _parquet(stream: BinaryIO, names: list[str], chunks: Chunks) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def column(values: Any) -> Any:
        array = np.asarray(values)
        return array if array.dtype.kind in "biuf" else _cells(array, str)

    tables = (pa.table({name: column(chunk[name]) for name in names}) for chunk in chunks)
    first = next(tables)
    with pq.ParquetWriter(stream, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(first.schema))


def _workbook(stream: BinaryIO, names: list[str], chunks: Chunks) -> None:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()

    def text(value: str) -> Any:
        if ILLEGAL_CHARACTERS_RE.search(value) or len(value) > _SHEET_CELL:
            raise InputError(f"A sheet's cell cannot hold {value[:40]!r}. Write CSV or parquet.")
        cell = WriteOnlyCell(sheet, value)
        cell.data_type = "s"
        return cell

    try:
        for count, row in enumerate(chain([[*map(text, names)]], _rows(names, chunks, text)), 1):
            if count > _SHEET_ROWS or len(names) > _SHEET_COLUMNS:
                raise InputError(
                    f"A sheet holds {_SHEET_ROWS:,} rows of {_SHEET_COLUMNS:,} columns at most. "
                    "Write CSV or parquet."
                )
            sheet.append([str(c) if isinstance(c, float) and math.isinf(c) else c for c in row])
    finally:
        # Also on an error, since only this removes its temporary file. It goes through memory,
        # because openpyxl leaves its archive open where the disk is full.
        workbook.save(packed := io.BytesIO())
    stream.write(packed.getbuffer())


_WRITERS: dict[str, Callable[[BinaryIO, list[str], Chunks], None]] = {
    ".csv": partial(_delimited, ","),
    ".tsv": partial(_delimited, "\t"),
    ".xlsx": _workbook,
    ".parquet": _parquet,
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
}

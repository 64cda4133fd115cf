"""The formats whose cells have types: xlsx, parquet and JSON Lines.

A cell that holds a list of numbers, or an object, becomes the columns `name_0`, `name_key`, ….
"""

import json
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from surefoot.arrays import Array
from surefoot.errors import InputError, warn
from surefoot.files.cells import TEXT
from surefoot.files.delimited import open_text
from surefoot.files.grids import Block, grid_blocks
from surefoot.files.limits import MAX_WORKBOOK_BYTES, check_archive, check_shape, check_size

_BLOCK_ROWS = 1 << 14


def cell_text(value: Any) -> str:
    if value is None or value != value:
        return ""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def workbook_blocks(path: Path) -> Iterator[Block]:
    import openpyxl

    try:
        check_archive(path, MAX_WORKBOOK_BYTES)
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions it cannot keep
            workbook = openpyxl.load_workbook(path, read_only=True, data_only=True)
        try:
            yield from _first_sheet(path, workbook)
        finally:
            workbook.close()
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, SyntaxError) as error:
        raise InputError(
            f"{path} is not an xlsx workbook, or is damaged ({error}). Save it again."
        ) from error


def _first_sheet(path: Path, workbook: Any) -> Iterator[Block]:
    sheets = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
    for sheet in sheets:
        sheet.reset_dimensions()  # some programs state them wrongly
        rows = enumerate(([*map(cell_text, row)] for row in sheet.iter_rows(values_only=True)), 1)
        filled = (row for row in rows if "".join(row[1]).strip())
        blocks = grid_blocks(path, filled, "row", escaped=False)
        if first := next(blocks, None):
            if len(sheets) > 1:
                warn(f"{path} has {len(sheets)} sheets. Only {sheet.title!r} is read.")
            yield first
            yield from blocks
            return


def parquet_blocks(path: Path, *, whole: bool) -> Iterator[Block]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            about, first = file.metadata, 1
            if whole:
                check_shape(path, about.num_rows, about.num_columns)
                groups = map(about.row_group, range(about.num_row_groups))
                unpacked = sum(group.total_byte_size for group in groups)
                check_size(path, max(unpacked, 4 * about.num_rows * about.num_columns))
            for batch in file.iter_batches(_BLOCK_ROWS):
                columns: dict[str, Array] = {}
                for name, column in zip(batch.schema.names, batch.columns, strict=True):
                    if not name.startswith("__index_level_"):
                        columns.update(_arrow_columns(name, column))
                yield Block(columns, np.arange(first, first + len(batch)), "row", ".")
                first += len(batch)
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{path} is not a parquet file, or is damaged ({error}). Save it again."
        ) from error


def _arrow_columns(name: str, column: Any) -> dict[str, Array]:
    import pyarrow as pa

    def is_numeric(array: Any) -> bool:
        kind = array.type
        return bool(
            pa.types.is_floating(kind) or (pa.types.is_integer(kind) and not array.null_count)
        )

    if is_numeric(column):
        return {name: column.to_numpy(zero_copy_only=False)}
    if hasattr(column, "value_lengths") and not column.null_count and is_numeric(column.flatten()):
        lengths = column.value_lengths().unique()
        if len(lengths) == 1:
            matrix = column.flatten().to_numpy(zero_copy_only=False).reshape(len(column), -1)
            return {f"{name}_{index}": values for index, values in enumerate(matrix.T)}
    return _columns([_flat({name: value}) for value in column.to_pylist()], {})


def json_lines_blocks(path: Path) -> Iterator[Block]:
    names: dict[str, None] = {}
    with open_text(path) as stream:
        lines = ((place, line) for place, line in enumerate(stream, 1) if line.strip())
        while block := list(islice(lines, _BLOCK_ROWS)):
            columns = _columns([_record(path, place, line) for place, line in block], names)
            check_shape(path, 0, len(columns))
            yield Block(columns, np.array([place for place, _ in block]), "line", ".")


def _record(path: Path, place: int, line: str) -> dict[str, str]:
    try:
        record = json.loads(line)
        if isinstance(record, dict):
            return _flat(record)
    except (ValueError, RecursionError):
        pass
    raise InputError(f"{path}, line {place} is not a JSON object. Give one whole object a line.")


def _flat(record: dict[Any, Any], prefix: str = "") -> dict[str, str]:
    flat = {}
    for key, value in record.items():
        if isinstance(value, list) and value and all(type(v) in (int, float) for v in value):
            value = dict(enumerate(value))
        if isinstance(value, dict):
            flat.update(_flat(value, f"{prefix}{key}_"))
        else:
            flat[f"{prefix}{key}"] = cell_text(value).strip()
    return flat


def _columns(records: list[dict[str, str]], names: dict[str, None]) -> dict[str, Array]:
    """`names` gathers the keys seen so far; a record that lacks one has an empty cell."""
    for record in records:
        if not record.keys() <= names.keys():
            names.update(dict.fromkeys(record))
    return {name: np.array([r.get(name, "") for r in records], dtype=TEXT) for name in names}

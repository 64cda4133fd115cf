"""The formats whose cells have types: xlsx, parquet, npy and JSON.

A cell that holds a list of numbers, or an object, becomes the columns `name_0`, `name_key`, ….
"""

import json
import warnings
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from surefoot.arrays import Array
from surefoot.errors import InputError, is_of_machine, listing, warn
from surefoot.files.cells import TEXT
from surefoot.files.delimited import SAMPLE_ROWS, Header, Row, text_lines
from surefoot.files.limits import MAX_WORKBOOK_BYTES, check_archive, check_shape, check_size
from surefoot.files.table import Table, cell_text

_BLOCK_ROWS = 1 << 14
_MOST_COLUMNS_OF_ONE_KIND = 100
_DAMAGE = (BadZipFile, zlib.error, LookupError, ValueError, SyntaxError, EOFError, TypeError)


def binary_blocks(path: Path, *, whole: bool) -> Iterator[Table]:
    kind, blocks = {
        ".xlsx": ("an xlsx workbook", _first_sheet(path)),
        ".parquet": ("a parquet file", parquet_blocks(path, whole)),
        ".npy": ("a matrix", _matrix(path)),
    }[path.suffix.lower()]
    try:
        yield from blocks
    except InputError:
        raise
    except (*_DAMAGE, OSError) as error:
        if is_of_machine(error):
            raise
        raise InputError(f"{path} is not {kind}, or is damaged ({error}). Save it again.") from None


def _matrix(path: Path) -> Iterator[Table]:
    matrix = np.load(path, allow_pickle=False)
    columns = {str(index): cells for index, cells in enumerate(matrix.reshape(len(matrix), -1).T)}
    yield Table(path, columns, 1 + np.arange(len(matrix)), "row")


def _workbook(path: Path, *, data_only: bool) -> Any:
    import openpyxl

    check_archive(path, MAX_WORKBOOK_BYTES)
    with warnings.catch_warnings(action="ignore"):  # of styles and extensions it cannot keep
        workbook = openpyxl.load_workbook(path, read_only=True, data_only=data_only)
    for sheet in workbook.worksheets:
        sheet.reset_dimensions()  # some programs state them wrongly
    return closing(workbook)


def _first_sheet(path: Path) -> Iterator[Table]:
    with _workbook(path, data_only=True) as workbook:
        sheets = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
        for sheet in sheets:
            rows = (row for row in _sheet_rows(path, sheet) if "".join(row[1]).strip())
            if len(sample := list(islice(rows, SAMPLE_ROWS))) > 1:
                if len(sheets) > 1:
                    warn(f"{path} has {len(sheets)} sheets. Only {sheet.title!r} is read.")
                yield (header := Header(path, sample, None)).first
                while some := list(islice(rows, header.block_rows)):
                    yield header.table(some)
                return


def _sheet_rows(path: Path, sheet: Any) -> Iterator[Row]:
    valueless = set[str | None]()
    for place, row in enumerate(sheet.iter_rows(), 1):
        empty = (cell for cell in row if cell.value is None and cell.data_type == "n")
        valueless.update(getattr(cell, "coordinate", None) for cell in empty)
        yield place, [cell_text(cell.value) for cell in row]
    if valueless - {None}:
        with _workbook(path, data_only=False) as workbook:
            cells = chain.from_iterable(workbook[sheet.title].iter_rows())
            lost = [c.coordinate for c in cells if c.data_type == "f" and c.coordinate in valueless]
        if lost:
            fix = "They are read as empty: open the file in a spreadsheet, and save it."
            warn(f"{path}: the formulas in {listing(lost, 3)} have no saved value. {fix}")


def parquet_blocks(path: Path, whole: bool, only: list[str] | None = None) -> Iterator[Table]:
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        about, first, declared = file.metadata, 1, _class_labels(file.schema_arrow)
        typed = (file.schema_arrow.pandas_metadata or {}).get("columns", ())
        categories = frozenset(c["name"] for c in typed if c.get("pandas_type") == "categorical")
        if whole and only is None:
            check_shape(path, about.num_rows, about.num_columns)
            unpacked = sum(about.row_group(g).total_byte_size for g in range(about.num_row_groups))
            check_size(path, max(unpacked, 4 * about.num_rows * about.num_columns))
        for batch in file.iter_batches(_BLOCK_ROWS, columns=only):
            columns: dict[str, Array] = {}
            for name, column in zip(batch.schema.names, batch.columns, strict=True):
                columns |= {} if name.startswith("__index_level_") else _arrow_columns(name, column)
            places = first + np.arange(len(batch))
            yield Table(path, columns, places, "row", class_names=declared, categories=categories)
            first += len(batch)


def _class_labels(schema: Any) -> dict[str, tuple[str, ...]]:
    """The names of Hugging Face's ClassLabel columns, from a parquet file's schema."""
    with suppress(LookupError, ValueError, TypeError, AttributeError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {c: tuple(map(str, f["names"])) for c, f in features.items() if "names" in f}
    return {}


def _arrow_columns(name: str, column: Any) -> dict[str, Array]:
    from pyarrow.types import is_floating, is_integer

    def is_numeric(array: Any) -> bool:
        return bool(is_floating(array.type) or (is_integer(array.type) and not array.null_count))

    if is_numeric(column):
        return {name: column.to_numpy(zero_copy_only=False)}
    is_list = hasattr(column, "value_lengths") and not column.null_count
    if is_list and is_numeric(column.flatten()) and len(column.value_lengths().unique()) == 1:
        matrix = column.flatten().to_numpy(zero_copy_only=False).reshape(len(column), -1)
        return {f"{name}_{index}": values for index, values in enumerate(matrix.T)}
    return _columns([_flat({name: value}) for value in column.to_pylist()], {})


def json_blocks(path: Path, encoding: str | None) -> Iterator[Table]:
    """An object a line or, in a .json file, any layout of `_as_records`."""
    lines, unit, names = text_lines(path, encoding), "line", dict[str, None]()
    if path.suffix.lower() == ".json":
        lines = iter(whole := list(lines))
        with suppress(ValueError, RecursionError):
            if isinstance(listed := _as_records(json.loads("".join(whole))), list):
                lines, unit = map(json.dumps, listed), "row"
    filled = ((place, line) for place, line in enumerate(lines, 1) if line.strip())
    while block := list(islice(filled, _BLOCK_ROWS)):
        columns = _columns([_record(f"{path}, {unit} {at}", line) for at, line in block], names)
        check_shape(path, 0, len(columns))
        yield Table(path, columns, np.array([place for place, _ in block]), unit)


def _as_records(found: Any) -> Any:
    """From a list of rows, an object of columns as pandas writes it, or an object of rows by id."""
    if isinstance(found, list):
        is_bare = not any(isinstance(row, dict) for row in found)
        return [*map(_as_record, found)] if is_bare else found
    if not (isinstance(found, dict) and found):
        return found
    values, are_ids = [*found.values()], "".join(found).isdecimal()
    kinds, is_long = {*map(type, values)}, len(found) > _MOST_COLUMNS_OF_ONE_KIND
    if kinds == {dict}:
        rows = dict.fromkeys(chain.from_iterable(values))
        are_numbered = "".join(rows).isdecimal()
        if (are_numbered and not are_ids) or max(map(len, values)) > max(len(found), 20):
            is_of_pandas = are_numbered and all(len(cells) == len(rows) for cells in values)
            records = ({name: cells.get(row) for name, cells in found.items()} for row in rows)
            pairs = zip(rows, records, strict=True)
            return [record if is_of_pandas else {"id": row} | record for row, record in pairs]
    have_digits = all(any(map(str.isdigit, key)) for key in found)
    if (
        are_ids
        or (kinds <= {dict, list} and have_digits)
        or (is_long and kinds <= {dict, list, str})
    ):
        return [{"id": key} | _as_record(row) for key, row in found.items()]
    if kinds == {list} and len({*map(len, values)}) == 1:
        return [dict(zip(found, row, strict=True)) for row in zip(*values, strict=True)]
    return found


def _as_record(row: Any) -> dict[str, Any]:
    return row if isinstance(row, dict) else {"label": row}


def _record(where: str, line: str) -> dict[str, str]:
    with suppress(ValueError, RecursionError, AttributeError):
        return _flat(json.loads(line))
    raise InputError(f"{where} is not a JSON object. Give one a line, or name the file .json.")


def _flat(record: dict[Any, Any], prefix: str = "") -> dict[str, str]:
    flat = {}
    for key, value in record.items():
        if isinstance(value, list) and value and all(type(v) in (int, float) for v in value):
            value = dict(enumerate(value))
        if isinstance(value, dict) and list(value) != ["choices"]:  # Label Studio's, of one cell
            flat.update(_flat(value, f"{prefix}{key}_"))
        else:
            flat[f"{prefix}{key}"] = cell_text(value).strip()
    return flat


def _columns(records: list[dict[str, str]], names: dict[str, None]) -> dict[str, Array]:
    """`names` gathers the keys seen so far; a record that lacks one has an empty cell."""
    names.update(dict.fromkeys(chain.from_iterable(records)))
    return {name: np.array([r.get(name, "") for r in records], dtype=TEXT) for name in names}

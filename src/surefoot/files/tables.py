"""The one table reader. The suffix picks the format."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from surefoot.errors import InputError, warn
from surefoot.files import delimited, typed_tables
from surefoot.files.cells import MISSING, TEXT, is_number
from surefoot.files.formats import check_format
from surefoot.files.limits import check_shape, check_size
from surefoot.files.table import Table

_JSON = (".json", ".jsonl", ".ndjson")
TEXT_SUFFIXES = (".csv", ".tsv", ".txt", *_JSON)
SHARD = re.compile(r"-\d+-of-(\d+).*")
_TOTAL = re.compile(r"(?i)(grand |sub)?(totals?|totale|sum|summe|gesamt|итого|合计|合計):?")


def is_table(path: Path) -> bool:
    return path.suffix.lower() in (*TEXT_SUFFIXES, ".xlsx", ".parquet") and not path.is_dir()


def read_table(path: Path | Table, encoding: str | None = None) -> Table:
    if isinstance(path, Table):
        return path
    blocks: list[Table] = []
    for block in _blocks(path, encoding, whole=True):
        blocks.append(block)
        check_shape(path, int(block.places[-1]), len(block.by_name))
    return _without_total(joined(blocks))


def read_table_chunks(path: Path, rows: int, encoding: str | None = None) -> Iterator[Table]:
    """Tables of `rows` rows each, the last aside, in memory that does not grow with the file."""
    waiting: list[Table] = []
    for block in _blocks(path, encoding, whole=False):
        waiting.append(block)
        while sum(map(len, waiting)) > 2 * rows:
            yield (table := joined(waiting)).take(slice(rows))
            waiting = [table.take(slice(rows, None))]
    rest = _without_total(joined(waiting))
    yield from (rest.take(slice(start, start + rows)) for start in range(0, len(rest), rows))


def check_shards(files: list[Path]) -> None:
    """A name such as train-00001-of-00003 says how many files make the table."""
    counts = {int(found[1]) for file in files if (found := SHARD.search(file.stem))}
    if counts and len(files) < max(counts):
        raise InputError(
            f"{files[0].parent} has only {len(files)} of the {max(counts)} shards of "
            f"{SHARD.sub('', files[0].stem)}. Fetch the others, or name one file to use it alone."
        )


def joined(tables: list[Table]) -> Table:
    by_name = {}
    for name in dict.fromkeys(name for table in tables for name in table.by_name):
        parts = [table.by_name.get(name, np.zeros(len(table), TEXT)) for table in tables]
        if any(part.dtype.kind in "TO" for part in parts):
            # Shared strings take less room than NumPy's own, and distinct ones far more.
            is_shared = 2 * sum(len(p) for p in parts if p.dtype == object) > sum(map(len, parts))
            texts = (
                p if p.dtype.kind in "TO" else t.text(name)
                for t, p in zip(tables, parts, strict=True)
            )
            parts = [own.astype(object if is_shared else TEXT, copy=False) for own in texts]
        by_name[name] = np.concatenate(parts) if len(parts) > 1 else parts[0]
    places = np.concatenate([table.places for table in tables])
    known = (key for key in tables[0].about if all(key in table.about for table in tables))
    about = {key: np.concatenate([table.about[key] for table in tables]) for key in known}
    return replace(tables[0], by_name=by_name, places=places, about=about)


def _blocks(path: Path, encoding: str | None, *, whole: bool) -> Iterator[Table]:
    suffix, block = path.suffix.lower(), None
    if not path.is_file():
        raise InputError(f"{path} is not a file. Correct the path.")
    if suffix in (".xls", ".ods", ".numbers", ".gz", ".zip"):
        raise InputError(f"{path}: {suffix} is not read. Save it as CSV, xlsx, parquet or .jsonl.")
    check_format(path)
    if whole or suffix in (".json", ".npy"):
        check_size(path, path.stat().st_size)
    if suffix in (".xlsx", ".parquet", ".npy"):
        blocks = typed_tables.binary_blocks(path, whole=whole)
    else:
        blocks = (typed_tables.json_blocks if suffix in _JSON else delimited.blocks)(path, encoding)
    for number, block in enumerate(filter(len, blocks)):
        block = block if number or suffix in (".parquet", *_JSON) else _without_units(block)
        yield replace(block, by_name={block.plain(n): cells for n, cells in block.by_name.items()})
    if block is None:
        raise InputError(f"{path} has no rows of data. Give a header, then a row a sample.")


def _without_units(table: Table) -> Table:
    """A first row with words above numbers, and with nothing like the cells below it."""
    if len(table) < 6 or len(table.columns) < 2:
        return table
    units = []
    for cells in table.take(slice(delimited.SAMPLE_ROWS)).by_name.values():
        first, *below = map(str, cells.tolist())
        below = [cell for cell in below if cell.lower() not in MISSING]
        if first.lower() in MISSING or not below:
            continue
        has_digits = all(re.search(r"\d", cell) for cell in below)
        is_foreign = not re.match(r"\W*\d", first) if has_digits else len({*below}) < len(below) / 2
        if not is_foreign or first in below or len(first) > 20:
            return table
        units += [first] * all(map(is_number, below))
    if not units:
        return table
    warn(f"{table.where(0)} holds units, such as {units[0]!r}, and is no sample.")
    return table.take(slice(1, None))


def _without_total(table: Table) -> Table:
    """A last row of one such word and numbers, if it has gaps or a number above all others."""
    last = {name: str(cells[-1]) for name, cells in table.by_name.items()}
    words = [name for name, cell in last.items() if not is_number(cell)]
    if len(words) != 1 or not _TOTAL.fullmatch(word := last[words[0]]):
        return table
    columns = (table.numbers_or_none(name) for name in last)
    is_sum = "" in last.values() or any(v is not None and v.argmax() == len(v) - 1 for v in columns)
    if not is_sum or len(table) < 2 or word in table.text(words[0])[:-1]:
        return table
    warn(f"{table.where(-1)}: the row {word!r} sums up the others, and is left out.")
    return table.take(slice(-1))

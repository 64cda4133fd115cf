"""CSV and its relatives, in whatever encoding and with whatever separator they were saved."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from surefoot.errors import InputError
from surefoot.files.grids import Block, Row, grid_blocks

_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"
_SAMPLE_CHARACTERS = 1 << 18
_SAMPLE_LINES = 40
_LONGEST_CELL = 1 << 26


def open_text(path: Path) -> TextIO:
    """Decoded by its byte-order mark, else as UTF-8, else as cp1252."""
    with path.open("rb") as stream:
        start = stream.read(1024)
        encoding = next((name for bom, name in _BOMS if start.startswith(bom)), None)
        if not encoding and b"\0" in start:
            raise InputError(f"{path} is not text, or holds NUL bytes. Save it as CSV in UTF-8.")
        if not encoding:
            pieces = chain([start], iter(lambda: stream.read(1 << 20), b""))
            try:
                for _ in codecs.iterdecode(pieces, "utf-8"):
                    pass
            except UnicodeDecodeError:
                encoding = "cp1252"
    return path.open(encoding=encoding or "utf-8", newline="")


def delimited_blocks(path: Path) -> Iterator[Block]:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    with open_text(path) as stream:
        sample = stream.readlines(_SAMPLE_CHARACTERS)
        sample += islice(stream, max(0, _SAMPLE_LINES - len(sample)))
        if sample and (declared := re.fullmatch(r'"?sep=(.)"?\s*', sample[0])):
            separator, sample[0] = declared[1], "\n"
        else:
            separator = _separator(sample)
        rows = _rows(path, chain(sample, stream), separator)
        for block in grid_blocks(path, rows, "line", escaped=True):
            yield replace(block, has_semicolons=separator == ";")


def _rows(path: Path, lines: Iterable[str], separator: str) -> Iterator[Row]:
    # Strict, or a quote that is never closed would swallow the rows after it.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if cells and (cells[0].strip() or "".join(cells).strip()):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: the quotes do not pair up ({error}). Put the whole cell in "
            'quotes, and write each quote within it as "".'
        ) from error


def _separator(sample: list[str]) -> str:
    """The one that splits the most rows alike. A single column of text has none."""
    best, best_fit = _NO_SEPARATOR, (0.0, 0)
    for separator in _SEPARATORS:
        parsed = csv.reader(sample, delimiter=separator, skipinitialspace=True)
        rows = [cells for cells in islice(parsed, 200) if "".join(cells).strip()]
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        if not widths:
            continue
        width, count = widths.most_common(1)[0]
        if len(rows[0]) == 1 and not _is_under_title(rows, width):
            continue
        if (count / len(rows), width) > best_fit:
            best, best_fit = separator, (count / len(rows), width)
    return best


def _is_under_title(rows: list[list[str]], width: int) -> bool:
    """Or else the first line is the header of one column, whose cells hold the separator."""
    header, *body = rows[[len(cells) for cells in rows].index(width) :]
    if not body or sum(len(cells) != width for cells in body) > max(len(body) // 10, width > 3):
        return False
    if all(re.fullmatch(r"[-+\d.eE% ]*", cell) for cell in header):
        return False
    # One word above sentences is a column's name; a title has names below it.
    is_name = re.fullmatch(r"\w+", rows[0][0].strip())
    return not is_name or all(re.fullmatch(r"\S*[^\s.?!]|", cell.strip()) for cell in header)

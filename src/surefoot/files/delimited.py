"""CSV and its relatives: from bytes to rows, and from rows, a sheet's too, to named columns.

The csv module splits the lines. pyarrow and pandas' C parser drop a stray quote without a word,
and with it the rows up to the next one.
"""

import csv
import math
import re
from collections import Counter, deque
from collections.abc import Iterator
from itertools import chain, dropwhile, islice, zip_longest
from pathlib import Path

import charset_normalizer
import numpy as np

from surefoot.errors import InputError, counted, warn
from surefoot.files.cells import TEXT, decimal_mark, number
from surefoot.files.limits import check_shape
from surefoot.files.table import Table

Rows = Iterator[tuple[int, list[str]]]
"""Each row's place in the file, and its cells."""

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "koi8_r", "cp932", "gb18030", "cp949", "cp950"]
_ENCODINGS += [f"cp{page}" for page in range(1250, 1257)]
_SAMPLE_ROWS, _BLOCK_CELLS, _LONGEST_CELL = 200, 1 << 17, 1 << 26


def text_lines(path: Path, encoding: str | None) -> Iterator[str]:
    encoding = encoding or _encoding(path)
    try:
        with path.open(encoding=encoding, newline="") as stream:
            if "\0" in (first := stream.readline()):
                raise UnicodeError("it holds NUL bytes")
            yield from chain([first.removeprefix("\ufeff")], stream)
    except (UnicodeError, LookupError) as error:
        fix = "Save it as UTF-8, or name its `encoding`."
        raise InputError(f"{path} is not text in {encoding} ({error}). {fix}") from error


def _encoding(path: Path) -> str:
    with path.open("rb") as stream:
        sample = b"".join(islice(dropwhile(bytes.isascii, stream), 1000))
    sample += b"\0" * (-len(sample) % 4 if b"\0" in sample else 0)  # UTF-16 is cut mid-character
    matches = charset_normalizer.from_bytes(sample, threshold=math.inf, cp_isolation=_ENCODINGS)
    # A few accents fit most code pages equally well, so the usual two have a head start.
    head_start = {"utf_8": math.inf, "cp1252": 0.75}
    fits = {e: m.coherence / 10 - m.chaos for m in matches for e in m.could_be_from_charset}
    best = max(fits, key=lambda name: fits[name] + head_start.get(name, 0), default="utf_8")
    if best != "utf_8":
        warn(f"{path} is not UTF-8, and is read as {best}. If letters look wrong, give `encoding`.")
    return best


def blocks(path: Path, encoding: str | None) -> Iterator[Table]:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    lines = text_lines(path, encoding)
    sample = list(islice(lines, 2 * _SAMPLE_ROWS))
    if sample[0].startswith("__label__"):  # fastText's
        found = (re.findall(r"(?s)((?:__label__\S+\s*)*)(.*)", s)[0] for s in chain(sample, lines))
        cells = ([" ".join(labels.split()).removeprefix("__label__"), t] for labels, t in found)
        return named(path, enumerate(chain([["label", "text"]], cells)), " ")
    if declared := re.fullmatch(r'"?sep=(.)"?\s*', sample[0]):
        sample[0] = "\n"
    separator, width = (declared[1], 0) if declared else _separator(sample)
    return named(path, _rows(path, chain(sample, lines), separator, width), separator)


def _rows(path: Path, lines: Iterator[str], separator: str, width: int) -> Rows:
    """A line that has `width` cells as it stands may have quotes that are only text."""
    again, taken, place = deque[str](), list[str](), 1

    def taking() -> Iterator[str]:
        while line := again.popleft() if again else next(lines, ""):
            taken.append(line)
            yield line

    while True:
        taken.clear()
        reader = csv.reader(taking(), delimiter=separator, skipinitialspace=True, strict=True)
        try:
            cells = next(reader, None)
        except csv.Error:
            cells = None
        if not taken:
            return
        if cells is None or len(taken) > 1 or len(cells) != width:
            full = [line.count(separator) + 1 == width for line in taken if line.strip()] or [False]
            is_text = all(full) if cells else full[0]
            if is_text and (separator == "\t" or (cells is None and len(taken) == 1)):
                again.extendleft(reversed(taken[1:]))
                cells, taken[1:] = taken[0].split(separator), []
            elif cells is None:
                fix = 'Put the whole cell in quotes, and write each quote within it as "".'
                raise InputError(f"{path}, line {place}: the quotes do not pair up. {fix}")
            elif all(full) and len(full) > 2 and width > 1:
                warn(f"{path}, line {place}: a quote makes one cell of {len(full)} whole rows.")
        yield place, cells
        place += len(taken)


def _separator(sample: list[str]) -> tuple[str, int]:
    """The one that splits the most rows alike, and into how many cells. One column has none."""
    best, best_fit = "\x1f", (0.0, 1)
    for separator, quoting in [*((s, csv.QUOTE_MINIMAL) for s in ",;\t|"), ("\t", csv.QUOTE_NONE)]:
        parsed = csv.reader(sample, delimiter=separator, skipinitialspace=True, quoting=quoting)
        rows = [cells for cells in islice(parsed, _SAMPLE_ROWS) if "".join(cells).strip()]
        for width, count in Counter(len(cells) for cells in rows if len(cells) > 1).most_common(1):
            fit = count / len(rows), width
            if fit > best_fit and (len(rows[0]) > 1 or _is_under_title(rows, width)):
                best, best_fit = separator, fit
    return best, best_fit[1]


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


def named(path: Path, rows: Rows, separator: str | None) -> Iterator[Table]:
    """A sheet has no `separator`, and stores no empty cells at a row's end."""
    unit, rows = "line" if separator else "row", (row for row in rows if "".join(row[1]).strip())
    sample = list(islice(rows, _SAMPLE_ROWS))
    if len(sample) < 2:
        return
    start = _header_position([cells for _, cells in sample])
    (at, header), body = sample[start], sample[start + 1 :]
    names = _names(path, f"{unit} {at}", header)
    if start:
        warn(f"{path}: {unit} {at} is taken as the header, and all above it as a title.")
    mark = decimal_mark(islice(chain.from_iterable(cells for _, cells in body), 5000))
    # Files that were joined repeat their header.
    rows, least = (row for row in chain(body, rows) if row[1] != header), max(names) + 1
    while block := list(islice(rows, max(16, _BLOCK_CELLS // len(header)))):
        for place, cells in block if separator else ():
            if len(cells) < least or "".join(cells[len(header) :]).strip():
                raise InputError(
                    f"{path}, line {place}: {counted(len(cells), 'cell')} under {least} columns. "
                    "Give one cell a column, with quotes around any that holds the separator."
                )
        columns = zip_longest(header, *(cells for _, cells in block), fillvalue="")
        grid = enumerate(np.strings.strip(np.array([*columns], TEXT))[:, 1:])
        by_name = {
            names.get(index, f"column {index + 1}"): cells
            for index, cells in grid
            if index in names or (index and (cells != "").any())
        }
        yield Table(path, by_name, np.array([place for place, _ in block]), unit, mark, separator)


def _header_position(sample: list[list[str]]) -> int:
    """Titles and notes fill few of the columns; the header is the first row that fills most."""
    fills = [[index for index, cell in enumerate(cells) if cell.strip()] for cells in sample]
    used = max(map(len, fills[len(fills) // 2 :][-20:]))
    width = Counter(map(len, reversed(sample))).most_common(1)[0][0]
    for position, (cells, filled) in enumerate(zip(sample[:-1][:30], fills, strict=False)):
        is_note = cells[0].strip().endswith(":") and len(filled) < min(3, used + 1)
        if filled == list(range(1, width)) or (len(filled) > used / 2 and not is_note):
            return 0 if any(map(_is_fraction, cells)) else position
    return 0


def _is_fraction(cell: str) -> bool:
    return ("." in cell or "," in cell) and _is_number(cell) and cell.strip() != "."


def _is_number(cell: str) -> bool:
    return any(number(cell.strip(), mark) is not None for mark in ".,")


def _names(path: Path, place: str, header: list[str]) -> dict[int, str]:
    """By position, without pandas' index."""
    check_shape(path, 0, len(header))
    names = {index: cell.strip() for index, cell in enumerate(header) if cell.strip()}
    if names.get(0) == "Unnamed: 0" and len(names) > 1:
        del names[0]
    if all(map(_is_number, header)) and any(map(_is_fraction, header)):
        raise InputError(f"{path}, {place} holds numbers. Add a header that names the columns.")
    name, count = Counter(names.values()).most_common(1)[0]
    if count > 1:
        fix = "Rename all but one, or add a header if this is a row of data."
        raise InputError(f"{path}, {place}: {count} columns are called {name!r}. {fix}")
    return names

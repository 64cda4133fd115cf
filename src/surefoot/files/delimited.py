"""CSV and its relatives: from bytes to rows, and from rows, a sheet's too, to named columns."""

import codecs
import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice, takewhile, zip_longest
from pathlib import Path
from typing import Any

import chardet
import numpy as np

from surefoot.arrays import Array
from surefoot.errors import InputError, counted, warn
from surefoot.files.cells import TEXT, decimal_mark, is_number
from surefoot.files.limits import check_shape
from surefoot.files.table import SAVED_INDEX, Table

Line = tuple[int, str]  # with its place in the file
Row = tuple[int, list[str]]
_ENCODINGS = ["cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256"]
_ENCODINGS += ["utf-16", "utf-32", "cp932", "gb18030", "cp949", "big5"]
SAMPLE_ROWS, _BLOCK_CELLS, _LONGEST_CELL = 200, 1 << 17, 1 << 26
_TO_FILL_IN = re.compile(r"(?i)approved?|reject(ed)?|comments?|notes?|remarks?|feedback")
_FASTTEXT = re.compile(r"^__label__(\S+(?: __label__\S+)*) *")


def text_lines(path: Path, encoding: str | None) -> Iterator[str]:
    """`encoding` is that of any file that is not UTF-8, as the files that Surefoot writes are."""
    with path.open("rb") as raw:
        sample = b"".join(islice((line for line in raw if not line.isascii()), 1000))
    choices = ["utf-8", "utf-8-sig", *([encoding] if encoding else _ENCODINGS)]
    try:
        found = chardet.detect(sample, include_encodings=choices, no_match_encoding=choices[2])
        name = codecs.lookup(found["encoding"] or "utf-8").name
        if not (encoding or name.startswith("utf-8")):
            warn(f"{path} is not UTF-8, and is read as {name}. If that is wrong, give `encoding`.")
        with path.open(encoding=name, newline="") as stream:
            if "\0" in (first := stream.readline()):
                raise UnicodeError("it holds NUL bytes")
            if first.startswith("```"):  # as a language model hands a table over
                yield from chain(["\n"], takewhile(lambda line: line.strip() != "```", stream))
            else:
                yield from chain([first], stream)
    except (ValueError, LookupError) as error:
        fix = "Save it as UTF-8, or name its `encoding`."
        raise InputError(f"{path} is not text in {encoding or 'UTF-8'} ({error}). {fix}") from error


def blocks(path: Path, encoding: str | None) -> Iterator[Table]:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    lines: Iterator[Line] = enumerate(text_lines(path, encoding), 1)
    some = deque(islice(lines, 2 * SAMPLE_ROWS))
    if some[0][1].startswith("__label__"):  # fastText's, which becomes a line of TSV
        lines = ((at, _FASTTEXT.sub(r"\1\t", s.expandtabs(1))) for at, s in chain(some, lines))
        some = deque([(0, "label\ttext"), *islice(lines, SAMPLE_ROWS)])
    if declared := re.fullmatch(r'"?sep=(.)"?\s*', some[0][1]):
        some.popleft()
    separator, width = (declared[1], 0) if declared else _separator([line for _, line in some])
    is_raw = separator in "\t|" and not _needs_quoting([line for _, line in some], separator, width)
    rows = partial(_rows, path, more=lines, separator=separator, width=width, is_raw=is_raw)
    if len(sample := list(rows(some))) > 1:
        yield (header := Header(path, sample, separator)).first
        while some := deque(islice(lines, header.block_rows)):
            yield header.parsed(some) or header.table(list(rows(some)))


def _needs_quoting(sample: list[str], separator: str, width: int) -> bool:
    """Whether the lines make a table with their quotes, and none without."""
    with suppress(csv.Error):
        rows = islice(csv.reader(sample, delimiter=separator, strict=True), SAMPLE_ROWS)
        is_ragged = any(line.count(separator) + 1 != width for line in sample if line.strip())
        return is_ragged and all(len(cells) == width for cells in rows if cells)
    return False


def _rows(
    path: Path, some: deque[Line], more: Iterator[Line], separator: str, width: int, is_raw: bool
) -> Iterator[Row]:
    """For lines with quotes. pyarrow and pandas pass over a stray one, and lose rows to it.

    A file that `is_raw` may have been written without any quoting, as many TSV files are.
    """
    parser = partial(csv.reader, delimiter=separator, skipinitialspace=True, strict=True)
    taken: list[Line] = []

    def taking() -> Iterator[str]:
        while line := some.popleft() if some else next(more, None):
            taken.append(line)
            yield line[1]

    while some:
        taken.clear()
        try:
            cells = next(parser(taking()))
        except csv.Error:
            cells = None
        # Where a line has a cell for each column as it stands, its quotes may be only text.
        place, first = taken[0]
        full = [line.count(separator) + 1 == width for _, line in taken if line.strip()]
        is_odd = cells is None or len(taken) > 1 or len(cells) != width
        is_text = is_odd and all(full if cells else full[:1])
        if is_text and (is_raw or (not cells and len(taken) == 1)):
            if cells and len(cells) == width and len(full) == 2:
                warn(
                    f"{path}: lines {place} and {taken[-1][0]} are read as two rows, each with a "
                    "stray quote. If the quotes enclose one cell, save the file as CSV or xlsx."
                )
            some.extendleft(reversed(taken[1:]))
            cells = first.split(separator)
        elif cells is None:
            fix = 'Put the whole cell in quotes, and write each quote within it as "".'
            raise InputError(f"{path}, line {place}: the quotes do not pair up. {fix}")
        elif is_text and len(full) > 2 and width > 1:
            warn(f"{path}, line {place}: a quote makes one cell of {len(full)} whole rows.")
        if "".join(cells).strip():
            yield place, cells


def _separator(sample: list[str]) -> tuple[str, int]:
    """The one that splits the most rows alike, and into how many cells. One column has none."""
    best, best_fit = "\x1f", (0.0, 1)
    for separator, quote in [*((s, '"') for s in ",;\t|"), ("\t", None)]:
        parsed = csv.reader(sample, delimiter=separator, skipinitialspace=True, quotechar=quote)
        rows = [cells for cells in islice(parsed, SAMPLE_ROWS) if "".join(cells).strip()]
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


class Header:
    """Found among a file's first rows. A sheet has no `separator`, and no short rows."""

    def __init__(self, path: Path, sample: list[Row], separator: str | None) -> None:
        self.path, self.separator, self.unit = path, separator, "line" if separator else "row"
        start = _header_position([cells for _, cells in sample[:SAMPLE_ROWS]])
        (at, self.cells), body = sample[start], sample[start + 1 :]
        self.names = _names(path, f"{self.unit} {at}", self.cells)
        if start:
            warn(f"{path}: {self.unit} {at} is taken as the header, and all above it as a title.")
        self.mark = decimal_mark(islice((c for _, cs in body[:SAMPLE_ROWS] for c in cs), 5000))
        self.block_rows = max(16, _BLOCK_CELLS // len(self.cells))
        self.least = self._fewest_cells([len(cells) for _, cells in body])
        self.first = self.table(body)

    def _fewest_cells(self, widths: list[int]) -> int:
        """Rows may stop before columns that are left for a person to fill in, as MTurk's do."""
        usual = Counter(widths).most_common(1)[0][0]
        absent = [name for index, name in self.names.items() if index >= usual]
        return usual if absent and all(map(_TO_FILL_IN.fullmatch, absent)) else max(self.names) + 1

    def table(self, rows: list[Row]) -> Table:
        least = self.least
        for place, cells in rows if self.separator else ():
            if len(cells) < least or "".join(cells[len(self.cells) :]).strip():
                raise InputError(
                    f"{self.path}, line {place}: {counted(len(cells), 'cell')} under {least} "
                    "columns. Give a cell a column, with quotes around any that has the separator."
                )
            del cells[len(self.cells) :]
        columns = zip_longest(self.cells, *(cells for _, cells in rows), fillvalue="")
        return self._named(
            [*np.strings.strip(np.array([*columns], TEXT))[:, 1:]], [p for p, _ in rows]
        )

    def parsed(self, lines: deque[Line]) -> Table | None:
        """By pyarrow; None where quotes or rows of another length need a closer look."""
        from pyarrow import compute, csv

        text, names = "".join([line for _, line in lines]), [*map(str, range(len(self.cells)))]
        with suppress(ValueError):
            if '"' not in text:
                read = csv.ReadOptions(column_names=names, use_threads=False)
                parse = csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=False)
                convert = csv.ConvertOptions(column_types=dict.fromkeys(names, "string"))
                table = csv.read_csv(io.BytesIO(text.encode()), read, parse, convert)
                columns = [_cells(compute.utf8_trim_whitespace(c)) for c in table.columns]
                return self._named(columns, range(lines[0][0], lines[-1][0] + 1))
        return None

    def _named(self, grid: list[Array], places: Sequence[int]) -> Table:
        filled, names = np.array([cells != "" for cells in grid]), self.names
        kept = (i for i, cells in enumerate(filled) if i in names or (i and cells.any()))
        by_name = {names.get(i, f"column {i + 1}"): grid[i] for i in kept}
        table = Table(self.path, by_name, np.array(places), self.unit, self.mark, self.separator)
        if 0 not in names and filled[0].all():
            table = replace(table, about={SAVED_INDEX: grid[0]})
        # Files that were joined repeat their header.
        may_repeat = len(names) > 1 and not all(map(is_number, names.values()))
        repeats = np.full(len(places), may_repeat)
        for index, name in names.items():
            repeats[repeats] = grid[index][repeats] == name
        is_data = filled.any(axis=0) & ~repeats
        return table if is_data.all() else table.take(is_data)


def _cells(column: Any) -> Array:
    """Where values repeat, cells share one string. That is quicker to make, and to look up."""
    coded = column.combine_chunks().dictionary_encode()
    # Not by `to_numpy`, which imports pandas.
    if len(coded.dictionary) > len(column) / 2:
        return np.array(column.to_pylist(), TEXT)
    places: Any = np.from_dlpack(coded.indices)
    return np.asarray(np.array(coded.dictionary.to_pylist(), object)[places])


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
    return bool(re.search(r"[.,]\d", cell)) and is_number(cell)


def _names(path: Path, place: str, header: list[str]) -> dict[int, str]:
    """By position, without pandas' index."""
    check_shape(path, 0, len(header))
    names = {index: cell.strip() for index, cell in enumerate(header) if cell.strip()}
    if names.get(0) == "Unnamed: 0" and len(names) > 1:
        del names[0]
    name, count = Counter(names.values()).most_common(1)[0]
    if all(map(is_number, header)) and (count > 1 or any(map(_is_fraction, header))):
        raise InputError(f"{path}, {place} holds numbers. Add a header that names the columns.")
    if count > 1:
        raise InputError(f"{path}, {place}: {count} columns are called {name!r}. Mend the header.")
    return names

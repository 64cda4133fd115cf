"""The column that says when rows happened: for validating on later rows, and for `monitor`."""

import re

import numpy as np

from surefoot import dates
from surefoot.arrays import Array, Floats
from surefoot.data.corpus import Columns
from surefoot.data.raw import Raw
from surefoot.data.readers.groups import NONE, ranks_of, words_of
from surefoot.errors import InputError, suggest, warn
from surefoot.files.cells import number
from surefoot.files.table import Table

_LIKE_A_DATE = re.compile(
    r"(date|datetime|timestamp|datum)\b| (at|on)$"
    r"|\b(day|week|month|period|time|ts|dt|epoch|unix\w*|created|fecha)\b"
    r"|^(seen|visited|submitted|opened|ordered|posted|recorded|admitted|logged|when)$"
)
_BIRTH = r"birth|\b(dob|born|bday|geb\w*|naissance|nacimiento)\b"
_NO_CLOCK = re.compile(
    rf"{_BIRTH}|\b(expir\w*|exp|due|deadline|until|renewal|"
    r"founded|built|manufactur\w*|since|last|latest|previous|next|hired?)\b"
)
_AFTERWARDS = re.compile(r"\b(end\w*|updated?|modified|export\w*|load\w*|closed?|resolved)\b")
"""Such a date is the clock only if there is no other."""
_LEAST_KNOWN = 0.6
_COUNTS_PERIODS = re.compile(r"(day|week|month|period)( (no|nr|num|number|index|idx))?")
_CYCLES = {"day": 31, "week": 53, "month": 12, "period": 12}
_LONGEST_RECORD = 25 * 365
"""In days. Dates that span more are of births or the like, unless the table is in their order."""


def names_a_birth(name: str) -> bool:
    return bool(re.search(_BIRTH, words_of(name)))


def names_a_date(name: str) -> bool:
    return bool(_LIKE_A_DATE.search(words_of(name))) or names_a_birth(name)


def find_clock(table: Table, names: list[str], raw: Raw, columns: Columns) -> str | None:
    """Of several columns of dates the latest, since a row records what happened before it."""
    latest = {}
    for name in (name for name in names if not _NO_CLOCK.search(words_of(name))):
        counted = _COUNTS_PERIODS.fullmatch(words_of(name)) if name in raw.numbers else None
        if counted and len(np.unique(raw.numbers[name])) > _CYCLES[counted[1]]:
            latest[name] = -np.inf
        elif name in columns.dates or (
            name not in (*columns.categories, *columns.texts) and _holds_dates(table, name)
        ):
            days = raw.numbers[name] if name in columns.dates else times_in(table, name)
            known = days[np.isfinite(days)]
            if len(known) < _LEAST_KNOWN * len(days) or not np.ptp(known):
                continue
            is_in_order = (np.diff(known) >= 0).all() or (np.diff(known) <= 0).all()
            if is_in_order or np.ptp(np.quantile(known, [0.01, 0.99])) < _LONGEST_RECORD:
                latest[name] = float(np.median(known))
    if not latest and (year := table.find("year")) in names and table.find("month"):
        are_numbers = all(table.numbers_or_none(n) is not None for n in ("year", "month"))
        return year if are_numbers and np.ptp(times_in(table, "year")) < 25 else None
    return max(latest, key=lambda n: (not _AFTERWARDS.search(words_of(n)), latest[n]), default=None)


def times_in(table: Table, column: str) -> Floats:
    """Numbers that put the rows in their order of time, and NaN for a row without one."""
    cells = table.text(column)
    if dates.are_written_out(cells):
        distinct = set(cells.tolist())
        order, latest = dates.proven_day_first(distinct), dates.last_year(distinct)
        days = dates.days(cells, bool(order), latest)
        if order is None and (cell := dates.first_unclear(cells)):
            other = dates.days(cells, True, latest)
            if not np.array_equal(ranks_of(days), ranks_of(other), equal_nan=True):
                raise InputError(
                    f"In the column {column!r}, {cell!r} may begin with the day or the month, so "
                    "the rows' order in time is not known. Write the dates as 2026-01-31, or give "
                    "`time_column=none`."
                )
        return days
    if form := _number_form(cells):
        return dates.numbered_days(_numbers(cells), form)
    if (numbers := table.numbers_or_none(column)) is None:
        raise InputError(
            f"`time_column`: {column!r} holds neither dates nor numbers. Write them as 2026-01-31."
        )
    if column == table.find("year"):
        for part, a_year in (("month", 12), ("day", 372)):
            own = table.numbers_or_none(part) if table.find(part) else None
            numbers = numbers + (0 if own is None else own / a_year)
    return numbers


def find_date_column(table: Table | None, given: str | None, clock: str | None) -> str | None:
    """For `monitor`: the one given, or else the run's `clock`, or else the first with dates."""
    if given and given.lower() == NONE:
        return None
    if table is None:
        if given:
            raise InputError("`date_column` has no effect on an input that is no table. Drop it.")
        return None
    if given and not table.find(given):
        fix = suggest(given, table.columns)
        raise InputError(f"`date_column`: {table.name} has no column {given!r}. {fix}")
    if given and not _holds_dates(table, given, is_named=True):
        raise InputError(f"`date_column`: {given!r} holds no dates. Write them as 2026-01-31.")
    names = [name for name in (clock, *table.columns) if name and table.find(name)]
    found = (n for n in names if not _NO_CLOCK.search(words_of(n)) and _holds_dates(table, n))
    name = given or next(found, None)
    return name and table.find(name)


def _holds_dates(table: Table, name: str, is_named: bool = False) -> bool:
    """A salary looks like a serial number, so numbers count only if a name or the user says so."""
    is_named = is_named or bool(_LIKE_A_DATE.search(words_of(name)))
    if not is_named and table.numbers_or_none(name) is not None:
        return False
    cells = table.text(name)
    return dates.are_written_out(cells) or (is_named and bool(_number_form(cells)))


def read_days(cells: Array, column: str, known_order: bool | None) -> Floats | None:
    """In days since 1970, and NaN for no date. None where a date can be read in two ways."""
    if not dates.are_written_out(cells) and (form := _number_form(cells)):
        days = dates.numbered_days(_numbers(cells), form)
        first = int(np.isfinite(days).argmax())
        warn(
            f"The column {column!r} is read as {form}, so {cells[first]} is "
            f"{np.datetime64(int(days[first]), 'D')}."
        )
        return days
    distinct = set(cells.tolist())
    day_first = dates.proven_day_first(distinct) if known_order is None else known_order
    if day_first is None and (unclear := dates.first_unclear(cells)):
        warn(
            f"The figures are not followed over time, since {unclear!r} in the column "
            f"{column!r} may begin with the day or the month. Write the dates as 2026-01-31."
        )
        return None
    return dates.days(cells, bool(day_first), dates.last_year(distinct))


def _number_form(cells: Array) -> str | None:
    return dates.number_form(_numbers(cells[cells != ""][: dates.CELLS_TO_TELL]))


def _numbers(cells: Array) -> Floats:
    return np.array([number(cell, ".") or number(cell, ",") or 0 for cell in cells.tolist()])

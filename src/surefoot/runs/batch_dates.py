"""The column of dates by which `monitor` follows a batch over time."""

import re
from collections.abc import Callable

import numpy as np

from surefoot.arrays import Array, Floats
from surefoot.data.readers import dates
from surefoot.data.readers.in_memory import AnyTable, table_name
from surefoot.errors import InputError, suggest, warn
from surefoot.files.cells import number

_CELLS_TO_TELL = 100
_LIKE_A_DATE = re.compile(
    r"(?i)(?<![a-z])(date|datetime|day|week|month|time|timestamp|ts|created|datum|fecha)(?![a-z])"
    r"|[_ ](at|on)$"
)
_FIRST_DAY, _LAST_DAY = 7305, 47482
"""1990 and 2100, in days since 1970. Between them, no number is a date in two forms."""


def _from_digits(values: Floats) -> Floats:
    texts = [f"{v // 10_000:.0f}-{v // 100 % 100:02.0f}-{v % 100:02g}" for v in values.tolist()]
    return dates.days(np.array(texts, object), day_first=False)


_NUMBER_FORMS: dict[str, Callable[[Floats], Floats]] = {
    "a spreadsheet's serial numbers": lambda values: values - 25_569,
    "seconds since 1970": lambda values: values / 86_400,
    "milliseconds since 1970": lambda values: values / 86_400_000,
    "year, month and day": _from_digits,
}


def find_date_column(table: AnyTable | None, given: str | None) -> str | None:
    """A salary looks like a serial number, so numbers count only if a name or the user says so."""
    if table is None:
        if given:
            raise InputError("`date_column` has no effect on an input that is no table. Drop it.")
        return None
    if given and not table.find(given):
        fix = suggest(given, table.columns)
        raise InputError(f"`date_column`: {table_name(table)} has no column {given!r}. {fix}")
    names = [given] if given else table.columns
    for name in names:
        if _are_written_out(table.text(name)):
            return table.find(name)
    for name in names:
        words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
        if (given or _LIKE_A_DATE.search(words)) and _number_form(table.text(name)):
            return table.find(name)
    if given:
        raise InputError(f"`date_column`: {given!r} holds no dates. Write them as 2026-01-31.")
    return None


def read_days(cells: Array, column: str, known_order: bool | None) -> Floats | None:
    """In days since 1970, and NaN for no date. None where a date can be read in two ways."""
    if not _are_written_out(cells) and (form := _number_form(cells)):
        days = _numbered_days(cells, form)
        first = int(np.isfinite(days).argmax())
        warn(
            f"The column {column!r} is read as {form}, so {cells[first]} is "
            f"{np.datetime64(int(days[first]), 'D')}."
        )
        return days
    distinct = set(cells.tolist())
    day_first = dates.proven_day_first(distinct) if known_order is None else known_order
    if day_first is None and (unclear := sorted(filter(dates.needs_an_order, distinct))):
        warn(
            f"The figures are not followed over time, since {unclear[0]!r} in the column "
            f"{column!r} may begin with the day or the month. Write the dates as 2026-01-31."
        )
        return None
    return dates.days(cells, bool(day_first))


def _are_written_out(cells: Array) -> bool:
    cells = cells[cells != ""][:_CELLS_TO_TELL]
    return sum(map(dates.looks_like_date, cells)) > len(cells) / 2


def _number_form(cells: Array) -> str | None:
    cells = cells[cells != ""][:_CELLS_TO_TELL]
    for form in _NUMBER_FORMS if len(cells) else ():
        if np.isfinite(_numbered_days(cells, form)).mean() > 0.9:
            return form
    return None


def _numbered_days(cells: Array, form: str) -> Floats:
    values = np.array([number(cell, ".") or number(cell, ",") or 0 for cell in cells.tolist()])
    days = _NUMBER_FORMS[form](np.where(np.isfinite(values), values, 0))
    return np.where((days >= _FIRST_DAY) & (days < _LAST_DAY), days, np.nan)

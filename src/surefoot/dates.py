"""Dates and times, however they are written, as days since 1970."""

import re
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, timedelta

import numpy as np

from surefoot.arrays import Array, Floats

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
# 1.2.10 is a version, so points need a year of four digits or two digits throughout.
_YEAR_LAST = re.compile(
    r"(?!\d\.\d\d?\.\d\d\b|\d\d\.\d\.\d\d\b)(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)\b"
)
_DAYS = (
    r"[12]\d{3}(?:[-/.]\d\d?[-/.]\d\d?|[-/M][01]\d|[ -]?Q[1-4]|-?W[0-5]\d(?:-[1-7])?)",
    _YEAR_LAST.pattern,
    rf"\d\d?[ /-]?{_MONTH}[ ,/-]*\d{{2,4}}",
    rf"{_MONTH}(?:[ -](?:\d\d?,? )?\d{{4}}|-\d\d| \d\d?, \d\d)",
    r"(?:[01]?\d[-/]|Q[1-4][ /-])(?:19|20)\d\d",
)
_SHORT_YEAR = re.compile(
    rf"(?i)(?:\d\d?[-/.]\d\d?[-/.]|(?:\d\d?[ /-]?)?{_MONTH}[ ,/-]*(?:\d\d?,? )?)"
    r"(\d\d)(?![\d:]|,? \d{4})"
)
_MONTHS = (
    (r"(\d{4})[/Mm](\d\d)", r"\1-\2"),
    (r"(\d\d?)[-/](\d{4})", r"\2-\1"),
    (r"([Qq]\d).(\d{4})", r"\2\1"),
    (r"(\d{4}).([Qq]\d)", r"\1\2"),
)
"""Months and quarters, and how pandas takes them."""
_WEEK = re.compile(r"(?i)(\d{4})-?W(\d\d)(?:-(\d))?.*")
_AS_IN_A_LOG = re.compile(r"([ /-]\d{4}):(?=\d\d:)")
_USUAL_LAST_YEAR = 2068
SERIAL_OF_1970 = 25_569
_DATE = re.compile(
    rf"(?i)(?:[a-z]{{3,9}}, )?(?:{'|'.join(_DAYS)})(?:(?:,?[ T]|:)\d\d?:[\d:.+\-apmzutcg ]+)?"
    rf"|[a-z]{{3}} {_MONTH} +\d\d? [\d:]{{8}} (?:[+-]\d{{4}} |UTC |GMT )?\d{{4}}"
)
CELLS_TO_TELL = 100
_FIRST_DAY, _LAST_DAY = 7305, 47482
"""1990 and 2100, in days since 1970. Between them, no number is a date in two forms."""


def looks_like_date(cell: str) -> bool:
    return bool(_DATE.fullmatch(cell))


def proven_day_first(cells: Iterable[str]) -> bool | None:
    """Whether 01/02/2024 is in February, if a day above 12 or the use of points tells."""
    found = [match for cell in cells if (match := _YEAR_LAST.match(cell))]
    for field, is_day_first in ((1, True), (2, False)):
        if any(int(match[field]) > 12 for match in found):
            return is_day_first
    # The first of each month, over several years.
    firsts, seconds, years = ({match[field] for match in found} for field in (1, 2, 3))
    is_monthly = firsts <= {"1", "01"} and min(len(seconds), len(years)) > 1
    return True if is_monthly or (found and "." in found[0][0]) else None


def has_year_last(cell: str) -> bool:
    return bool(_YEAR_LAST.match(cell))


def are_written_out(cells: Array) -> bool:
    cells = cells[cells != ""][:CELLS_TO_TELL]
    return sum(map(looks_like_date, cells)) > len(cells) / 2


def first_unclear(cells: Iterable[str]) -> str | None:
    """A date that is another one with the day first than with the month first."""
    return next((c for c in cells if (own := _YEAR_LAST.match(c)) and own[1] != own[2]), None)


def without_time(cell: str) -> str:
    """The day where it happened, whatever the time zone."""
    return re.sub(r",?[ T]\d\d?:[^a-z]*(?:[ap]m)?[^a-z]*(?:z|utc|gmt)?$", "", cell, flags=re.I)


def last_year(cells: Iterable[str], are_past: bool = False) -> int | None:
    """The latest year that two digits stand for, if these dates have such years.

    The century turns in the longest stretch of years that no date falls in.

    >>> last_year(["07-Apr-48", "1/2/75", "1/2/04"]), last_year(["1/2/24"])
    (2026, 2068)
    """
    now, found = date.today().year, map(_SHORT_YEAR.match, cells)
    if not (years := sorted({now - (now - int(match[1])) % 100 for match in found if match})):
        return None
    gaps = np.diff(years, append=years[0] + 100).tolist()
    last, gap = years[-1], gaps[-1]
    for year, own in zip(years, gaps, strict=True):
        # Dates that run on into the future, as those of a loan do.
        if not are_past and own >= gap and year + 100 <= now + 35 and years[0] + 100 <= now + 5:
            last, gap = year + 100, own
    return min(last + gap // 2, max(last, _USUAL_LAST_YEAR))


def days(cells: Array, day_first: bool, latest: int | None = None) -> Floats:
    """NaN for a cell that is no date. A time without a zone is taken as UTC.

    `latest` is from `last_year`.
    """

    def plain(cell: str) -> str:
        if not looks_like_date(cell):
            return ""
        if week := _WEEK.fullmatch(cell):
            year_began = date.fromisocalendar(int(week[1]), 1, int(week[3] or 1))
            return str(year_began + timedelta(weeks=int(week[2]) - 1))
        cell = _AS_IN_A_LOG.sub(r"\1 ", cell)
        if (short := _SHORT_YEAR.match(cell)) and (latest or _YEAR_LAST.match(cell)):
            last = latest or _USUAL_LAST_YEAR
            year = last - (last - int(short[1])) % 100
            cell = f"{cell[: short.start(1)]}{year}{cell[short.end() :]}"
        if match := _YEAR_LAST.match(cell):
            month, day = (match[2], match[1]) if day_first else (match[1], match[2])
            return f"{match[3]}-{month}-{day}{cell[match.end() :]}"
        for written, usual in _MONTHS if len(cell) < 8 else ():
            cell = re.sub(f"^{written}$", usual, cell)
        return cell

    place = {cell: index for index, cell in enumerate(dict.fromkeys(cells.tolist()))}
    values = _parsed(np.array([*map(plain, place)], object))
    return values[np.fromiter(map(place.__getitem__, cells.tolist()), np.int64, len(cells))]


def _parsed(texts: Array) -> Floats:
    with suppress(ValueError):  # importing pandas takes as long as a whole audit
        if all(len(text) <= len("2024-03-31") for text in texts):
            return np.asarray(
                (texts.astype("M8[D]") - np.datetime64(0, "D")) / np.timedelta64(1, "D")
            )
    import pandas as pd

    values = np.full(len(texts), np.nan)
    for form in ("ISO8601", "mixed"):  # the second is slow, and gets only what the first left
        left = np.isnan(values) & (texts != "")
        with warnings.catch_warnings(action="ignore"):
            times = pd.to_datetime(texts[left], format=form, utc=True, errors="coerce")
        values[left] = (times - pd.Timestamp(0, unit="s", tz="UTC")) / pd.Timedelta(days=1)
    return values


def _from_digits(values: Floats) -> Floats:
    digits = values.clip(0, 1e8).astype(np.int64)
    year, month, day = digits // 10_000, digits // 100 % 100, digits % 100
    months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    found = months.astype("M8[D]") + (day - 1)
    is_date = (digits == values) & (month >= 1) & (month <= 12) & (found.astype("M8[M]") == months)
    return np.where(is_date, found.astype(np.int64), np.nan)


SERIALS = "a spreadsheet's serial numbers"
_NUMBER_FORMS: dict[str, Callable[[Floats], Floats]] = {
    SERIALS: lambda values: values - SERIAL_OF_1970,
    "seconds since 1970": lambda values: values / 86_400,
    "milliseconds since 1970": lambda values: values / 86_400_000,
    "microseconds since 1970": lambda values: values / 86_400e6,
    "nanoseconds since 1970": lambda values: values / 86_400e9,
    "year, month and day": _from_digits,
    "year and month": lambda values: _from_digits(100 * values + 1),
}


DIGIT_FORMS = ("year, month and day", "year and month")
"""Those that no amount is likely to have."""


def number_form(values: Floats, forms: Iterable[str] = _NUMBER_FORMS) -> str | None:
    """The way in which nearly all of these numbers are dates, if there is one."""
    fits = (f for f in forms if len(values) and np.isfinite(numbered_days(values, f)).mean() > 0.9)
    return next(fits, None)


def numbered_days(values: Floats, form: str) -> Floats:
    found = _NUMBER_FORMS[form](np.where(np.isfinite(values), values, 0))
    return np.where((found >= _FIRST_DAY) & (found < _LAST_DAY), found, np.nan)

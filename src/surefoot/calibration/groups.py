"""From a column to groups of rows: categories as they are, numbers in bands, dates in periods."""

import datetime
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from surefoot import dates
from surefoot.arrays import Array, Floats, Integers
from surefoot.calibration.classes import NO_NAME, distinct_names
from surefoot.calibration.inputs import one_a_row
from surefoot.errors import InputError, listing
from surefoot.names import in_order, label_key, one_spelling

MAX_GROUPS = 1_000
CATEGORIES, BANDS, PERIODS = "categories", "bands", "periods"
PERIOD_NAMES = ("day", "week", "month", "quarter", "year")

MOST_UNBANDED = 20
_BANDS = 5
_MOST_PERIODS = 12
_NUMBER = re.compile(r"[+-]?((0|[1-9]\d{0,14})(\.\d*)?|\.\d+)([eE][+-]?\d{1,2})?")
_ID_COLUMN = re.compile(r"(^|[\W_])(id|code|zip)$", re.IGNORECASE)


@dataclass(frozen=True)
class Grouping:
    column: str | None
    kind: str
    rows: dict[str, Integers]
    """Of each group, in order. Rows with no value form the group ""."""

    def numbers(self, count: int) -> Integers:
        """Each row's group, by its place."""
        numbers = np.zeros(count, np.int64)
        for number, members in enumerate(self.rows.values()):
            numbers[members] = number
        return numbers


def groupings(by: Any, rows: int, kept: slice | Array = slice(None)) -> list[Grouping]:
    """`by` is one column, or a mapping or data frame of them. A name may end in `:how`."""
    named: list[tuple[str | None, str, Any]]
    if isinstance(by, Mapping) or hasattr(by, "columns"):
        columns = by.items() if hasattr(by, "items") else by.to_dict().items()  # Polars'
        named = [(*column_and_cut(str(name)), values) for name, values in columns]
    else:
        named = [(None, "", by)]
    found = [_grouping(name, cut, one_a_row(v, rows, "groups")[kept]) for name, cut, v in named]
    if len({grouping.column for grouping in found}) < len(found):
        raise InputError("`by` names a column twice. Give each column once.")
    if (count := sum(len(grouping.rows) for grouping in found)) > MAX_GROUPS:
        raise _too_many(count)
    return found


def column_and_cut(name: str) -> tuple[str, str]:
    """
    >>> column_and_cut("age:40,65"), column_and_cut("seen:month"), column_and_cut("a:b")
    (('age', '40,65'), ('seen', 'month'), ('a:b', ''))
    """
    column, _, cut = name.rpartition(":")
    if column and cut == "auto":
        return column, ""
    is_cut = cut in ("each", "bands", *PERIOD_NAMES) or all(map(_NUMBER.fullmatch, cut.split(",")))
    return (column, cut) if column and is_cut else (name, "")


def _grouping(column: str | None, cut: str, values: Array) -> Grouping:
    names: list[str] = []
    if values.dtype.kind not in "iufM":
        names, inverse = distinct_names(values, allow_empty=True)
        if cut != "each" and (typed := _typed(column, names)) is not None:
            values = typed[inverse]
    is_quantity = not cut and values.dtype.kind in "iuf" and _is_a_quantity(column, values)
    if (is_quantity or cut in PERIOD_NAMES) and values.dtype.kind in "iuf":
        values = _with_short_dates(values)
    is_date, is_number = values.dtype.kind == "M", values.dtype.kind in "iuf"
    if cut not in ("", "each") and not (is_date if cut in PERIOD_NAMES else is_number):
        wanted = "dates such as 2024-03-31" if cut in PERIOD_NAMES else "numbers"
        raise InputError(
            f"`by={column}:{cut}` needs {wanted}, and the column holds others, among "
            f"{listing(map(repr, names or values[:3].tolist()), 3)}. Correct it, or drop ':{cut}'."
        )
    kind = CATEGORIES
    if is_date and cut != "each" and not np.isnat(values).all():
        kind, (names, codes) = PERIODS, _periods(values.astype("M8[D]"), cut)
    elif is_number and cut != "each" and (cut or is_quantity):
        kind, (names, codes) = BANDS, _bands(values.astype(np.float64), cut)
    else:
        if not names:
            names, inverse = distinct_names(
                values.astype(str) if is_date else values, allow_empty=True
            )
        if len(set(names)) > MAX_GROUPS:
            raise _too_many(len(set(names)))
        sizes = np.bincount(inverse, minlength=len(names)).tolist()
        spellings = one_spelling(dict(zip(names, sizes, strict=True)), label_key)
        names = [spellings[label_key(name)] for name in names]
        position = {name: index for index, name in enumerate(in_order(set(names)))}
        names, codes = [*position], np.array([position[name] for name in names])[inverse]
    rows = np.split(
        np.argsort(codes.astype(np.uint16 if len(names) < 1 << 16 else np.intp), kind="stable"),
        np.cumsum(np.bincount(codes))[:-1],
    )
    return Grouping(column, kind, {name: r for name, r in zip(names, rows, strict=False) if len(r)})


def _typed(column: str | None, names: list[str]) -> Array | None:
    """The names as numbers or as dates, if all are. 007 is a code, and no number."""
    known = [name for name in names if name not in NO_NAME]
    if all(map(_NUMBER.fullmatch, known)):
        return np.array([np.nan if name in NO_NAME else float(name) for name in names])
    if not all(map(dates.looks_like_date, known)):
        return None
    day_first = dates.proven_day_first(known)
    if day_first is None and (cell := dates.first_unclear(known)):
        raise InputError(
            f"In the column {column!r}, {cell!r} could have the day or the month first. Write the "
            f"dates as 2024-03-31, or give `by={column}:each`."
        )
    days = dates.days(np.array([*map(dates.without_time, names)], object), bool(day_first))
    return np.floor(days).astype("M8[D]") if np.isfinite(days).sum() == len(known) else None


def _with_short_dates(values: Array) -> Array:
    """As dates, if all are such as 20240331 or 202403."""
    known = np.isfinite(values)
    if form := dates.number_form(values[known][: dates.CELLS_TO_TELL], dates.DIGIT_FORMS):
        days = dates.numbered_days(values, form)
        return days.astype("M8[D]") if np.isfinite(days[known]).all() else values
    return values


def _is_a_quantity(column: str | None, values: Array) -> bool:
    """Not a few values, nor codes: whole numbers under a name such as site_id, or 1, 2, 3, …"""
    found = np.unique(values[np.isfinite(values)])
    if len(found) <= MOST_UNBANDED:
        return False
    if len(found) > MAX_GROUPS or (found % 1).any():
        return True
    is_numbering = found[0] in (0, 1) and found[-1] - found[0] == len(found) - 1
    return not (is_numbering or _ID_COLUMN.search(column or ""))


def _bands(values: Floats, cut: str) -> tuple[list[str], Integers]:
    """At the given cuts, or else near the fifths. A band holds its lower end."""
    known = values[np.isfinite(values)]
    if cut not in ("", "bands"):
        cuts = sorted({*map(float, cut.split(","))})
    elif len(known):
        exact = np.unique(np.quantile(known, np.arange(1, _BANDS) / _BANDS, method="higher"))
        if exact[0] == known.min() < known.max():  # as where most values are 0
            exact = np.unique([*exact[1:], known[known > exact[0]].min()])
        spacing = np.diff(np.unique([known.min(), *exact, known.max()])).min(initial=np.ptp(known))
        step = 10.0 ** np.floor(np.log10(spacing / 4 if spacing else 1))
        cuts = sorted({float(f"{round(x / step) * step:.12g}") for x in exact.tolist()})
    else:
        cuts = [0.0]
    separator = "," if max(map(abs, cuts)) >= 10_000 else ""  # a year has none
    ends = [f"{end:{separator}.12g}" for end in cuts]
    between = [f"{low} to <{high}" for low, high in pairwise(ends)]
    names = [f"<{ends[0]}", *between, f"≥{ends[-1]}", ""]
    return names, np.where(np.isnan(values), len(cuts) + 1, np.searchsorted(cuts, values, "right"))


def _periods(days: Array, period: str) -> tuple[list[str], Integers]:
    """Unless it is given, the period is the shortest that makes a dozen at most."""
    different = np.unique(days)
    inverse = np.searchsorted(different, days)
    for length in (period,) if period else PERIOD_NAMES:
        names = [_period_name(day, length) for day in different]
        if len({*names} - {""}) <= _MOST_PERIODS:
            break
    position = {name: index for index, name in enumerate(dict.fromkeys(names))}
    return [*position], np.array([position[name] for name in names])[inverse]


def _period_name(day: np.datetime64, period: str) -> str:
    if np.isnat(day):
        return ""
    date = str(day)
    if period == "week":
        return "{}-W{:02}".format(*datetime.date.fromisoformat(date).isocalendar())
    if period == "quarter":
        return f"{date[:4]}-Q{(int(date[5:7]) + 2) // 3}"
    return date[: {"day": 10, "month": 7, "year": 4}[period]]


def _too_many(count: int) -> InputError:
    return InputError(
        f"`by` makes {count:,} groups, over the limit of {MAX_GROUPS:,}. Give a column with fewer "
        "different values."
    )

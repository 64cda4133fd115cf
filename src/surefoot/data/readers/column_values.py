"""A column's cells, read as the training data's were.

A column's entry in `Columns.forms` may have:

- `mark`: a comma, if that was its decimal mark;
- `has_points`: beside that comma, points parted thousands;
- `is_percent`: its numbers had that sign;
- `unit`: the sign beside its numbers;
- `has_words`: words stood among its numbers or dates, and count as missing;
- `is_serial`: its numbers are a spreadsheet's dates;
- `day_first`: for dates, True, False, or None if none had the year last;
- `last_year`: the latest year that two digits stand for;
- `widths`: for categories that look like numbers, their digits before and after the point;
- `zeros_matter`: only zeros tell two of them apart, as in 3.1 and 3.10.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from surefoot import dates
from surefoot.arrays import Array, Floats
from surefoot.data.corpus import Columns
from surefoot.errors import InputError
from surefoot.files.cells import MISSING, decimal_mark, is_number
from surefoot.files.delimited import SAMPLE_ROWS
from surefoot.files.table import Table
from surefoot.names import padded
from surefoot.privacy import masked

CURRENCIES = ("$", "€", "£", "¥", "₹")
AMOUNT = re.compile(r"-?([$€£¥₹]|[A-Z]{3} ) ?-?\d[\d., ]*|-?\d[\d., ]*([^\d\s.,+-]{1,4})")
BOUND = re.compile(r"[<>≤≥]=? ?(-?\d[\d.,]*)|(\d[\d.,]*)\+")
DEBIT = re.compile(r"\((\d[\d.,]*)\)|(\d[\d.,]*[.,]\d+)-")
SERIAL = re.compile(r"\d{5}([.,]\d+)?")
_AS_NUMBER = {"false": "0", "true": "1"}


def number_columns(table: Table, columns: Columns) -> dict[str, Floats]:
    marks = _decimal_marks(table, columns)
    return {
        name: _days(table, name, columns)
        if name in columns.dates
        else _numbers(replace(table, decimal_mark=marks[name]), name, columns)
        for name in columns.numbers
    }


def category_cells(table: Table, name: str, columns: Columns) -> Array:
    cells, form = table.text(name), _form(columns, name)
    if form.get("zeros_matter") and table.cells(name).dtype != object:
        raise InputError(
            f"The column {name!r} of {table.name} holds numbers, and in training zeros told its "
            "categories apart, as in 3.1 and 3.10. Give it as text: in pandas, read it with "
            "dtype=str."
        )
    if not (widths := form.get("widths")):
        return cells
    spelled = {cell: padded(cell, *widths) for cell in set(cells)}
    return np.array([spelled[cell] for cell in cells], object)


def plain_number(cell: str, units: Collection[str]) -> str:
    """The number in an amount, a bound such as <0.5, or an account's (1.50) or 1.50-."""
    if units and (match := AMOUNT.fullmatch(cell.strip("()"))):
        unit = (match[1] or match[2]).strip()
        cell = re.sub(rf" ?{re.escape(unit)} ?", "", cell) if unit in units else cell
    if match := BOUND.fullmatch(cell) or DEBIT.fullmatch(cell):
        return "-" * (match.re is DEBIT) + (match[1] or match[2])
    return cell


def _form(columns: Columns, name: str) -> Mapping[str, Any]:
    return (columns.forms or {}).get(name, {})


def _decimal_marks(table: Table, columns: Columns) -> dict[str, str | None]:
    """Those of training, unless the numbers that shared a mark there are none with it here."""
    if columns.forms is None:
        return dict.fromkeys(columns.numbers, table.decimal_mark)
    stored = {name: _form(columns, name).get("mark", ".") for name in columns.numbers}
    top, marks = table.take(slice(SAMPLE_ROWS)), dict[str, str | None]()
    for mark in ".,":
        names = [n for n, own in stored.items() if own == mark and n not in columns.dates]
        cells = {plain_number(c, _units(columns, n)) for n in names[:50] for c in top.text(n)}
        proven = decimal_mark(cells)
        # A program wrote these numbers, and programs write points.
        is_rewritten = table.separator in (None, ",") and not any("," in cell for cell in cells)
        for name in names:
            is_point = is_rewritten and not _form(columns, name).get("has_points")
            marks[name] = proven or ("." if is_point else mark)
    return marks


def _units(columns: Columns, name: str) -> Collection[str]:
    unit = _form(columns, name).get("unit")
    return [unit] if unit else (*columns.units, *CURRENCIES)


def _is_stray(word: str, name: str, columns: Columns) -> bool:
    if _form(columns, name).get("has_words") and not re.search(r"\d", word):
        return True
    return word in columns.stray_words or masked(word) in columns.stray_words


def _numbers(table: Table, name: str, columns: Columns) -> Floats:
    if (values := table.numbers_or_none(name)) is None:
        cells, units = table.text(name), _units(columns, name)
        if _form(columns, name).get("is_serial") and dates.are_written_out(cells):
            return _days(table, name, columns) + dates.SERIAL_OF_1970
        plain = {c: _AS_NUMBER.get(c.lower()) or plain_number(c, units) for c in set(cells)}
        plain |= {
            c: "" for c, n in plain.items() if not is_number(n) and _is_stray(c, name, columns)
        }
        try:
            values = table.with_text(name, [plain[cell] for cell in cells]).numbers(name)
        except InputError as error:
            unit = _form(columns, name).get("unit")
            raise (
                InputError(f"{error} In training its unit was {unit}.") if unit else error
            ) from None
    if columns.forms is None:
        return values
    was_percent = bool(_form(columns, name).get("is_percent"))
    # A spreadsheet saves 5.4% as 0.054.
    if was_percent != has_percent(table, name) and not (was_percent and np.all(~(abs(values) > 1))):
        raise InputError(
            f"The column {name!r} had {'the' if was_percent else 'no'} sign % in training, and in "
            f"{table.name} it {'lacks' if was_percent else 'has'} it. Write it as in training."
        )
    return np.where(np.isinf(values), np.nan, values)


def has_percent(table: Table, name: str) -> bool:
    cells = table.by_name[table.find(name) or name]
    return cells.dtype.kind in "TO" and "%" in "".join(cells.tolist())


def _days(table: Table, name: str, columns: Columns) -> Floats:
    cells, form = table.text(name), _form(columns, name)
    if (day_first := form.get("day_first")) is None:
        day_first = dates.proven_day_first(set(cells))
    if day_first is None and columns.forms is not None and (cell := dates.first_unclear(cells)):
        raise InputError(
            f"{table.where(int((cells == cell).argmax()))}: {cell!r} in column {name!r} may begin "
            "with the day or the month, and the training data does not tell. Write it as "
            "2024-01-31."
        )
    day_first = name in columns.day_first if day_first is None else day_first
    values = dates.days(cells, day_first, form.get("last_year"))
    for row in np.flatnonzero(np.isnan(values)).tolist():
        if SERIAL.fullmatch(cell := cells[row]):
            values[row] = float(cell.replace(",", ".")) - dates.SERIAL_OF_1970
        elif cell.lower() not in MISSING and not _is_stray(cell, name, columns):
            order = f" with the {'day' if day_first else 'month'} first, as in the training data"
            raise InputError(
                f"{table.where(row)}: {cell!r} in column {name!r} is not a date"
                f"{order * dates.has_year_last(cell)}. Write it as 2024-01-31."
            )
    return values

"""What each column of the training table is to the model, and how it is written."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from surefoot import dates
from surefoot.arrays import Array, Floats
from surefoot.data.corpus import Columns
from surefoot.data.readers.column_values import (
    AMOUNT,
    BOUND,
    CURRENCIES,
    DEBIT,
    SERIAL,
    has_percent,
    plain_number,
)
from surefoot.data.readers.groups import words_of
from surefoot.data.readers.times import names_a_birth, names_a_date
from surefoot.errors import listing
from surefoot.files.cells import MISSING, is_number
from surefoot.files.table import Table
from surefoot.names import code_widths, name_of, padded
from surefoot.privacy import masked

_IDENTIFIER_NAME = re.compile(r"(?i:(^|[\W_])(id|index|key|uuid)$|^unnamed|^$)|[a-z]I[Dd]$")
_CODE_NAME = re.compile(
    r"(.+ )?(code|cd|(zip|post|postal|area|bar)code|zip ?\d?|plz|sku|fips|naics|mcc|icd ?\d*)|.+ id"
)
_MEASURE_NAME = re.compile(r"\b(lines?|count|num|avg|mean|sum|max|min|total|ratio|of|per|by|to)\b")
_ENOUGH_ROWS = 20
_MOST_ODD_CELLS = 5


@dataclass
class _Column:
    role: str
    form: dict[str, Any] = field(default_factory=dict)
    """See `column_values`."""
    strays: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def names_a_code(name: str) -> bool:
    """
    >>> [names_a_code(name) for name in ("zip_code", "StoreID", "lines_of_code", "date_id")]
    [True, True, False, False]
    """
    words = words_of(name)
    return bool(
        _CODE_NAME.fullmatch(words) and not (_MEASURE_NAME.search(words) or names_a_date(name))
    )


def tell_columns(
    table: Table, label: str | None, names: list[str], categories: Collection[str | None]
) -> tuple[Columns, list[str]]:
    """The roles of the columns `names`, and notes on those that may surprise."""
    told = {n: _Column("category") if n in categories else _tell(table, n) for n in names}
    roles = {name: column.role for name, column in told.items()}
    if set(roles.values()) - {"timestamp", "identifier", "empty"} == {"text"}:
        # A time for each text is a record of its arrival, and a model of text takes nothing else.
        roles = {name: role.replace("timestamp", "identifier") for name, role in roles.items()}
    if not (
        {"number", "date", "timestamp", "text"} & {*roles.values()} or {*names} & {*categories}
    ):
        _take_lone_column_as_text(table, roles)

    def having(*wanted: str) -> tuple[str, ...]:
        return tuple(name for name, role in roles.items() if role in wanted)

    notes = [note for column in told.values() for note in column.notes]
    notes += [
        f"The column {name!r} looks like an identifier: each row has its own value. The model "
        "does not see it."
        for name in having("identifier")
    ]
    for name in having("category"):
        told[name].form = _form_of_codes({*table.text(name)})
    numbers, dated = having("number", "date", "timestamp"), having("date", "timestamp")
    columns = Columns(
        label,
        numbers,
        having("category"),
        having("text"),
        dates=dated,
        day_first=tuple(name for name in dated if told[name].form["day_first"]),
        stray_words=(*{masked(w): 0 for n in numbers for w in told[n].strays if _has_digit(w)},),
        forms={n: told[n].form for n in (*numbers, *having("category")) if told[n].form},
    )
    return columns, notes


def _form_of_codes(levels: set[str]) -> dict[str, Any]:
    if widths := code_widths(levels):
        return {"widths": [*widths]}
    # 3 and 3.0 are one value that was written in two ways.
    plain = {padded(name_of(level), 1, 0) for level in levels}
    return {"zeros_matter": True} if len(plain) < len({*map(name_of, levels)}) else {}


def _tell(table: Table, name: str) -> _Column:
    numbers = table.numbers_or_none(name)
    if numbers is not None and not np.isnan(numbers).all():
        return _of_numbers(table, name, numbers)
    cells = table.text(name)
    counts = Counter[str](cells)
    if counts.keys() <= {"", "[]", "{}"}:
        return _Column("empty")
    if numbers is not None:
        return _Column("category" if "-" in counts else "number")
    column = _Column(_role_of_text(cells))
    filled = [cell for cell in counts if cell.lower() not in MISSING]
    sample = filled[:200]
    if names_a_code(name) or _is_padded(table, name, len(counts)):
        return column
    if (
        sum(map(dates.looks_like_date, sample))
        > len([c for c in sample if not SERIAL.fullmatch(c)]) / 2
    ):
        _try_dates(column, name, filled)
    elif sum(_has_digit(cell[:12]) for cell in sample) > len(sample) / 2:
        _try_numbers(column, table, name, counts, filled)
    if strays := column.strays:
        column.form["has_words"] = True
        column.notes.append(
            f"{table.where(int((cells == strays[0]).argmax()))}: {strays[0]!r} is no "
            f"{'number' if column.role == 'number' else 'date'}. In the column {name!r}, such "
            f"cells count as missing ({listing(strays)})."
        )
    return column


def _of_numbers(table: Table, name: str, numbers: Floats) -> _Column:
    known = numbers[np.isfinite(numbers)]
    is_whole, distinct = (known == np.round(known)).all(), len(np.unique(known))
    if is_whole and distinct == len(numbers) >= _ENOUGH_ROWS:
        counts_rows = np.ptp(numbers) == len(numbers) - 1
        if counts_rows or _IDENTIFIER_NAME.search(name):
            return _Column("identifier")
    if names_a_code(name) or _is_padded(table, name, distinct):
        return _Column(_role_of_text(table.text(name)))
    column = _Column("number", _spelling(table, name))
    if names_a_date(name) and len(known) and 10_000 <= np.median(known) < 80_000:
        column.form["is_serial"] = True
    return column


def _is_padded(table: Table, name: str, distinct: int) -> bool:
    """As codes are. Zeros in front also pad amounts, which seldom repeat, and hours."""
    if distinct > len(table) / 2 or names_a_date(name):
        return False
    cells = table.cells(name)
    return cells.dtype == object and any(re.fullmatch(r"0\d\d+(\.\d+)?", c) for c in set(cells))


def _spelling(table: Table, name: str) -> dict[str, Any]:
    form: dict[str, Any] = {"is_percent": has_percent(table, name)}
    if table.mark_in(name) == ",":
        form |= {"mark": ",", "has_points": any("." in cell for cell in table.text(name))}
    return {key: value for key, value in form.items() if value}


def _has_digit(cell: str) -> bool:
    return bool(re.search(r"\d", cell))


def _try_dates(column: _Column, name: str, filled: list[str]) -> None:
    day_first, last = dates.proven_day_first(filled), dates.last_year(filled, names_a_birth(name))
    values = dates.days(np.array(filled, object), bool(day_first), last)
    unread = (filled[index] for index in np.flatnonzero(np.isnan(values)))
    strays = [cell for cell in unread if not SERIAL.fullmatch(cell)]
    if len(strays) > len(filled) / 10 or sum(map(_has_digit, strays)) > _MOST_ODD_CELLS:
        return
    column.role, column.strays = "timestamp" if column.role == "identifier" else "date", strays
    column.form["day_first"] = bool(day_first) if any(map(dates.has_year_last, filled)) else None
    column.form |= {"last_year": last} if last else {}
    if day_first is None and (cell := dates.first_unclear(filled)):
        column.notes.append(
            f"The column {name!r} has dates such as {cell!r}, which are read with the month "
            "first. If the day is first, write them as 2024-01-31."
        )


def _try_numbers(
    column: _Column, table: Table, name: str, counts: Counter[str], filled: list[str]
) -> None:
    """Many different numbers, which may share a unit, with words in a minority of the rows."""
    units = Counter((m[1] or m[2]).strip() for cell in filled if (m := AMOUNT.fullmatch(cell)))
    unit = [u for u, n in units.most_common(1) if n > len(filled) / 2 or u in CURRENCIES]
    plain = {cell: plain_number(cell, unit) for cell in filled}
    strays = [cell for cell in filled if not is_number(plain[cell])]
    # A few bounds end a scale. Many, as in 4, 4+, 5, 5+, are grades; and V10, V11, … are codes.
    odd = sum(map(_has_digit, strays)), sum(bool(BOUND.fullmatch(cell)) for cell in filled)
    is_few = max(odd) <= _MOST_ODD_CELLS and sum(map(counts.__getitem__, strays)) < len(table) / 2
    if is_few and len(filled) - len(strays) >= 10 and (unit or any(map(is_number, filled))):
        plain |= dict.fromkeys(strays, "")
        bare = table.with_text(name, [plain.get(cell, "") for cell in table.text(name)])
        if bare.numbers_or_none(name) is not None:
            column.role, column.strays, column.form = "number", strays, _spelling(bare, name)
            for sign in unit:
                column.form["unit"] = sign
                column.notes.append(f"The column {name!r} is read as amounts, without {sign!r}.")
            if cell := next((c for c in filled if BOUND.fullmatch(c) or DEBIT.fullmatch(c)), None):
                column.notes.append(f"In the column {name!r}, {cell!r} is read as {plain[cell]}.")
            return
    if len(filled) >= _ENOUGH_ROWS and units.total() >= 0.9 * len(filled):
        column.notes.append(
            f"The column {name!r} has cells such as {filled[0]!r}, which are not read as numbers. "
            "If they are amounts, write them in one unit."
        )
    elif strays and sum(map(counts.__getitem__, strays)) <= len(table) / 10:
        column.role = "category"
        column.notes.append(
            f"{table.where(int((table.text(name) == strays[0]).argmax()))}: {strays[0]!r} is no "
            f"number, so the whole column {name!r} is taken as categories. If it is one of "
            "numbers, correct or empty that cell."
        )


def _take_lone_column_as_text(table: Table, roles: dict[str, str]) -> None:
    """Single words, such as names or addresses, are still text where there is nothing else."""
    categories = [name for name, role in roles.items() if role == "category"]
    candidates = categories or [name for name, role in roles.items() if role == "identifier"]
    words = [name for name in candidates if table.numbers_or_none(name) is None]
    if len(words) == len(categories or words) == 1:
        roles[words[0]] = "text"


def _role_of_text(cells: Array) -> str:
    filled = [cell for cell in cells if cell]
    distinct, some = len(set(filled)), filled[:: 1 + len(filled) // 2000]
    # Chinese, Japanese and Thai put no spaces between words.
    words = np.mean([len(c.split()) + sum(letter >= "\u0e00" for letter in c) / 2 for c in some])
    is_varied = distinct > 200 or distinct > max(10, len(filled) / 2)
    if (words >= 2.5 and is_varied) or (words >= 5 and distinct > 10):
        return "text"
    if distinct >= max(_ENOUGH_ROWS, 0.98 * len(cells)):
        return "identifier"
    return "category"

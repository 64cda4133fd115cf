"""What each column of a table is to the model, and its cells as that."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from itertools import islice
from typing import Any

import numpy as np

from surefoot import dates
from surefoot.arrays import Array, Floats
from surefoot.data.corpus import Columns
from surefoot.errors import InputError, listing
from surefoot.files.cells import MISSING, is_number
from surefoot.files.table import Table
from surefoot.privacy import masked

_IDENTIFIER_NAME = re.compile(r"(?i:(^|[\W_])(id|index|key|uuid)$|^unnamed|^$)|[a-z]I[Dd]$")
_AMOUNT = re.compile(r"-?([$€£¥₹]|[A-Z]{3} ) ?-?\d[\d., ]*|-?\d[\d., ]*([^\d\s.,+-]{1,4})")
_BOUND = re.compile(r"[<>≤≥]=? ?(-?\d[\d.,]*)|(\d[\d.,]*)\+")
_DEBIT = re.compile(r"\((\d[\d.,]*)\)|(\d[\d.,]*[.,]\d+)-")
_ENOUGH_ROWS = 20
_MOST_STRAY_WORDS = 5


def tell_columns(table: Table, label: str | None, names: list[str]) -> tuple[Columns, list[str]]:
    """The roles of the columns `names`, and notes on those that may surprise."""
    found, notes = defaultdict[str, list[str]](list), list[str]()
    roles = {name: _role(table, name, found, notes) for name in names}
    if set(roles.values()) - {"timestamp", "identifier", "empty"} == {"text"}:
        # A time for each text is a record of its arrival, and a model of text takes nothing else.
        roles = {name: role.replace("timestamp", "identifier") for name, role in roles.items()}
    if not {"number", "timestamp", "text"} & set(roles.values()):
        _take_lone_column_as_text(table, roles)

    def having(*wanted: str) -> tuple[str, ...]:
        return tuple(name for name, role in roles.items() if role in wanted)

    notes += [
        f"The column {name!r} looks like an identifier: each row has its own value. The model "
        "does not see it."
        for name in having("identifier")
    ]
    numbers = having("number", "timestamp")
    for key in ("dates", "day_first"):
        found[key] = [name for name in found[key] if name in numbers]
    how: dict[str, Any] = {key: tuple(dict.fromkeys(values)) for key, values in found.items()}
    return Columns(label, numbers, having("category"), having("text"), None, **how), notes


def column_numbers(table: Table, name: str, columns: Columns) -> Floats:
    """A column of `columns.numbers`, read as it was in the training data."""
    if name in columns.dates:
        cells = table.text(name)
        proven = dates.proven_day_first(set(cells))
        values = dates.days(cells, name in columns.day_first if proven is None else proven)
        for row in np.flatnonzero(np.isnan(values)).tolist():
            if cells[row].lower() not in MISSING and not _is_stray(cells[row], columns):
                raise InputError(
                    f"{table.where(row)}: {cells[row]!r} in column {name!r} is not a date. Write "
                    "it as 2024-01-31."
                )
        return values
    if (plain := table.numbers_or_none(name)) is not None:
        return plain
    written = table.text(name).tolist()
    words = {c for c in set(written) if not is_number(_bare(c, (), columns.units))}
    strays = {word for word in words if _is_stray(word, columns)}
    bare = [_bare(cell, strays, columns.units) for cell in written]
    return (table if bare == written else table.with_text(name, bare)).numbers(name)


def _is_stray(word: str, columns: Columns) -> bool:
    return word in columns.stray_words or masked(word) in columns.stray_words


def _role(table: Table, name: str, found: dict[str, list[str]], notes: list[str]) -> str:
    """`found` gathers how to read the numbers, under the names of `Columns`' fields."""
    numbers = table.numbers_or_none(name)
    if numbers is not None and not np.isnan(numbers).all():
        return _role_of_numbers(name, numbers)
    cells = table.text(name)
    counts = Counter[str](cells)
    if counts.keys() <= {"", "[]"}:
        return "empty"
    if numbers is not None:
        return "category" if "-" in counts else "number"
    role = _role_of_text(cells)
    filled = [cell for cell in counts if cell.lower() not in MISSING]
    sample = filled[:200]
    strays: list[str] | None = None
    if sum(map(dates.looks_like_date, sample)) > len(sample) / 2:
        strays = _as_dates(table, name, filled, found, notes)
        role = role if strays is None else "timestamp" if role == "identifier" else "number"
    elif sum(bool(re.search(r"\d", cell[:12])) for cell in sample) > len(sample) / 2:
        strays = _as_numbers(table, name, counts, filled, found, notes)
        role = role if strays is None else "number"
        if strays is None and (row := _stray_among_numbers(cells)) is not None:
            role = "category"
            notes.append(
                f"{table.where(row)}: {cells[row]!r} is no number, so the whole column {name!r} "
                "is taken as categories. If it is one of numbers, correct or empty that cell."
            )
    if strays:
        found["stray_words"] += map(masked, strays)
        kind = "date" if name in found["dates"] else "number"
        notes.append(
            f"{table.where(int((cells == strays[0]).argmax()))}: {strays[0]!r} is no {kind}. In "
            f"the column {name!r}, such cells count as missing ({listing(strays)})."
        )
    return role


def _as_dates(
    table: Table, name: str, filled: list[str], found: dict[str, list[str]], notes: list[str]
) -> list[str] | None:
    """The few cells that are no dates; None if the column is not one of dates."""
    day_first = dates.proven_day_first(filled)
    values = dates.days(np.array(filled, object), bool(day_first))
    strays = [filled[index] for index in np.flatnonzero(np.isnan(values))]
    if len(strays) > min(_MOST_STRAY_WORDS, len(filled) / 10):
        return None
    found["dates"].append(name)
    found["day_first"] += [name] * bool(day_first)
    if day_first is None and (cell := dates.first_unclear(filled)):
        notes.append(
            f"The column {name!r} has dates such as {cell!r}, which are read with the month "
            "first. If the day is first, write them as 2024-01-31."
        )
    return strays


def _as_numbers(
    table: Table,
    name: str,
    counts: Counter[str],
    filled: list[str],
    found: dict[str, list[str]],
    notes: list[str],
) -> list[str] | None:
    """The few words among many different numbers, which may share a unit; else None."""
    units = Counter((m[1] or m[2]).strip() for cell in filled if (m := _AMOUNT.fullmatch(cell)))
    unit = [unit for unit, count in units.most_common(1) if count > len(filled) / 2]
    words = (cell for cell in filled if not is_number(_bare(cell, (), unit)))
    strays = list(islice(words, _MOST_STRAY_WORDS + 1))
    is_few = (
        len(strays) <= _MOST_STRAY_WORDS and sum(map(counts.__getitem__, strays)) < len(table) / 2
    )
    is_enough = len(filled) - len(strays) >= (_ENOUGH_ROWS if unit else 10)
    # A few bounds end a scale. Many, as in 4, 4+, 5, 5+, are grades.
    is_few = is_few and sum(bool(_BOUND.fullmatch(c)) for c in filled) <= _MOST_STRAY_WORDS
    if is_few and is_enough and (unit or any(map(is_number, filled))):
        cells = [_bare(cell, strays, unit) for cell in table.text(name)]
        if table.with_text(name, cells).numbers_or_none(name) is not None:
            found["units"] += unit
            notes += [f"The column {name!r} is read as amounts, without {u!r}." for u in unit]
            marked = (c for c in filled if _BOUND.fullmatch(c) or _DEBIT.fullmatch(c))
            if cell := next(marked, None):
                notes.append(f"In the column {name!r}, {cell!r} is read as {_bare(cell, (), ())}.")
            return strays
    if len(filled) >= _ENOUGH_ROWS and units.total() >= 0.9 * len(filled):
        notes.append(
            f"The column {name!r} has cells such as {filled[0]!r}, which are not read as numbers. "
            "If they are amounts, write them in one unit."
        )
    return None


def _bare(cell: str, words: Collection[str], units: Collection[str]) -> str:
    """The plain number in an amount, a bound such as <0.5, or an account's (1.50) or 1.50-."""
    if cell in words:
        return ""
    if units and (match := _AMOUNT.fullmatch(cell.strip("()"))):
        unit = (match[1] or match[2]).strip()
        cell = re.sub(rf" ?{re.escape(unit)} ?", "", cell) if unit in units else cell
    if match := _BOUND.fullmatch(cell) or _DEBIT.fullmatch(cell):
        return "-" * (match.re is _DEBIT) + (match[1] or match[2])
    return cell


def _take_lone_column_as_text(table: Table, roles: dict[str, str]) -> None:
    """Single words, such as names or addresses, are still text where there is nothing else."""
    categories = [name for name, role in roles.items() if role == "category"]
    candidates = categories or [name for name, role in roles.items() if role == "identifier"]
    words = [name for name in candidates if table.numbers_or_none(name) is None]
    if len(words) == len(categories or words) == 1:
        roles[words[0]] = "text"


def _role_of_numbers(name: str, numbers: Floats) -> str:
    is_unique = (numbers == np.round(numbers)).all() and len(np.unique(numbers)) == len(numbers)
    if is_unique and len(numbers) >= _ENOUGH_ROWS:
        counts_rows = np.ptp(numbers) == len(numbers) - 1
        return "identifier" if counts_rows or _IDENTIFIER_NAME.search(name) else "number"
    return "number"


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


def _stray_among_numbers(cells: Array) -> int | None:
    """The first row that is no number, where nearly all are."""
    is_plain = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?").fullmatch
    strays = [
        r for r, cell in enumerate(cells) if cell.lower() not in MISSING and not is_plain(cell)
    ]
    return strays[0] if 0 < len(strays) <= np.count_nonzero(cells) / 10 else None

"""Telling what each column of a training table is."""

import re

import numpy as np

from surefoot.arrays import Array, Floats
from surefoot.data.frames import AnyTable, table_name
from surefoot.data.pictures import is_picture
from surefoot.data.raw import Columns
from surefoot.errors import InputError, listing, suggest

_LABEL_NAMES = ("label", "labels", "class", "target")
_IDENTIFIER_NAME = re.compile(r"(?i:(^|[\W_])(id|index|key|uuid)$|^unnamed|^$)|[a-z]I[Dd]$")
_AMOUNT = re.compile(r"-?(?:[$€£¥₹] ?|[A-Z]{3} )-?\d[\d., ]*|-?\d[\d., ]*[^\d\s.,]{1,4}")
_ENOUGH_ROWS = 20


def label_column(table: AnyTable, given: str | None) -> str:
    label = table.find(*([given] if given else _LABEL_NAMES))
    if label is None and given:
        fix = suggest(given, table.columns)
        raise InputError(f"`label_column`: {table_name(table)} has no column {given!r}. {fix}")
    if label is None:
        raise InputError(
            f"{table_name(table)} has no column 'label'. Give the one that holds the labels as "
            f"`label_column`: {listing(table.columns, 20)}."
        )
    return label


def path_column(table: AnyTable, candidates: list[str]) -> str | None:
    for name in candidates:
        cells = [cell for cell in table.text(name)[:200] if cell]
        if sum(is_picture(cell) and "://" not in cell for cell in cells) > len(cells) / 2:
            return name
    return None


def tell_columns(
    table: AnyTable, label: str | None, group: str | None
) -> tuple[Columns, list[str]]:
    """The columns' roles, and notes on those that may surprise."""
    others = [name for name in table.columns if name not in (label, group)]
    names = [name for name in others if name != table.find("id")]
    if paths := path_column(table, others):
        unused = listing(name for name in names if name != paths)
        note = f"The model sees the images in {paths!r}, and no other column ({unused})."
        return Columns(label, paths=paths), [note] if unused else []
    roles: dict[str, list[str]] = {"number": [], "category": [], "text": [], "identifier": []}
    notes = []
    for name in (name for name in names if any(table.text(name))):
        cells, numbers = table.text(name), table.numbers_or_none(name)
        role = _role_of_text(cells) if numbers is None else _role_of_numbers(name, numbers)
        if numbers is None and (row := _stray_among_numbers(cells)) is not None:
            role = "category"
            notes.append(
                f"{table.where(row)}: {cells[row]!r} is no number, so the whole column {name!r} "
                "is taken as categories. If it is one of numbers, correct or empty that cell."
            )
        elif numbers is None and _are_amounts(cells):
            notes.append(
                f"The column {name!r} has cells such as {next(filter(None, cells))!r}, which are "
                "not read as numbers. If they are amounts, write them without a sign or unit."
            )
        roles[role].append(name)
    if not roles["number"] + roles["text"]:
        _take_lone_column_as_text(table, roles)
    notes += [
        f"The column {name!r} looks like an identifier: each row has its own value. The model "
        "does not see it."
        for name in roles["identifier"]
    ]
    columns = Columns(label, tuple(roles["number"]), tuple(roles["category"]), tuple(roles["text"]))
    if not columns.inputs:
        raise InputError(
            f"{table_name(table)} has no column to learn from, only {listing(table.columns)}. Add "
            "columns of numbers, categories, text or image paths."
        )
    return columns, notes


def _take_lone_column_as_text(table: AnyTable, roles: dict[str, list[str]]) -> None:
    """Single words, such as names or addresses, are still text where there is nothing else."""
    role = "category" if roles["category"] else "identifier"
    words = [name for name in roles[role] if table.numbers_or_none(name) is None]
    if len(words) == len(roles["category"] or words) == 1:
        roles[role].remove(words[0])
        roles["text"] = words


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


def _are_amounts(cells: Array) -> bool:
    """Many different numbers, each with a currency sign or a unit."""
    distinct = set(cells) - {""}
    amounts = sum(bool(_AMOUNT.fullmatch(cell)) for cell in distinct)
    return len(distinct) >= _ENOUGH_ROWS and amounts >= 0.9 * len(distinct)


def _stray_among_numbers(cells: Array) -> int | None:
    """The first row that is no number, where nearly all are."""
    is_number = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?").fullmatch
    strays = [row for row, cell in enumerate(cells) if cell and not is_number(cell)]
    return strays[0] if 0 < len(strays) <= np.count_nonzero(cells) / 10 else None

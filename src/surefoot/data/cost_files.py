"""A table of costs: a row for each true class, and a column for each decision."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from surefoot.arrays import Floats, as_array
from surefoot.decisions.costs import ASK
from surefoot.errors import InputError, listing, suggest, warn
from surefoot.files.cells import TEXT, is_number
from surefoot.files.frames import as_table, is_frame
from surefoot.files.table import INDEX, Table
from surefoot.files.tables import read_table
from surefoot.names import Names, folded
from surefoot.paths import user_path

_ASKING = (ASK, "abstain")
_TRUE = "true class"
_DECISION_HEADINGS = ("decision", "predicted", "prediction", "predicted_class", "action")


def cost_table(costs: Any, classes: Sequence[str], encoding: str | None) -> Table:
    """From a path, a frame, a dict of each true class's costs, or a matrix in class order."""
    if isinstance(costs, str | Path):
        return read_table(user_path(costs), encoding)
    if isinstance(costs, Mapping) and all(isinstance(own, Mapping) for own in costs.values()):
        return as_table([{_TRUE: true, **own} for true, own in costs.items()])
    if not is_frame(costs):
        size, matrix = len(classes), as_array(costs, "costs")
        if matrix.shape not in ((size, size), (size, size + 1)):
            raise InputError(f"`costs` is no path, frame or matrix of costs. {_form(classes)}")
        rows = (dict(zip([*classes, ASK], row, strict=False)) for row in matrix.tolist())
        return cost_table(dict(zip(classes, rows, strict=True)), classes, None)
    table = as_table(costs)
    if Names([*classes, *_ASKING]).find(table.columns[0]) is None:
        return table
    return replace(
        table, by_name={_TRUE: table.about[INDEX].astype(str).astype(object)} | table.by_name
    )


def read_costs(table: Table, classes: Sequence[str]) -> tuple[list[str], Floats]:
    """The decisions, which begin with the classes; and their costs, true class × decision."""
    filled = [name for name in table.columns if any(table.text(name))] or table.columns
    # A class may be called True too, and then the first column has the classes.
    first = (Names(classes).find("true") is None and table.find("true")) or filled[0]
    table = _without_currency(table, first)
    headings = [n for n in filled if n != first and not _is_remark(table, n, classes)]
    if folded(first) in _DECISION_HEADINGS:
        raise InputError(
            f"{table.path}: the classes' column is called {first!r}, but the rows must be the true "
            f"classes. {_form(classes)}"
        )
    asking = [h for h in headings if folded(h) in _ASKING and Names(classes).find(h) is None][:1]
    decisions = [*classes, *map(folded, asking)]
    columns = _positions(table, headings, decisions, "column", classes)
    rows = _positions(table, table.text(first).tolist(), list(classes), "row", classes)
    matrix = np.stack([table.numbers(headings[at]) for at in columns], axis=1)[rows]
    # A right decision is free unless the table says otherwise.
    matrix[np.isnan(matrix) & np.eye(*matrix.shape, dtype=np.bool_)] = 0
    for true, decision in np.argwhere(~np.isfinite(matrix)).tolist():
        raise InputError(
            f"{table.where(rows[true])}: the cost of deciding {decisions[decision]!r} for a true "
            f"{classes[true]!r} is missing or infinite. Write a number there."
        )
    _check_sense(table, matrix, classes)
    return decisions, matrix


def _without_currency(table: Table, first: str) -> Table:
    """A spreadsheet saves a cost as it shows it, such as $1,200.00."""
    cells = {name: table.text(name).tolist() for name in table.columns if name != first}
    letters = {letter for column in cells.values() for cell in column for letter in cell}
    signs = sorted(letter for letter in letters if unicodedata.category(letter) == "Sc")
    if len(signs) > 1:
        raise InputError(f"{table.path} has costs in {listing(signs)}. Give all in one currency.")
    if not signs:
        return table
    sign = re.compile(rf"\s*{re.escape(signs[0])}\s*")
    plain = {name: np.array([sign.sub("", c) for c in own], TEXT) for name, own in cells.items()}
    return replace(table, by_name=table.by_name | plain)


def _is_remark(table: Table, column: str, classes: Sequence[str]) -> bool:
    """A column of words that is no decision. One of classes, as in a list of pairs, is none."""
    names, cells = Names(classes), [cell for cell in table.text(column) if cell]
    if folded(column) in _ASKING or any(names.find(c) is not None for c in (column, *cells)):
        return False
    return not any(map(is_number, cells))


def _positions(
    table: Table, written: list[str], wanted: list[str], kind: str, classes: Sequence[str]
) -> list[int]:
    """Where each of the `wanted` names is among the table's rows or columns."""
    names, found = Names(wanted), dict[int, int]()
    for at, name in enumerate(written):
        place = table.where(at) if kind == "row" else table.path
        if (code := names.find(name)) is None:
            raise InputError(
                f"{place}: the {kind} {name!r} names no class. {suggest(name, wanted)} "
                + _form(classes)
            )
        if found.setdefault(code, at) != at:
            raise InputError(f"{place}: {wanted[code]!r} has two {kind}s. Keep one.")
    if missing := [repr(name) for code, name in enumerate(wanted) if code not in found]:
        raise InputError(f"{table.path} has no {kind} for {listing(missing)}. {_form(classes)}")
    return [found[code] for code in range(len(wanted))]


def _check_sense(table: Table, matrix: Floats, classes: Sequence[str]) -> None:
    own, answers = matrix.diagonal(), matrix[:, : len(classes)]
    if (own >= answers.max(axis=1)).all():
        raise InputError(
            f"{table.path}: no mistake costs more than the right decision. If these are gains, "
            "write them with a minus sign."
        )
    if dearer := [repr(classes[c]) for c in np.flatnonzero(own > answers.min(axis=1)).tolist()]:
        warn(
            f"{table.path}: for a true {listing(dearer)}, a mistake costs less than the right "
            "decision. Check that the rows are the true classes, and the columns the decisions."
        )


def _form(classes: Sequence[str]) -> str:
    header = ",".join(["true", *classes[:3], *["…"] * (len(classes) > 3), ASK])
    return (
        f"Give a row for each true class and a column for each decision, under the header {header} "
        f"({ASK}, the cost of asking a person, is optional)."
    )

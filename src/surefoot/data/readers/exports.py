"""A table's labels, and what Label Studio, doccano and Prodigy write around them."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from surefoot.arrays import Array
from surefoot.errors import InputError, counted, listing, suggest, warn
from surefoot.files.cells import TEXT, is_number
from surefoot.files.label_cells import listed_labels, literal
from surefoot.files.table import Table
from surefoot.names import folded

_LABEL_NAMES = ("label", "labels", "class", "target", "fine_label")
_ANSWERS = {"accept", "reject", "ignore"}
_SIGNS = ("annotator", "annotator_id", "annotation_id", "_input_hash", "_task_hash")
# Other tables have real features of these names, such as a booking's lead time.
_BESIDE_A_SIGN = ("lead_time", "created_at", "updated_at", "agreement", "comments", "user")
_OF_PRODIGY = re.compile(
    r"_.*|(options|config|meta|accept|spans|tokens)(_.*)?|label|score|priority|flagged"
)


def unwrapped(table: Table, question: str | None) -> Table:
    """Label Studio's tasks as a plain table: their `data`, and the choices in `annotations`.

    The only question's choice becomes the column `label`; several keep their own names.
    """
    data = {n.removeprefix("data_"): c for n, c in table.by_name.items() if n.startswith("data_")}
    if not data or not str(table.by_name.get("annotations", [""])[0]).startswith(("[{", "[]")):
        return table
    tasks = [_choices(literal(cell)) for cell in table.by_name["annotations"].tolist()]
    asked = list(dict.fromkeys(name for task in tasks for name in task))
    columns = {"label": "".join(asked)} if len(asked) < 2 else {name: name for name in asked}
    if question and question in asked:
        columns = {question: question}
    data.pop("label", None)  # the label that a task was imported with, which a person has judged
    for column, name in columns.items():
        choices = [task.get(name, set()) for task in tasks]
        if split := sum(len(found) > 1 for found in choices):
            warn(f"{table.path}: annotators disagree on {counted(split, 'task')}, left unlabelled.")
        data[column] = np.array([found.pop() if len(found) == 1 else "" for found in choices], TEXT)
    ids = {"id": table.by_name["id"]} if "id" in table.by_name else {}
    return replace(table, by_name=ids | data)


def _choices(annotations: Any) -> dict[str, set[str]]:
    """For each question, each annotator's labels as a cell."""
    found = defaultdict[str, set[str]](set)
    with suppress(LookupError, TypeError, AttributeError):
        for part in (p for a in annotations if not a.get("was_cancelled") for p in a["result"]):
            value = part.get("value", {})
            if labels := value.get("choices") or [*map("/".join, value.get("taxonomy", ()))]:
                found[part.get("from_name", "label")].add(repr(labels))
    return found


def find_label(table: Table, given: str | None) -> str | None:
    names = [given] if given else [*_LABEL_NAMES, *(("accept", "choice") * _is_export(table))]
    if not given and table.find("options") and _is_export(table):
        names.insert(0, "accept")  # above Prodigy's options, `label` is only a heading
    for name in names:
        # The reader spreads a list of numbers over columns, also a list of one, but no empty list.
        column, lone = table.find(name), not table.find(f"{name}_1") and table.find(f"{name}_0")
        if lone and not (column and set(table.text(column)) - {"", "[]"}):
            return lone
        if column:
            return column
    return None


def label_column(table: Table, given: str | None) -> str:
    label, name = find_label(table, given), table.name
    # A class in the first line comes again below it, which a column's name seldom does.
    is_text = isinstance(table, Table) and table.separator
    candidates = ([label] if label else table.columns[:50]) if is_text else []
    if value := next((c for c in candidates if c in table.text(c)[:5000]), None):
        doubt = (
            f"{name} has no header, it seems: {value!r} in its first line is a value like those "
            "below it. Add a first line that names the columns, such as text and label"
        )
        if not label:
            raise InputError(f"{doubt}; or, if they are named, give the labels' as `label_column`.")
        if any(len(column.split()) > 2 or is_number(column) for column in table.columns):
            warn(f"{doubt}.")
    if label:
        return label
    if several := table.find(*(f"{n}_1" for n in ([given] if given else _LABEL_NAMES))):
        raise InputError(
            f"{name} has several labels a row, as in {several!r}. Surefoot learns one: keep one "
            "label, or name its column as `label_column`."
        )
    if given:
        fix = suggest(given, table.columns)
        raise InputError(f"`label_column`: {name} has no column {given!r}. {fix}")
    raise InputError(
        f"{name} has no column 'label'. Give the one that holds the labels as `label_column`: "
        f"{listing(table.columns, 20)}. If those are no names, add a header."
    )


def read_labels(table: Table, column: str, classes: list[str] | None = None) -> Array:
    """A name a row, or "". A cell that is among a trained model's `classes` stays as it is."""
    cells = table.text(column)
    names = {str(code): name for code, name in enumerate(declared_classes(table, column))}
    if names and not (classes and set(classes).isdisjoint(names.values())):
        names["-1"] = ""
    else:
        names = {}
    for cell in set(cells) - {*names, *(classes or ())}:
        labels = listed_labels(cell)
        if len(labels) > 1 and classes is None:
            raise InputError(
                f"{table.where(int((cells == cell).argmax()))} has several labels: "
                f"{listing(labels)}. Surefoot learns one a sample: keep one, or remove the row."
            )
        names[cell] = cell if len(labels) > 1 else "".join(labels)
    cells = np.array([names.get(cell, cell) for cell in cells], object)
    if (answer := _answer_column(table)) in (None, column):
        return cells
    answers = table.text(answer or "")
    labels_asked = set(cells) - {""}
    if len(labels_asked) == 1 and (classes is None or f"not {min(labels_asked)}" in classes):
        # One question, answered yes or no.
        cells[answers == "reject"] = f"not {min(labels_asked)}"
        return np.where(answers == "ignore", "", cells)
    is_refused = (answers == "reject") | (answers == "ignore")
    if count := int((is_refused & (cells != "")).sum()):
        warn(
            f"{table.name}: the column {answer!r} rejects or ignores the label of "
            f"{counted(count, 'row')}. If that column is no verdict on the labels, rename it."
        )
    return np.where(is_refused, "", cells)


def declared_classes(table: Table, column: str) -> tuple[str, ...]:
    return table.class_names.get(column, ())


def bookkeeping(table: Table) -> list[str]:
    """The columns that say who labelled a row and when, which new data will not have."""
    answer = _answer_column(table)
    names = (*_SIGNS, *_BESIDE_A_SIGN) if table.find(*_SIGNS) else ()
    records = {answer, *(column for column in table.columns if folded(column) in names)}
    if table.find("_input_hash", "_task_hash", "_view_id"):
        records.update(column for column in table.columns if _OF_PRODIGY.fullmatch(column))
    if {"id", "label", "Comments"} <= {*table.columns} and {"text", "filename"} & {*table.columns}:
        records.add("Comments")  # doccano's
    return [column for column in table.columns if column in records]


def _is_export(table: Table) -> bool:
    return bool(table.find(*_SIGNS) or _answer_column(table))


def _answer_column(table: Table) -> str | None:
    """Prodigy's: whether the person accepted the label that it proposed."""
    column = table.find("answer")
    return column if column and set() < set(table.text(column)) - {""} <= _ANSWERS else None

"""A table's labels, and what labelling tools write around them."""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np

from surefoot.arrays import Array
from surefoot.data.readers.answers import (
    ANNOTATORS,
    IDS,
    REMARK,
    Answer,
    answers_in,
    is_packed,
    majority,
    packed,
)
from surefoot.errors import InputError, counted, listing, suggest, warn
from surefoot.files.cells import is_number
from surefoot.files.label_cells import listed_labels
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
_EXPORTS = (
    (r"data_(.+)", r"(annotations)"),  # Label Studio
    (r"Input\.(\D.*)", r"Answer\.(\D.*)"),  # MTurk
    (r"INPUT:(.+)", r"OUTPUT:(.+)"),  # Toloka
    (r"fields_(.+)", r"responses_(.+)"),  # Argilla, and below when flattened
    (
        r"(?!status$|_|(?:inserted|updated)_at$|metadata\.|vector\.|.*\.(?:responses|suggestion))(.+)",
        r"(.+)\.responses(?:_\d+)?",
    ),
)
"""The columns of a sample's inputs, and those of the answers to a question."""
WEAK_LABELS = "weak_labels_"
"""WRENCH's votes of rules, which stand beside the true label."""
_OF_A_MACHINE = re.compile(rf"{WEAK_LABELS}|.+[.-]suggestion")


def unwrapped(table: Table, question: str | None) -> Table:
    """An export as a plain table: the samples' own columns, and the answers `packed` as `label`.

    If several questions were asked, each keeps its name.
    """
    if table.find(f"{WEAK_LABELS}0"):
        return replace(
            table, by_name={n.removeprefix("data_"): c for n, c in table.by_name.items()}
        )
    for of_inputs, of_answers in _EXPORTS:
        inputs = {
            m[1]: table.by_name[n] for n in table.columns if (m := re.fullmatch(of_inputs, n))
        }
        asked = {n: m[1] for n in table.columns if (m := re.fullmatch(of_answers, n))}
        if "annotations" in asked and not any(
            c[:2] in ("[{", "[]") for c in table.text("annotations")
        ):
            continue
        if inputs and asked:
            break
    else:
        return table
    annotator, by_question = table.find(*ANNOTATORS), defaultdict[str, list[Answer]](list)
    for column, name in asked.items():
        for answer in answers_in(table, [column], annotator):
            if name.endswith(".on"):  # MTurk gives each radio button a column
                is_on = answer.label.lower() == "true"
                by_question[question or "label"] += [answer._replace(label=name[:-3])] * is_on
                continue
            is_named = question in (column, answer.question or name)
            by_question[(is_named and question) or answer.question or name].append(answer)
    questions = {
        name: own for name, own in by_question.items() if not REMARK.fullmatch(folded(name))
    }
    if question and question in by_question:
        questions = {question: by_question[question]}
    elif question not in (None, "label") and (question in inputs or table.find(question)):
        return replace(table, by_name={question: table.by_name.get(question, np.empty(0))} | inputs)
    elif len(questions) < 2 or "label" in questions:
        questions = {"label": questions.get("label") or next(iter(questions.values()), [])}
    inputs.pop("label", None)  # the label that a task was imported with, which a person has judged
    records = {"id": table.find(*IDS), "annotator": annotator}
    kept = {name: table.by_name[column] for name, column in records.items() if column}
    answers = {name: packed(own, len(table)) for name, own in questions.items()}
    return replace(table, by_name=kept | inputs | answers)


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
        f"{listing(table.columns, 20)}. If those are no names, add a header. If several hold "
        "labels, give the file as `votes` too. To start with no labels, give `classes` or "
        "`label_column=none`."
    )


def read_labels(table: Table, column: str, classes: list[str] | None = None) -> Array:
    """A name a row, or "". A cell that is among a trained model's `classes` stays as it is."""
    cells = table.text(column)
    if is_packed(table, table.find(column) or column):
        cells = majority(answers_in(table, [column], None), len(table), classes or ())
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
    records.update(column for column in table.columns if _OF_A_MACHINE.match(column))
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

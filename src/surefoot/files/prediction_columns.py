"""Which columns of a table hold the predictions, and whether they are logits or probabilities."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import product, zip_longest
from pathlib import Path

import numpy as np

from surefoot.arrays import Array, Floats
from surefoot.errors import InputError, listing, suggest
from surefoot.files.cells import TEXT
from surefoot.files.table import Table
from surefoot.names import Names, folded, in_order, name_of

LABEL_NAMES = (
    *("label", "labels", "true_label", "y_true", "target", "targets", "actual", "truth", "true"),
    *("ground_truth", "true_class", "gold", "outcome", "observed", "y", "y_test", "class"),
    "obs",
)
PREDICTION_NAMES = (
    *("prediction", "predictions", "predicted", "pred_label", "predicted_label", "pred", "preds"),
    *("y_pred", "predicted_class", "pred_class", ".pred_class", "prediction_label", "predict"),
)
CONFIDENCE_NAMES = (
    *("confidence", "confidences", "conf", "max_prob", "confidence (%)", "confidence_pct"),
)
CORRECT_NAMES = ("correct", "is_correct", "right", "hit")
PERCENT = re.compile(r"(?i)[ _]?[(\[]?(?:in )?(?:%|pct|percent)[)\]]?$")
ID_NAMES = ("id", "ids")

_PROBABILITY = r"(?:y_|pred(?:ict|icted)?_)?(?:probabilit(?:y|ies)|probas?|probs?)|softmax|p"
_WORDS: tuple[tuple[str, bool | None], ...] = (
    (r"(?:y_)?logits?|log_odds|log_?probs?", True),
    (_PROBABILITY, False),
    (r"(?:y_)?scores?|outputs?|risk|class", None),
)
"""Words in columns' names, and whether they mean logits."""


@dataclass(frozen=True)
class Layout:
    """What the user said of a file. What they did not say is recognized."""

    label_column: str | None = None
    columns: tuple[str, ...] = ()
    prediction_column: str | None = None
    confidence_column: str | None = None
    id_column: str | None = None
    are_logits: bool | None = None
    classes: tuple[str, ...] | None = None
    positive: str | None = None
    encoding: str | None = None

    @property
    def flags(self) -> list[str]:
        """As a command for this one file would say it."""
        words = [] if self.are_logits is None else ["--logits" if self.are_logits else "--probs"]
        for name, value in vars(self).items():
            if value and name not in ("are_logits", "id_column"):
                text = value if isinstance(value, str) else ",".join(map(_quoted, value))
                words += ["--" + name.replace("_", "-"), text]
        return words

    def check_encoding(self, *files: Path | None) -> None:
        suffixes = {file.suffix.lower() for file in files if file}
        if self.encoding and suffixes <= {".npz", ".xlsx", ".parquet"}:
            raise InputError("`encoding` has no effect on predictions that are not text. Drop it.")


def _quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"' if {*cell} & {",", '"'} else cell


@dataclass(frozen=True)
class ValueColumns:
    columns: list[str]
    classes: list[str] | None
    """As far as the columns' names tell."""
    are_logits: bool | None


def with_lists_spread(table: Table) -> Table:
    """pandas and Spark write a row's values into one cell: [0.1, 0.9] becomes probs_0, probs_1."""
    by_name = {}
    for name, cells in table.by_name.items():
        if str(cells[0])[:1] != "[" or all(_class_in(name, words) != "" for words, _ in _WORDS):
            by_name[name] = cells
            continue
        rows = [re.findall(r"[^\s,\[\]]+", cell) for cell in cells.tolist()]
        columns = zip_longest(*rows, fillvalue="")
        by_name |= {f"{name}_{at}": np.array(column, TEXT) for at, column in enumerate(columns)}
    return replace(table, by_name=by_name)


def named_column(table: Table, given: str | None, conventions: tuple[str, ...]) -> str | None:
    found = table.find(given) if given else table.find(*conventions)
    if given and not found:
        raise InputError(f"{table.path} has no column {given!r}. {suggest(given, table.columns)}")
    return found


def given_columns(table: Table, patterns: tuple[str, ...], labels: set[str]) -> ValueColumns:
    columns: list[str] = []
    for pattern in patterns:
        matches = (
            [] if table.find(pattern) else [c for c in table.columns if fnmatchcase(c, pattern)]
        )
        columns += matches or [named_column(table, pattern, ()) or pattern]
    for words, are_logits in _WORDS:
        classes = [_class_in(column, words) for column in columns]
        if None not in classes:
            return ValueColumns(columns, _as_classes(classes, labels), are_logits)
    for found in _named_alike(columns, labels):
        if found.columns == columns:
            return found
    return ValueColumns(columns, _as_labelled(list(columns), labels), None)


def class_columns(table: Table, free: list[str], labels: set[str]) -> ValueColumns | None:
    """A column a class: prob_cat, cat_prob, logit0, or the class's own name."""
    for words, are_logits in _WORDS:
        found = {column: name for column in free if (name := _class_in(column, words))}
        if len(found) > 1:
            columns = list(found)
            if all(map(str.isdecimal, found.values())):
                columns.sort(key=lambda column: int(found[column]))
            classes = _as_classes([found[column] for column in columns], labels)
            return ValueColumns(columns, classes, are_logits)
    names = dict(zip(free, _as_labelled(list(free), labels), strict=True))
    named = [column for column in free if names[column] in labels]
    numbered = [column for column in in_order(free) if column.isdecimal()]
    if len(numbered) > max(1, len(named) - 1):
        return ValueColumns(numbered, numbered, None)
    if labels and len(named) < min(2, len(labels)):
        fractions = [column for column in free if are_scores(table, column)]
        alike = (found for found in _named_alike(fractions, labels) if len(found.columns) > 1)
        return next((found for found in alike if _sum_to_a_whole(table, found.columns)), None)
    # A class that no row has can only be told from any other column by the sum of 1.
    numeric = {c: v for c in free if (v := table.numbers_or_none(c)) is not None}
    for columns in (named, list(numeric), named):
        is_whole = len(columns) > 1 and set(columns) <= set(numeric)
        if is_whole and np.mean(np.abs(sum(numeric[c] for c in columns) - 1) < 1e-3) > 0.5:
            return ValueColumns(columns, [names[c] for c in columns], None)
    return ValueColumns(named, [names[c] for c in named], None) if len(named) > 1 else None


def _named_alike(columns: list[str], labels: set[str]) -> Iterator[ValueColumns]:
    """Columns whose names are a class with the same text around it, as .pred_No and .pred_Yes."""
    frames: dict[tuple[str, str], None] = {}
    for column, label in product(columns[:20], sorted(labels, key=lambda n: (-len(n), n))[:2000]):
        if (at := column.lower().rfind(label.lower())) >= 0:
            frames[column[:at], column[at + len(label) :]] = None
    for before, after in frames:
        own = [c for c in columns if c.startswith(before) and c.endswith(after)]
        classes = _as_labelled([c.removeprefix(before).removesuffix(after) for c in own], labels)
        is_word = not before[-1:].isalnum() and not after[:1].isalnum()
        if len(labels.intersection(classes)) >= (min(len(own), 2) if is_word else 2):
            yield ValueColumns(own, classes, None)


def _sum_to_a_whole(table: Table, columns: list[str]) -> bool:
    total = np.sum([sample_of(table).numbers(column) for column in columns], axis=0)
    return any(np.mean(np.abs(total / whole - 1) < 0.03) > 0.5 for whole in (1, 100))


def are_scores(table: Table, column: str) -> bool:
    with warnings.catch_warnings(action="ignore"):  # the column may be of no interest
        values = sample_of(table).numbers_or_none(column)
    return values is not None and bool((np.floor(values) < values).any())


def sample_of(table: Table) -> Table:
    return table.take(slice(None, None, 1 + len(table) // 5000))


def predicted_column(table: Table, free: list[str], labels: set[str]) -> str | None:
    """One that holds classes, and is named like a prediction or a label."""
    for column in free:
        is_named = "pred" in column.lower() or folded(column) in ("label", "class")
        if is_named and labels and set(map(name_of, set(table.text(column)))) <= labels:
            return column
    return None


def lone_column(table: Table, free: list[str], labels: set[str]) -> ValueColumns | None:
    for words, are_logits in _WORDS:
        found = {c: name for c in free if (name := _class_in(c, words)) is not None}
        if len(found) > 1:
            raise InputError(
                f"{table.path}: the predictions could be in any of {listing(found)}. Name them "
                "with `columns`."
            )
        if found:
            return ValueColumns(list(found), _as_classes([*found.values()], labels), are_logits)
    return None


def settled_as_logits(values: Floats, source: str) -> bool:
    """Where neither a name nor a flag tells, and only if the values leave no doubt."""
    if values.ndim == 2 and values.shape[1] > 1:
        like_probs = (np.abs(values.sum(axis=1) - 1) < 0.03) & (values.min(axis=1) > -1e-4)
        if like_probs.mean() > 0.5:
            return False
    finite = values[np.isfinite(values)]
    if finite.size and np.mean(finite < -1e-4) > 0.01 and np.abs(finite).max() > 1:
        return True
    if finite.size and finite.max() > 1.01:
        raise InputError(
            f"{source}: values up to {finite.max():g} are no probabilities. If they are logits, "
            "say so with `logits`; if percentages, divide them by 100 and give `probs`."
        )
    raise InputError(
        f"{source} could hold logits or probabilities. Say which, with `logits` or `probs`."
    )


def _class_in(column: str, words: str) -> str | None:
    """The class in a name made with one of these words; "" for the word alone."""
    words, column = words.replace("_", "[_ -]"), PERCENT.sub("", column)
    forms = (rf"(?:{words})(\d*)", rf"(?:{words}) ?[(\[](.+)[)\]]", rf"(?:{words})[_ .:-](.+)")
    for form in (*forms, rf"(.+)[_ .-](?:{words})"):
        if match := re.fullmatch(form, column, re.IGNORECASE | re.DOTALL):
            return match[1]
    return None


def _as_classes(names: list[str] | list[str | None], labels: set[str]) -> list[str]:
    """Also without text that all have around the class, as in Class=1 and Class=0."""
    classes = _as_labelled(names, labels)
    for found in _named_alike(classes, labels) if labels.isdisjoint(classes) else ():
        bare = found.classes or []
        if found.columns == classes and (len(bare) == 1 or labels <= {*bare}):
            return bare
    return classes


def class_above_threshold(scores: Floats, classes: Array) -> str | None:
    """Of two classes, the one that a threshold on the scores picks, beyond chance."""
    names = sorted(set(classes.tolist()))
    sides = [np.unique(scores[classes == name]) for name in names[:3]]
    if len(names) != 2 or min(map(len, sides)) < 5:
        return None
    return next((names[i] for i in (0, 1) if sides[i][0] >= sides[1 - i][-1]), None)


def _as_labelled(classes: list[str] | list[str | None], labels: set[str]) -> list[str]:
    """Each class as the labels spell it."""
    names = [*map(name_of, classes)]
    spelled = [*map(Names(sorted(labels)).spelled, names)]
    return spelled if len(set(spelled)) == len(spelled) else names

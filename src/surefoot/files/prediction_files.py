"""Predictions from a table or an npz file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from surefoot.arrays import Array, Floats
from surefoot.calibration.classes import class_names, conventional_event, positive_index
from surefoot.calibration.inputs import RowError, checked_values, one_a_row
from surefoot.calibration.predictions import Predictions, predictions, top_label_predictions
from surefoot.errors import InputError, listing, suggest, warn
from surefoot.files import prediction_columns as conventions
from surefoot.files.npz import read_npz
from surefoot.files.prediction_columns import Layout, ValueColumns, named_column, settled_as_logits
from surefoot.files.prediction_labels import has_new_classes, truth_and_prediction, with_labels
from surefoot.files.table import Table
from surefoot.files.tables import read_table
from surefoot.names import in_order, name_of

_IS_CORRECT = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


@dataclass
class PredictionFile:
    path: Path
    source: Table | dict[str, Array]
    predictions: Predictions = field(init=False)
    """In a file without labels, every label is 0."""
    labels: Array | None = None
    ids: Array | None = None
    used: list[str] = field(default_factory=list)
    """The columns or arrays that the model made."""
    assumptions: list[str] = field(default_factory=list)
    usual_classes: tuple[str, ...] = ()

    def where(self, row: int) -> str:
        return (
            self.source.where(row) if isinstance(self.source, Table) else f"{self.path}, row {row}"
        )

    def column(self, name: str) -> Array:
        if isinstance(self.source, Table):
            return self.source.text(name)
        if name not in self.source:
            raise InputError(f"{self.path} has no array {name!r}. {suggest(name, self.source)}")
        return self.source[name]

    def numbers(self, name: str) -> Floats:
        """A column as floats, with NaN for a missing cell."""
        if isinstance(self.source, Table):
            return self.source.numbers(name)
        if (values := self.numbers_or_none(name)) is None:
            raise InputError(f"{self.path}: the array {name!r} holds no numbers. Name another.")
        return values

    def numbers_or_none(self, name: str) -> Floats | None:
        if isinstance(self.source, Table):
            return self.source.numbers_or_none(name)
        values = self.column(name)
        return values.astype(np.float64) if values.dtype.kind in "biuf" else None

    def likely_event(self, *, in_given_order: bool) -> str:
        """Of two classes, where the user named none. A guess joins the assumptions."""
        names, labels = self.predictions.class_names, self.predictions.labels
        if conventional_event(names) or self.predictions.values.ndim == 1:
            return names[positive_index(names)]
        share = labels.mean()
        if in_given_order or (
            self.labels is not None and name_of(self.labels.flat[0]) not in names
        ):
            event = names[1]
        elif min(share, 1 - share) < 1 / 3:
            event = names[int(share < 0.5)]
        else:
            event = in_order(names)[1]
        self.assumptions.append(f"The event is {event!r}; --positive names another.")
        return event


def read_predictions(
    given: Path | Table | dict[str, Array],
    layout: Layout,
    *,
    labelled: bool = True,
    usual_classes: tuple[str, ...] | None = None,
) -> PredictionFile:
    """With `labelled` off, labels are neither needed nor checked, and `usual_classes` stand in."""
    path = given if isinstance(given, Path) else getattr(given, "path", Path("The arrays"))
    file = PredictionFile(path, _read(path, layout) if isinstance(given, Path) else given)
    file.usual_classes = usual_classes or ()
    with _located(file):
        if isinstance(file.source, Table):
            file.source = conventions.with_lists_spread(file.source)
            _from_table(file, file.source, layout, labelled)
        else:
            _from_arrays(file, file.source, layout, labelled)
    return file


def _read(path: Path, layout: Layout) -> Table | dict[str, Array]:
    if not path.is_file():
        inside = sorted(path.glob("*.npz"), key=lambda npz: npz.stem != "test")
        fix = f", such as {inside[0]}" if inside else ""
        raise InputError(f"{path} is not a file. Give a table or an npz file of predictions{fix}.")
    if path.suffix.lower() in (".npy", ".pt", ".pth", ".pkl", ".safetensors"):
        raise InputError(
            f"{path}: {path.suffix} is not read. Save it with "
            'numpy.savez("test.npz", labels=labels, logits=logits).'
        )
    return read_npz(path) if path.suffix.lower() == ".npz" else read_table(path, layout.encoding)


@contextmanager
def _located(file: PredictionFile) -> Iterator[None]:
    try:
        yield
    except RowError as error:
        raise InputError(f"{file.where(error.row)}: {error.cause}") from None
    except InputError as error:
        if str(error).startswith(str(file.path)):
            raise
        raise InputError(f"{file.path}: {error}") from None


def _from_table(file: PredictionFile, table: Table, layout: Layout, labelled: bool) -> None:
    given_label = layout.label_column if labelled or table.find(layout.label_column or "") else None
    label = named_column(table, given_label, conventions.LABEL_NAMES)
    id_ = named_column(table, layout.id_column, conventions.ID_NAMES)
    predicted = named_column(table, layout.prediction_column, conventions.PREDICTION_NAMES)
    confidence = named_column(table, layout.confidence_column, conventions.CONFIDENCE_NAMES)
    correct = table.find(*conventions.CORRECT_NAMES) if confidence and not predicted else None
    if confidence and not label and not predicted and (correct or not labelled):
        _from_correctness(file, table, correct if labelled else None, confidence, id_)
        return
    if labelled and not label:
        raise InputError(
            f"{table.path} has no column of true labels among {listing(table.columns)}. Name it "
            "with `label_column`; if those are no names, add a header."
        )
    if label and labelled:
        label, predicted = truth_and_prediction(table, label, predicted, layout)
    if label and label != "label" and not layout.label_column:
        file.assumptions.append(f"The true labels are in column {label!r}.")
    if label:
        table, file.labels = with_labels(table, label, predicted, layout, labelled)
        file.source = table
    file.ids = table.text(id_) if id_ else None
    labels = set() if file.labels is None else set(map(name_of, set(file.labels))) - {""}
    labels.update(file.usual_classes)
    free = [c for c in table.columns if c not in (label, id_, predicted, confidence)]
    if not predicted and (predicted := conventions.predicted_column(table, free, labels)):
        free.remove(predicted)
    # Weka's `prediction` is a score, beside the class in `predicted`.
    holds_scores = (
        predicted and not layout.prediction_column and conventions.are_scores(table, predicted)
    )
    if (
        holds_scores
        and not confidence
        and (other := conventions.predicted_column(table, free, labels))
    ):
        scores = ValueColumns([predicted or ""], None, None)
        if _is_confidence(table, scores, other, labels):
            confidence, predicted = predicted, other
    found: ValueColumns | None = None
    if layout.columns:
        if layout.confidence_column:
            raise InputError("Give `columns` or `confidence_column`, not both.")
        found = conventions.given_columns(table, layout.columns, labels)
    elif not layout.confidence_column:
        found = conventions.class_columns(table, free, labels)
        if not found and not (predicted and confidence):
            found = conventions.lone_column(table, free, labels)
        if not found and predicted and not confidence and conventions.are_scores(table, predicted):
            found, predicted = ValueColumns([predicted], None, None), None
        if found and predicted and _is_confidence(table, found, predicted, labels):
            confidence = found.columns[0]
            found = None
            file.assumptions.append(f"Column {confidence!r} is the confidence of {predicted!r}.")
    file.used = [c for c in (*(found.columns if found else ()), predicted, confidence) if c]
    has_both = labelled and predicted and confidence
    if found and has_both and has_new_classes(table, file.labels, found):
        found, layout = None, replace(layout, are_logits=None)
    if found:
        if all(map(conventions.PERCENT.search, found.columns)):
            found = replace(found, are_logits=False)
        source = f"Column{'s' * (len(found.columns) > 1)} {listing(map(repr, found.columns), 4)}"
        values = _matrix(table, found.columns)
        if len(found.columns) == 1 and not labels & {*(found.classes or ())}:
            found = _with_event(table, found, values[:, 0], predicted, layout)
        _set_values(file, values, found, source, layout, labelled)
    elif predicted and confidence:
        _set_top_label(file, table.text(predicted), _matrix(table, [confidence]), layout, labelled)
    else:
        raise InputError(
            f"{table.path} has no predictions that can be recognized among "
            f"{listing(table.columns)}. Name the logits or probabilities with `columns`, or give "
            "`prediction_column` and `confidence_column`."
        )


def _from_correctness(
    file: PredictionFile, table: Table, correct: str | None, confidence: str, id_: str | None
) -> None:
    """Each row says only how sure the model was, and whether it was right."""
    answers = labels = np.full(len(table), "correct")
    if correct:
        file.source = table = with_labels(table, correct, None, Layout(), labelled=True)[0]
        marks = [_IS_CORRECT.get(name_of(cell).lower()) for cell in table.text(correct)]
        if None in marks:
            raise RowError(marks.index(None), f"column {correct!r} is neither 1 nor 0. Correct it.")
        answers, labels = answers[: len(table)], np.where(np.array(marks), "correct", "wrong")
        file.assumptions.append(f"Column {correct!r} says whether the prediction was right.")
    file.labels, file.used = labels if correct else None, [confidence]
    file.ids = table.text(id_) if id_ else None
    file.predictions = top_label_predictions(labels, answers, _matrix(table, [confidence]))


def _from_arrays(
    file: PredictionFile, arrays: dict[str, Array], layout: Layout, labelled: bool
) -> None:
    def first(given: str | None, names: tuple[str, ...]) -> str | None:
        if given:
            file.column(given)
        return given or next((name for name in names if name in arrays), None)

    label = first(layout.label_column, conventions.LABEL_NAMES)
    predicted = first(layout.prediction_column, conventions.PREDICTION_NAMES)
    confidence = first(layout.confidence_column, conventions.CONFIDENCE_NAMES)
    kinds = {"logits": True, "probs": False, "probabilities": False, "y_prob": False}
    names = sorted(kinds, key=lambda name: kinds[name] != (layout.are_logits is not False))
    name = first(",".join(layout.columns), () if layout.confidence_column else (*names, "scores"))
    if (labelled and not label) or not (name or (predicted and confidence)):
        raise InputError(
            f"{file.path} has the arrays {listing(arrays) or 'none'}. It needs labels, and logits "
            "or probs. Name others with `label_column` and `columns`."
        )
    file.labels = arrays[label] if label else None
    file.used = [key for key in (name, predicted, confidence, *kinds, "classes") if key]
    if name:
        classes = list(class_names(arrays["classes"].reshape(-1))) if "classes" in arrays else None
        classes = list(layout.classes or ()) or classes
        if classes and file.labels is not None and _are_positions(file.labels, len(classes)):
            file.labels = np.array(classes)[file.labels]
        found = ValueColumns([name], classes, kinds.get(name))
        _set_values(file, arrays[name], found, f"Array {name!r}", layout, labelled)
    else:
        _set_top_label(
            file, file.column(predicted or ""), file.column(confidence or ""), layout, labelled
        )
    if id_ := first(layout.id_column, conventions.ID_NAMES):
        file.ids = one_a_row(arrays[id_], len(file.predictions.labels), "ids")


def _are_positions(labels: Array, classes: int) -> bool:
    return labels.dtype.kind in "iu" and bool(((labels >= 0) & (labels < classes)).all())


def _matrix(table: Table, columns: list[str]) -> Floats:
    values = np.empty((len(table), len(columns)))
    for index, column in enumerate(columns):
        values[:, index] = numbers = table.numbers(column)
        if conventions.PERCENT.search(column) and "%" not in "".join(table.text(column)):
            values[:, index] /= 100
        if np.isnan(numbers).any():
            raise RowError(
                int(np.isnan(numbers).argmax()),
                f"column {column!r} has no number. Fill it in, or remove the row.",
            )
    return values


def _with_event(
    table: Table, found: ValueColumns, scores: Floats, predicted: str | None, layout: Layout
) -> ValueColumns:
    """A lone score whose name has no class is for the class that is predicted where it is high."""
    classes = table.text(predicted) if predicted else np.array([])
    if event := conventions.class_above_threshold(scores, classes) if predicted else None:
        is_open = not layout.positive and not layout.classes
        return replace(found, classes=[name_of(event)]) if is_open else found
    if len(scores) >= 30 and not found.are_logits and 0 <= scores.min() < scores.max() <= 1:
        sides = [scores[classes == name] for name in sorted(set(classes))[:2]]
        overlap = len(sides) == 2 and min(map(max, sides)) > max(map(min, sides))
        if overlap or scores.min() >= 0.5:
            doubt = f"does not decide {predicted!r}" if overlap else "never falls below a half"
            warn(
                f"{table.path}: {found.columns[0]!r} {doubt}. If it is the predicted class's "
                "confidence, give `confidence_column` and `prediction_column`."
            )
    return found


def _is_confidence(table: Table, found: ValueColumns, predicted: str, labels: set[str]) -> bool:
    """A score that never falls below a half, beside a predicted class, is that class's."""
    if len(found.columns) > 1 or found.are_logits or set(found.classes or ()) & labels:
        return False
    values = table.numbers(found.columns[0])
    if conventions.class_above_threshold(values, table.text(predicted)):
        return False
    half = 50 if conventions.PERCENT.search(found.columns[0]) and values.max() > 1 else 0.5
    has_many_classes = max(len(set(table.text(predicted))), len(labels)) > 2
    return has_many_classes or bool(half <= values.min() <= values.max() <= 2.001 * half)


def _set_values(
    file: PredictionFile,
    values: Array,
    found: ValueColumns,
    source: str,
    layout: Layout,
    labelled: bool,
) -> None:
    are_logits = found.are_logits if layout.are_logits is None else layout.are_logits
    if are_logits is None:
        are_logits = settled_as_logits(checked_values(values, are_logits=True), source)
        kind = "logits, as some are negative" if are_logits else "probabilities, as rows sum to 1"
        file.assumptions.append(f"{source}: taken as {kind}.")
    values = checked_values(values, are_logits=are_logits)
    labels = file.labels if labelled else None
    present = set() if file.labels is None else set(map(name_of, set(file.labels.ravel().tolist())))
    present.update(file.usual_classes)
    classes, positive = layout.classes or found.classes, layout.positive
    if values.ndim == 1 and not layout.classes and classes and len(classes) == 1:
        positive = classes[0] if classes[0] in present else positive
        classes = None
    elif classes and labelled and not present & set(classes):
        is_event_first = len(classes) == 2 and conventional_event(classes) == classes[0]
        if is_event_first and present <= {"0", "1"} and values.ndim == 2 and not layout.classes:
            classes, values = classes[::-1], values[:, ::-1]  # 1 is yes, wherever that column is
        if all(map(str.isdecimal, present)):
            file.assumptions.append(f"The labels count the classes from 0: {listing(classes)}.")
        elif all(map(str.isdecimal, classes)) and not layout.classes:
            classes = None
            if values.ndim == 2:
                order = listing(in_order(present))
                file.assumptions.append(f"{source} are in the order of the classes {order}.")
    if labels is None:
        names = (
            class_names(classes, values.shape[1] if values.ndim == 2 else 2) if classes else None
        )
        if values.ndim == 1 and not names and len(file.usual_classes) == 2:
            names = file.usual_classes
            positive = positive or names[1]
        file.predictions = Predictions(np.zeros(len(values), np.intp), values, are_logits, names)
    else:
        given: dict[str, Any] = {"logits" if are_logits else "probs": values}
        file.predictions = predictions(labels, **given, classes=classes, positive=positive)
    if values.ndim == 1:
        read, meaning = file.predictions, "log-odds" if are_logits else "probability"
        if read.names and positive_index(read.names, positive) == 0:
            # The column's class goes second, where a saved recalibrator looks for it.
            codes = read.labels if labels is None else 1 - read.labels
            file.predictions = Predictions(codes, values, are_logits, read.names[::-1])
        event = positive or file.predictions.class_names[1]
        file.assumptions.append(f"{source} is the {meaning} of {event!r}.")


def _set_top_label(
    file: PredictionFile, predicted: Array, confidence: Array, layout: Layout, labelled: bool
) -> None:
    if layout.are_logits or layout.classes:
        raise InputError(
            "It holds a prediction and its confidence, so `logits` and `classes` do not apply. "
            "Drop them, or name a column a class with `columns`."
        )
    read = top_label_predictions(file.labels if labelled else predicted, predicted, confidence)
    top = read.top()
    if len({name.casefold() for name in read.class_names}) < read.classes:
        file.assumptions.append("Names that differ only in case are different classes.")
    if not labelled and len(usual := file.usual_classes) == 2 and {*read.class_names} <= {*usual}:
        top = replace(top, predicted=np.array([*map(usual.index, read.class_names)])[top.predicted])
        read = replace(read, names=usual, predicted=top.predicted)
    if read.classes == 2 and top.confidence.min() >= 0.5:
        rest = np.minimum(1 - top.confidence, np.nextafter(top.confidence, 0))
        both = np.where(top.predicted[:, None] == [0, 1], top.confidence[:, None], rest[:, None])
        read = replace(read, values=both, predicted=None)
        file.assumptions.append("There are two classes, so the other one has 1 − confidence.")
    file.predictions = read

"""The true labels in a table of predictions: which column has them, and which rows lack one."""

import re
from collections import Counter

import numpy as np

from surefoot.arrays import Array
from surefoot.errors import InputError, listing, warn
from surefoot.files.label_cells import WITHHELD, listed_labels, missing_labels
from surefoot.files.prediction_columns import (
    LABEL_NAMES,
    Layout,
    ValueColumns,
    are_scores,
    class_above_threshold,
    class_columns,
    sample_of,
)
from surefoot.files.table import Table
from surefoot.names import folded, name_of, one_spelling, spelling_key


def truth_and_prediction(
    table: Table, label: str, predicted: str | None, layout: Layout
) -> tuple[str, str | None]:
    """Some tools call their prediction `Label`. It gives itself away by following the scores."""
    if layout.label_column or len(table.columns) < 3:
        return label, predicted
    named = [c for c in table.columns if folded(c) in LABEL_NAMES and c not in (label, predicted)]
    if not named and (predicted or folded(label) not in ("label", "labels", "class")):
        return label, predicted
    some = sample_of(table)
    cells = {c: np.array([*map(name_of, some.text(c))]) for c in (*some.columns[:200], label)}
    classes = set(cells[label].tolist())
    rivals = [
        column
        for column, values in cells.items()
        if column != predicted
        and (values != cells[label]).any()
        and np.mean(values == cells[label]) > (0.2 if column in named else 0.6)
        and len(classes.symmetric_difference(values.tolist())) <= len(classes) / 2
    ]
    free = [c for c in some.columns if c not in (label, predicted, *rivals)]
    found = class_columns(some, free, classes)
    scores = found.columns if found else [c for c in free if are_scores(some, c)][-1:]
    if not rivals or not scores or any(some.numbers_or_none(c) is None for c in scores):
        return label, predicted
    values = np.column_stack([some.numbers(column) for column in scores])
    choice = values.argmax(axis=1) if found else values[:, 0] > 0.5
    is_confidence = not found and len(some) > 1 and bool(np.all(values >= 1 / max(2, len(classes))))

    def follows(column: str) -> bool:
        if values.shape[1] <= 2 and class_above_threshold(values[:, -1], cells[column]):
            return True
        return len({*zip(choice.tolist(), cells[column], strict=True)}) == len({*choice.tolist()})

    truths = [column for column in (label, *rivals) if is_confidence or not follows(column)]
    if truths[:1] == [label] and not is_confidence and not set(truths) & set(named):
        return label, predicted
    if len(truths) == 1 and truths[0] in named:
        return truths[0], predicted or label
    raise InputError(
        f"{table.path}: the true labels could be in any of {listing([label, *rivals])}. Name their "
        "column with `label_column`."
    )


def with_labels(
    table: Table, label: str, predicted: str | None, layout: Layout, labelled: bool
) -> tuple[Table, Array]:
    """The rows that have a label, if one is needed, and their labels in one spelling a class."""
    cells = table.text(label)
    counts = Counter[str](cells)
    named = Counter[str](table.text(predicted) if predicted else ())
    spellings = one_spelling(counts) | one_spelling(named)
    models = {*named, *(layout.classes or ()), *(re.split(r"[_ .]", c)[-1] for c in table.columns)}
    # Beside 0 and 1, -1 could end a scale. It does not if the model never names it.
    withheld = {
        n
        for n in counts
        if spelling_key(n) == WITHHELD
        and len(counts) > 2
        and not {"0", "1"} - {*map(spelling_key, counts)}
    }
    missing = {
        n
        for n in missing_labels(counts) | withheld
        if spelling_key(n) not in map(spelling_key, models) or not n
    }
    names = dict.fromkeys(missing, "")
    for name in counts.keys() - missing:
        listed = listed_labels(name)
        bare = name if len(listed) > 1 or name in named else "".join(listed)
        names[name] = bare if bare in named else spellings.get(spelling_key(bare), bare)
    if any(name != spelled for name, spelled in names.items()):
        cells = np.array([names[cell] for cell in cells], object)
    if labelled and (is_blank := cells == "").any():
        if is_blank.all():
            raise InputError(f"{table.path} has no label in {label!r}. Give the true classes.")
        row = int(is_blank.argmax())
        warn(
            f"{table.where(row)}: {table.text(label)[row]!r} is no label. Rows without one are "
            f"left out: {is_blank.sum():,} of {len(table):,}."
        )
        table, cells = table.take(~is_blank), cells[~is_blank]
    return table, cells


def has_new_classes(table: Table, labels: Array | None, found: ValueColumns) -> bool:
    """Whether a few labels have no column. Only the top class's confidence can be judged then."""
    assert labels is not None
    new = {name for name in set(labels) if name_of(name) not in (found.classes or ())}
    rows = [row for row, name in enumerate(labels) if name in new] if new else []
    if len(found.columns) < 2 or not 0 < len(rows) < len(labels) / 2:
        return False
    warn(
        f"{table.path}: the model has no class {listing(sorted(new))}, so {len(rows):,} rows count "
        f"as wrong ({table.unit}s {listing(table.places[rows])}), and only the "
        "predicted class's confidence is judged. Remove them to judge every class's probability."
    )
    return True

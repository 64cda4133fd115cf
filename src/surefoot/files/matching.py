"""Predictions from two files, made to agree in classes and rows."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from surefoot.calibration.predictions import Predictions
from surefoot.errors import InputError, listing
from surefoot.files.prediction_files import PredictionFile
from surefoot.names import in_order, name_of


def with_classes(given: Predictions, names: tuple[str, ...], path: Path, of: Path) -> Predictions:
    """In the order of `names`, the classes of the file `of`. Unnamed columns keep their order."""
    own = given.class_names
    numbered = tuple(map(str, range(len(names))))
    if own == names or (
        given.complete
        and numbered in (own, names)
        and len(own) == len(names)
        and set(own) != set(names)
    ):
        return replace(given, names=names)
    if not set(own) <= set(names) or (given.complete and len(own) != len(names)):
        raise InputError(
            f"{path} has the classes {listing(own)}, and {of} has {listing(names)}. Give "
            "predictions for the same classes."
        )
    position = {name: index for index, name in enumerate(names)}
    moved = np.array([position[name] for name in own])
    if given.predicted is not None:
        return Predictions(moved[given.labels], given.values, False, names, moved[given.predicted])
    values = given.logits() if given.are_logits else given.probs()
    return Predictions(moved[given.labels], values[:, np.argsort(moved)], given.are_logits, names)


def paired(one: PredictionFile, other: PredictionFile) -> tuple[Predictions, Predictions]:
    """Both files' predictions in `one`'s order of rows: by id where both have one."""
    ours, theirs = one.predictions, other.predictions
    names = in_order({*ours.class_names, *theirs.class_names})
    complete = [p for p in (ours, theirs) if p.complete]
    names = complete[0].class_names if complete else names
    ours = with_classes(ours, names, one.path, other.path)
    theirs = with_classes(theirs, names, other.path, one.path)
    if one.ids is not None and other.ids is not None:
        our_rows, their_rows = _rows_by_id(one), _rows_by_id(other)
        for file, rows, rest, in_rest in (
            (one, our_rows, other, their_rows),
            (other, their_rows, one, our_rows),
        ):
            if lone := [id_ for id_ in rows if id_ not in in_rest]:
                raise InputError(
                    f"{file.where(rows[lone[0]])}: the id {lone[0]!r} is not in {rest.path} "
                    f"({len(lone):,} in all are not). Give both models the same rows."
                )
        order = np.array([their_rows[id_] for id_ in our_rows])
    elif len(ours.labels) == len(theirs.labels):
        order = np.arange(len(ours.labels))
        one.assumptions.append("Rows are paired by position, for want of an id in both files.")
    else:
        raise InputError(
            f"{one.path} has {len(ours.labels):,} rows and {other.path} {len(theirs.labels):,}. "
            "Give both models' predictions for the same rows."
        )
    theirs = theirs.take(order)
    if (differ := ours.labels != theirs.labels).any():
        row = int(differ.argmax())
        raise InputError(
            f"{one.where(row)} has the label {names[ours.labels[row]]!r}, and "
            f"{other.where(order[row])} has {names[theirs.labels[row]]!r}. Give the same rows, "
            "and if their order differs, name the column that pairs them with `id_column`."
        )
    return ours, theirs


def _rows_by_id(file: PredictionFile) -> dict[str, int]:
    rows: dict[str, int] = {}
    for row, id_ in enumerate(map(name_of, () if file.ids is None else file.ids.tolist())):
        if rows.setdefault(id_, row) != row:
            raise InputError(
                f"{file.where(row)}: the id {id_!r} comes twice. Give each row its own."
            )
    return rows

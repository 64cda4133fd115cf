"""From labels as people give them to positions among named classes."""

import re
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np

from surefoot.arrays import Array, Integers
from surefoot.calibration.inputs import RowError
from surefoot.errors import InputError, listing, suggest, warn
from surefoot.names import Names, in_order, name_of

MAX_CLASSES = 100_000
NO_NAME = frozenset(("", "NA", "N/A", "#N/A", "NaN", "nan", "NaT", "null", "NULL", "?", ".", "-"))
"""How programs write a missing id, number or date. A class may have such a name."""

_POSITIVE = ("1", "+1", "true", "yes", "y", "t", "positive", "pos")
_OPPOSITE = {"1": "0", "true": "false", "yes": "no", "positive": "negative"}
_OPPOSITE |= {no: yes for yes, no in _OPPOSITE.items()}
_BITS = {"0": "0", "1": "1", "false": "0", "true": "1"}


def shared_codes(*columns: Array) -> tuple[tuple[str, ...], list[Integers]]:
    """The names that occur in these columns, and each column as positions among them.

    Beside 0 and 1, false and true are those.
    """
    distinct = [distinct_names(column) for column in columns]
    if {name.lower() for found, _ in distinct for name in found} <= _BITS.keys() and any(
        found[0].isdecimal() for found, _ in distinct
    ):
        distinct = [([_BITS[name.lower()] for name in found], rows) for found, rows in distinct]
    names = in_order({name for found, _ in distinct for name in found})
    check_class_count(len(names))
    return names, [Names(names).codes(found)[inverse] for found, inverse in distinct]


def distinct_names(column: Array, *, allow_empty: bool = False) -> tuple[list[str], Integers]:
    """A column's values as names, and which of them each row has. A name may come twice."""
    if column.dtype.kind == "O":
        cells = column.tolist()
        seen = {value: index for index, value in enumerate(dict.fromkeys(cells))}
        inverse = np.fromiter(map(seen.__getitem__, cells), np.intp, len(cells))
        found = [*map(name_of, seen)]
    else:
        values, inverse = np.unique(column, return_inverse=True)
        found = [*map(name_of, values.tolist())]
    if "" in found and not allow_empty:
        row = int((inverse == found.index("")).argmax())
        raise RowError(row, "the class is missing. Fill it in, or remove the row.")
    return found, inverse


def check_class_count(count: int) -> None:
    if count > MAX_CLASSES:
        raise InputError(
            f"There are {count:,} classes, over the limit of {MAX_CLASSES:,}. Check that the "
            "labels are classes, and that the values are samples × classes."
        )


def class_names(classes: Any, count: int | None = None) -> tuple[str, ...]:
    if isinstance(classes, str | Mapping | Set) or not isinstance(classes, Iterable):
        raise InputError(
            f"`classes` is of type {type(classes).__name__}. Give a list of the classes' names, in "
            "the order of the columns."
        )
    names = tuple(map(name_of, classes.tolist() if hasattr(classes, "tolist") else classes))
    if len(set(names)) != len(names) or len(names) != (count or len(names)):
        raise InputError(
            f"The classes are {listing(names)}. Give {count or len(names):,} different names, in "
            "the order of the columns."
        )
    return names


def headed_classes(headings: Any, classes: Iterable[str]) -> tuple[str, ...] | None:
    """A data frame's headings, less any word that all share (prob_cat), if they hold `classes`."""
    names, wanted = [*map(name_of, headings)], set(classes)
    for form in (r"()(.+)()", r"(\D+)(\d+)()", r"(.+?[_ .-])(.+)()", r"()(.+)([_ .-].+)"):
        parts = [match.groups() for name in names if (match := re.fullmatch(form, name, re.DOTALL))]
        bare = [name for _, name, _ in parts]
        share_a_word = len(parts) == len(names) and len({(a, z) for a, _, z in parts}) == 1
        if share_a_word and wanted <= set(bare):
            return class_names(bare)
    return None


def encode(
    labels: Array, row_shape: tuple[int, ...], classes: Any, positive: Any, headings: Any = ()
) -> tuple[Integers, tuple[str, ...] | None]:
    """Labels as columns' positions, and the columns' names where they have any.

    With `classes`, labels are those names; or positions, where no name is a number.
    `headings` are a data frame's, which serve as names if they hold all the labels.
    """
    count = row_shape[0] if row_shape else 2
    check_class_count(count)
    names = None if classes is None else class_names(classes, count)
    named_by_positive = not row_shape and positive is not None and names is None
    are_numbers = labels.dtype.kind in "biuf"
    renamer = "classes" if row_shape else "positive"
    if are_numbers and not (names or len(headings) or named_by_positive):
        return _checked_positions(labels, count, renamer), None
    found, inverse = distinct_names(labels)
    if named_by_positive:
        names = two_classes(found, inverse, name_of(positive))
    elif names is None and row_shape:
        names = headed_classes(headings, found)
    if names and (set(found) <= set(names) or any(map(str.isdecimal, names))):
        return _named_positions(found, inverse, names), names
    if are_numbers:
        return _checked_positions(labels, count, renamer), names
    if all(re.fullmatch(r"0|-?[1-9]\d{0,17}", name) for name in found):
        return _checked_positions(np.array([*map(int, found)])[inverse], count, renamer), names
    if names is None:
        names = _sorted_classes(found, count) if row_shape else two_classes(found, inverse, None)
    return _named_positions(found, inverse, names), names


def two_classes(found: list[str], inverse: Integers, positive: str | None) -> tuple[str, str]:
    """The negative and the positive class, for a lone column of the positive one's probability."""
    counts = np.bincount(inverse)
    names = list(dict.fromkeys(found[index] for index in np.argsort(-counts, kind="stable")))
    spellings: dict[str, str] = {}
    for name in names:
        if name == positive or name.casefold() not in spellings:
            spellings[name.casefold()] = name
    if len(names) > 2 and len(spellings) > 1:
        names = list(spellings.values())
    if len(names) > 2:
        raise RowError(
            int((inverse == found.index(names[2])).argmax()),
            f"{names[2]!r} is a third class beside {names[0]!r} and {names[1]!r}, and one column "
            "serves two. Correct it, or give a column for each class.",
        )
    if len(names) == 1:
        other = positive if positive not in (None, names[0]) else _OPPOSITE.get(names[0].lower())
        names.append(other or f"not {names[0]}")
    if positive is None and conventional_event(names) is None:
        raise InputError(
            f"The one column could be for {names[0]!r} or for {names[1]!r}. Name its class with "
            "`positive`."
        )
    index = positive_index(names, positive)
    return names[1 - index], names[index]


def positive_index(names: Sequence[str], positive: Any = None) -> int:
    """Of two classes, the event: as given, else the one called 1, true or yes, else the second."""
    if len(names) != 2:
        raise InputError(f"`positive` is for two classes, and there are {len(names):,}. Drop it.")
    if positive is None:
        return names.index(conventional_event(names) or names[1])
    if name_of(positive) not in names:
        raise InputError(
            f"`positive` is {positive!r}, which is no class. {suggest(positive, names)}"
        )
    return names.index(name_of(positive))


def conventional_event(names: Sequence[str]) -> str | None:
    """Of the classes 1 and 2, neither is."""
    marked = [name for name in names if name.lower() in _POSITIVE]
    return marked[0] if len(marked) == 1 and "2" not in names else None


def _sorted_classes(found: list[str], count: int) -> tuple[str, ...]:
    names = tuple(sorted(set(found)))
    if len(names) != count:
        raise InputError(
            f"The labels name {len(names):,} classes ({listing(names)}) for {count:,} columns. "
            "Give each column's class, in order, with `classes`."
        )
    warn(
        f"The columns are taken for the classes in sorted order: {listing(names)}. "
        "If they are in another, give it with `classes`."
    )
    return names


def _named_positions(found: list[str], inverse: Integers, names: Sequence[str]) -> Integers:
    codes = Names(names).codes(found)[inverse]
    if codes.min() < 0:
        row = int(codes.argmin())
        label = found[inverse[row]]
        raise RowError(row, f"the label {label!r} has no column. {suggest(label, names)}")
    return codes


def _checked_positions(labels: Array, count: int, renamer: str) -> Integers:
    whole = labels.dtype.kind != "f" or (labels == np.floor(labels)).all()
    if not (whole and labels.min() >= 0 and labels.max() < count):
        row = int((~((labels >= 0) & (labels < count) & (labels == np.floor(labels)))).argmax())
        raise RowError(
            row,
            f"{labels[row]} is not a label from 0 to {count - 1}. Correct or remove the row; or, "
            f"if the classes are numbered otherwise, give `{renamer}`.",
        )
    return labels.astype(np.intp, copy=False)

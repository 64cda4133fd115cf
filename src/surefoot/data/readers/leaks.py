"""Columns that give the label away, and columns that merely tell much of it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr

from surefoot.arrays import Array, Integers
from surefoot.data.corpus import Columns
from surefoot.data.raw import Raw
from surefoot.files.cells import MISSING

_FEWEST_ROWS, _MOST_QUOTED, _MOST_ROWS = 40, 500, 20_000
_RESTATES, _DETERMINES = 0.97, 0.995
_NEVER, _SELDOM, _OFTEN, _HALF, _MOSTLY, _ALWAYS = 0.02, 0.06, 0.3, 0.5, 0.75, 0.9
"""Shares of a class's rows for which a column is filled."""
_CHANCE = 1e-6
_STRONG = 0.6
"""Of the mistakes that guessing makes, the share that a strong column avoids by itself."""
_MOST_LEVELS_A_CLASS = 5


@dataclass(frozen=True)
class Telling:
    leaks: tuple[str, ...] = ()
    strongest: str | None = None
    """Of the other columns, if it is strong."""


def telling_columns(raw: Raw, columns: Columns, labels: Array) -> Telling:
    labelled = np.flatnonzero(~_is_blank(labels))
    rows = np.random.default_rng(0).permutation(labelled)[:_MOST_ROWS]
    classes, codes = np.unique(labels[rows], return_inverse=True)
    if len(rows) < _FEWEST_ROWS or len(classes) < 2 or len(columns.inputs) < 2:
        return Telling()
    raw, leaks, strengths = raw.take(rows), [], {}
    for name in columns.inputs:
        values = raw.numbers.get(name, raw.cells[name])
        is_text = name in columns.texts
        is_leak = any(_marks_classes(marks, codes, share) for marks, share in _fillings(values))
        is_leak = is_leak or _quotes(values, codes, classes)
        if is_leak or (not is_text and _restates(values, codes, len(classes))):
            leaks.append(name)
        elif not is_text:
            strengths[name] = _accuracy_alone(values, codes)
    strongest = max(strengths, key=strengths.__getitem__, default=None)
    if strongest and strengths[strongest] < 1 - (1 - _STRONG) * (1 - 1 / len(classes)):
        strongest = None
    return Telling(tuple(leaks), strongest)


def _is_blank(cells: Array) -> Array:
    return np.array([cell.lower() in MISSING for cell in cells.tolist()], bool)


def _fillings(values: Array) -> Iterator[tuple[Array, float]]:
    """Ways in which a cell may be filled, each with the share of a class that then shows a leak.

    The commonest value, such as 0 or "not applicable", can stand for an empty cell. But a count
    that is nearly always 0 in one class is often a fair input.
    """
    is_blank = np.isnan(values) if values.dtype.kind == "f" else _is_blank(values)
    yield ~is_blank, _OFTEN
    yield is_blank, _MOSTLY
    levels, counts = np.unique(values[~is_blank], return_counts=True)
    if len(levels) > 2:
        is_unusual = ~is_blank & (values != levels[counts.argmax()])
        yield from ((is_unusual, _MOSTLY), (is_unusual, _HALF))


def _marks_classes(is_marked: Array, codes: Integers, share: float) -> bool:
    """Whether marks are frequent in some classes, and all but absent from the others."""
    sizes, marks = np.bincount(codes), np.bincount(codes, is_marked)
    is_frequent = marks >= share * sizes
    if is_frequent.all() or not is_frequent.any():
        return False
    strays, others = int(marks[~is_frequent].sum()), int(sizes[~is_frequent].sum())
    # Among many small classes, chance alone would put the marks in few.
    chance = bdtr(strays, int(marks.sum()), others / len(codes)) * 2.0 ** min(len(sizes), 500)
    is_always = marks[is_frequent].sum() >= _ALWAYS * sizes[is_frequent].sum()
    never = {_OFTEN: _SELDOM if is_always else _NEVER, _HALF: 0, _MOSTLY: _NEVER}[share]
    is_absent = strays <= never * min(others, marks.sum())
    return bool(is_absent and chance < _CHANCE)


def _quotes(values: Array, codes: Integers, classes: Array) -> bool:
    """Whether a cell nearly always has its row's class in it, and seldom another."""
    names = [str(name).casefold() for name in classes]
    if values.dtype.kind == "f" or min(map(len, names)) < 3:
        return False
    rows = zip(values[:_MOST_QUOTED].tolist(), codes.tolist(), strict=False)
    cells = [(cell.casefold(), names[code], names[code - 1]) for cell, code in rows]
    is_own = [own in cell and (other not in cell or other in own) for cell, own, other in cells]
    return bool(np.mean(is_own) >= _ALWAYS)


def _restates(values: Array, codes: Integers, classes: int) -> bool:
    """Whether the column is the label under other names: one a class, or a few that never err."""
    levels, own = np.unique(values, return_inverse=True)
    if len(levels) > _MOST_LEVELS_A_CLASS * classes:
        return False
    counts = np.zeros((len(levels), classes))
    np.add.at(counts, (own, codes), 1)
    present, told = counts.sum(axis=0), counts.argmax(axis=1)
    recall = (np.bincount(told, counts.max(axis=1), classes) / present).mean()
    is_one_a_class = (counts.max(axis=0) / present).mean() >= _RESTATES
    return bool(recall >= (_RESTATES if is_one_a_class else _DETERMINES))


def _accuracy_alone(values: Array, labels: Integers) -> float:
    """Balanced. Half of the rows take the likeliest label of their value or range in the others."""
    if values.dtype.kind == "f" and np.isfinite(values).any():
        shares = np.linspace(0, 1, int(len(values) ** 0.5) // 2 + 2)
        values = np.searchsorted(np.quantile(values[np.isfinite(values)], shares), values)
    own, half, classes = (
        np.unique(values, return_inverse=True)[1],
        len(values) // 2,
        labels.max() + 1,
    )
    cells, counts = np.unique(own[:half] * classes + labels[:half], return_counts=True)
    rising = np.argsort(counts / np.bincount(labels)[cells % classes], kind="stable")
    told = np.zeros(own.max() + 1, np.int64)
    told[cells[rising] // classes] = cells[rising] % classes
    sizes = np.bincount(labels[half:])
    right = np.bincount(labels[half:], told[own[half:]] == labels[half:])
    return float((right[sizes > 0] / sizes[sizes > 0]).mean())

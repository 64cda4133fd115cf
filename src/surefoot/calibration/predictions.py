"""Checked predictions: labels with either logits or probabilities, never guessed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import log_softmax

from surefoot.arrays import Array, Floats, Integers, as_array
from surefoot.errors import InputError

_BLOCK_VALUES = 1 << 17
_FLOAT32_SLACK = 1e-4


@dataclass(frozen=True)
class Rows:
    """What the metrics need of each prediction, in float64."""

    confidence: Floats
    correct: Array
    nll: Floats
    brier: Floats


@dataclass(frozen=True)
class Predictions:
    labels: Integers
    values: Floats
    """Samples × classes; or flat, for class 1 of two."""
    are_logits: bool

    @property
    def classes(self) -> int:
        return 2 if self.values.ndim == 1 else self.values.shape[1]

    def blocks(self) -> Iterator[slice]:
        """Few enough rows at a time to stay in the cache, and to need little memory."""
        rows = max(1, _BLOCK_VALUES // self.classes)
        return (slice(start, start + rows) for start in range(0, len(self.labels), rows))

    def logits(self, block: slice = slice(None)) -> Floats:
        if self.are_logits:
            values = self.values[block].astype(np.float64)
            return np.stack([np.zeros_like(values), values], 1) if values.ndim == 1 else values
        with np.errstate(divide="ignore"):
            return np.log(self.probs(block))

    def probs(self, block: slice = slice(None)) -> Floats:
        if self.are_logits:
            return np.exp(log_softmax(self.logits(block), axis=1))
        values = np.clip(self.values[block].astype(np.float64), 0, 1)
        return np.stack([1 - values, values], 1) if values.ndim == 1 else values

    @cached_property
    def rows(self) -> Rows:
        n = len(self.labels)
        rows = Rows(np.empty(n), np.empty(n, bool), np.empty(n), np.empty(n))
        for block in self.blocks():
            labels, probs, logits = self.labels[block], self.probs(block), self.logits(block)
            own = np.arange(len(labels)), labels
            rows.confidence[block] = probs.max(axis=1)
            rows.correct[block] = logits.argmax(axis=1) == labels
            rows.nll[block] = -(log_softmax(logits, axis=1) if self.are_logits else logits)[own]
            rows.brier[block] = np.einsum("ij,ij->i", probs, probs) - 2 * probs[own] + 1
        return rows


def predictions(labels: Any, *, probs: Any = None, logits: Any = None) -> Predictions:
    """Check a user's predictions. Errors count rows from 0."""
    if (probs is None) == (logits is None):
        raise InputError("Give exactly one of probs= and logits=. Values alone cannot tell which.")
    name = "logits" if probs is None else "probabilities"
    values = _numbers(as_array(logits if probs is None else probs, name), name)
    _refuse_rows(np.isnan(values) | np.isposinf(values), values, "is not a usable number")
    if probs is None:
        if values.ndim == 2:
            _refuse_rows(np.isneginf(values).all(axis=1), values, "has every class masked")
    else:
        _check_probabilities(values)
    classes = 2 if values.ndim == 1 else values.shape[1]
    return Predictions(_labels(labels, len(values), classes), values, are_logits=probs is None)


def _numbers(values: Array, name: str) -> Floats:
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim not in (1, 2):
        raise InputError(f"The {name} have shape {values.shape}. Give samples × classes.")
    if values.size == 0:
        raise InputError(f"There are no rows of {name}. Give at least one prediction.")
    try:
        return values if values.dtype.kind == "f" else values.astype(np.float64)
    except (ValueError, TypeError) as error:
        raise InputError(f"The {name} are not all numbers ({error}).") from error


def _labels(labels: Any, rows: int, classes: int) -> Integers:
    codes = as_array(labels, "labels")
    if codes.shape not in ((rows,), (rows, 1)):
        raise InputError(f"The labels have shape {codes.shape}. Give one for each of {rows} rows.")
    codes = _numbers(codes, "labels") if codes.dtype.kind not in "iu" else codes.reshape(rows)
    wrong = ~((codes >= 0) & (codes < classes) & (codes == np.floor(codes)))
    _refuse_rows(wrong, codes, f"is not a label from 0 to {classes - 1}")
    return codes.astype(np.intp, copy=False)


def _check_probabilities(values: Floats) -> None:
    outside = (values < -_FLOAT32_SLACK) | (values > 1 + _FLOAT32_SLACK)
    _refuse_rows(outside, values, "is no probability; if these are logits, say so")
    if values.ndim == 1:
        return
    miss = values.sum(axis=1, dtype=np.float64) - 1
    doubtful = np.flatnonzero(np.abs(miss) > _FLOAT32_SLACK)
    if len(doubtful):
        wrong = doubtful[np.abs(miss[doubtful]) > _rounding(values[doubtful], miss[doubtful])]
        if len(wrong):
            raise InputError(
                f"Row {wrong[0]}: the probabilities sum to {miss[wrong[0]] + 1:.6g}, not 1. "
                "Give a probability for every class; if these are logits, say so."
            )


def _rounding(rows: Floats, miss: Floats) -> Floats:
    """How far from 1 the sum of each row can be for rounding alone."""
    single = np.ascontiguousarray(rows, np.float32)
    half = (single.astype(np.float16) == single).all(axis=1)
    bfloat = (single.view(np.uint32) & 0xFFFF == 0).all(axis=1)
    slack = np.where(bfloat, 2.0**-7, np.where(half, 2.0**-10, 0.0))
    # A zero may have been rounded down, but never up.
    rounded = np.where(miss > 0, np.count_nonzero(rows, axis=1), rows.shape[1])
    for decimals in range(6, 1, -1):
        printed = (np.abs(rows - rows.round(decimals)) < 1e-7).all(axis=1)
        slack = np.maximum(slack, printed * (rounded * 0.5 * 10.0**-decimals + 1e-7))
    return slack


def _refuse_rows(wrong: Any, values: Array, cause: str) -> None:
    if wrong.any():
        place = np.unravel_index(wrong.argmax(), wrong.shape)
        raise InputError(f"Row {place[0]}: {values[place]} {cause}. Correct or remove the row.")

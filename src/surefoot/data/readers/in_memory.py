"""Samples from Python: an (x, y) pair, a DataFrame or a list of strings; and npz files."""

import sys
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from surefoot.arrays import Array, Floats, as_array
from surefoot.data.corpus import Corpus, Part, row_ids
from surefoot.errors import InputError, shown, suggest
from surefoot.files.cache import digest
from surefoot.files.cells import MISSING, TEXT
from surefoot.files.npz import read_npz
from surefoot.files.tables import Table

_CHANNELS = (1, 3, 4)


def part_from_arrays(x: Any, y: Any) -> Part:
    inputs, labels = as_inputs(x), label_names(y)
    if len(inputs) != len(labels):
        raise InputError(
            f"There are {len(inputs):,} samples and {len(labels):,} labels. Give a label a sample."
        )
    return Part(inputs, labels, row_ids(len(labels)), digest(inputs))


def read_npz_corpus(path: Path) -> Corpus:
    arrays = read_npz(path, ("x_train", "y_train"))

    def part(split: str) -> Part | None:
        x, y = arrays.get(f"x_{split}"), arrays.get(f"y_{split}")
        if (x is None) != (y is None):
            raise InputError(f"{path} has only one of x_{split} and y_{split}. Save both.")
        return None if x is None else part_from_arrays(x, y)

    train = part_from_arrays(arrays["x_train"], arrays["y_train"])
    return Corpus(path.stem, train, part("val"), part("test"))


def as_inputs(x: Any) -> Array:
    """Features as float32; images channels-last, as uint8 where that loses nothing."""
    inputs = as_array(x, "samples")
    if inputs.ndim not in (2, 3, 4) or inputs.size == 0:
        raise InputError(
            f"The samples have shape {inputs.shape}. Give samples × features, samples × height × "
            "width, or images with a channel axis, and one sample at least."
        )
    inputs = _numbers(inputs)
    if inputs.ndim == 3:
        inputs = inputs[..., None]
    elif inputs.ndim == 4 and inputs.shape[3] not in _CHANNELS:
        channels_first = inputs.shape[1] in _CHANNELS or inputs.shape[1] < inputs.shape[3]
        inputs = inputs.transpose(0, 2, 3, 1) if channels_first else inputs
    dtype = np.uint8 if inputs.ndim == 4 and _are_bytes(inputs) else np.float32
    return np.require(inputs, dtype, ["C", "W"])


def _numbers(inputs: Array) -> Array:
    if inputs.dtype.kind in "biu":
        return inputs
    try:
        with np.errstate(over="ignore"):
            inputs = inputs.astype(np.float32, copy=False)
    except (ValueError, TypeError) as error:
        raise InputError(f"The samples are not all numbers ({error}). Encode them.") from error
    usable = np.isfinite(inputs).reshape(len(inputs), -1).all(axis=1)
    if not usable.all():
        raise InputError(
            f"Sample {usable.argmin()} holds NaN or infinity. Fill it in or remove it."
        )
    return inputs


def _are_bytes(inputs: Array) -> bool:
    if inputs.dtype == np.uint8:
        return True
    in_range = inputs.min() >= 0 and inputs.max() <= 255
    return bool(in_range and (inputs.astype(np.uint8) == inputs).all())


def label_names(y: Any) -> Array:
    labels = as_array(y, "labels")
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise InputError(
            f"The labels have shape {labels.shape}. Give one class a sample; for one-hot rows, "
            "y.argmax(1)."
        )
    if labels.dtype.kind == "f":
        whole = np.isfinite(labels) & (labels == np.round(labels))
        if not whole.all():
            raise InputError(
                f"Sample {whole.argmin()} has the label {labels[whole.argmin()]}, which is no "
                "class. Give whole numbers or names."
            )
        labels = labels.astype(np.int64)
    if labels.dtype.kind == "O":
        for row, label in enumerate(labels):
            if not isinstance(label, str | int | np.integer | np.bool_):
                raise InputError(f"Sample {row} has the label {label}. Label it or remove it.")
    return labels.astype(str)


@dataclass(frozen=True)
class Frame:
    frame: Any

    def __len__(self) -> int:
        return len(self.frame)

    @cached_property
    def columns(self) -> list[str]:
        return [str(name) for name in self.frame.columns]

    def take(self, rows: slice) -> "Frame":
        return Frame(self.frame.iloc[rows])

    def find(self, *names: str) -> str | None:
        for name in names:
            alike = (column for column in self.columns if column.lower() == name.lower())
            if (found := name if name in self.columns else next(alike, None)) is not None:
                return found
        return None

    def where(self, row: int) -> str:
        return f"Row {row}"

    def text(self, column: str) -> Array:
        values = self._column(column)
        pairs = zip(values.tolist(), values.array.isna().tolist(), strict=True)
        return np.array(["" if empty else _as_text(value) for value, empty in pairs], object)

    def numbers(self, column: str) -> Floats:
        numbers, wrong = self._numbers(column)
        if len(wrong):
            raise InputError(
                f"Row {wrong[0]}: {self.text(column)[wrong[0]]!r} in column {column!r} is not a "
                "number. Correct it."
            )
        return numbers

    def numbers_or_none(self, column: str) -> Floats | None:
        numbers, wrong = self._numbers(column)
        return None if len(wrong) else numbers

    def _numbers(self, column: str) -> tuple[Floats, Array]:
        """The numbers, and the rows that hold something else."""
        import pandas as pd

        values = self._column(column)
        if values.dtype.kind in "iuf":
            return values.to_numpy(np.float64, na_value=np.nan), np.empty(0, int)
        text = self.text(column)
        numbers = pd.to_numeric(pd.Series(text), errors="coerce").to_numpy(np.float64)
        gaps = np.flatnonzero(np.isnan(numbers)).tolist()
        return numbers, np.array([r for r in gaps if text[r].lower() not in MISSING], int)

    def _column(self, column: str) -> Any:
        found = self.find(column)
        if found is None:
            fix = suggest(column, self.columns)
            raise InputError(f"The DataFrame has no column {column!r}. {fix}")
        if self.columns.count(found) > 1:
            raise InputError(f"The DataFrame has two columns named {found!r}. Rename one.")
        return self._series[self.columns.index(found)]

    @cached_property
    def _series(self) -> list[Any]:
        return [series for _, series in self.frame.items()]


AnyTable: TypeAlias = Table | Frame


def table_name(table: AnyTable) -> str:
    return "The DataFrame" if isinstance(table, Frame) else shown(table.path)


def with_text(table: AnyTable, column: str, cells: list[str]) -> AnyTable:
    """The same rows, with only this column."""
    if isinstance(table, Frame):
        # As a file's cells, so that 1,200 is a number here too.
        table = Table(Path("The DataFrame"), {}, np.arange(len(table)), "row")
    return replace(table, by_name={column: np.array(cells, TEXT)})


def is_frame(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame)


def is_strings(value: Any) -> bool:
    """Whether this is a list, array or Series of texts or paths."""
    is_flat = isinstance(value, list | tuple) or getattr(value, "ndim", None) == 1
    return is_flat and any(isinstance(item, str | Path) for item in value)


def as_frame(samples: Any, column: str) -> Frame:
    """A DataFrame as it is; strings as one column of that name."""
    import pandas as pd

    return Frame(samples if is_frame(samples) else pd.DataFrame({column: list(samples)}))


def _as_text(value: Any) -> str:
    # pandas turns a column of whole numbers into floats when one cell is empty.
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()

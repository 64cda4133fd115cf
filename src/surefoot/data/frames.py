"""A pandas DataFrame, or a list of strings, behind the interface of a table from a file."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from surefoot.arrays import Array, Floats
from surefoot.errors import InputError, shown, suggest
from surefoot.files.tables import Table


@dataclass(frozen=True)
class Frame:
    frame: Any

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def columns(self) -> list[str]:
        return [str(name) for name in self.frame.columns]

    def find(self, *names: str) -> str | None:
        alike = (c for name in names for c in (name, *self.columns) if c.lower() == name.lower())
        return next((column for column in alike if column in self.columns), None)

    def where(self, row: int) -> str:
        return f"Row {row}"

    def text(self, column: str) -> Array:
        values = self._column(column)
        pairs = zip(values.tolist(), values.isna().tolist(), strict=True)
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
        return numbers, np.flatnonzero(np.isnan(numbers) & (text != ""))

    def _column(self, column: str) -> Any:
        found = self.find(column)
        if found is None:
            fix = suggest(column, self.columns)
            raise InputError(f"The DataFrame has no column {column!r}. {fix}")
        if self.columns.count(found) > 1:
            raise InputError(f"The DataFrame has two columns named {found!r}. Rename one.")
        return self.frame.iloc[:, self.columns.index(found)]


AnyTable: TypeAlias = Table | Frame


def table_name(table: AnyTable) -> str:
    return "The DataFrame" if isinstance(table, Frame) else shown(table.path)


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

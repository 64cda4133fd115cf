"""Tables from Python: a pandas or Polars frame, or a Series, dict or list that stands for one."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from surefoot.arrays import Array
from surefoot.errors import InputError
from surefoot.files.table import IN_MEMORY, INDEX, Table, cell_text

BY_KEY = "key"
"""The unit of a table whose index holds ids, where the data has such: a dict's keys do."""


def is_frame(value: Any) -> bool:
    return _is_a("DataFrame", value)


def is_series(value: Any) -> bool:
    return _is_a("Series", value)


def _is_a(kind: str, value: Any) -> bool:
    loaded = filter(None, map(sys.modules.get, ("pandas", "polars")))
    return isinstance(value, tuple(getattr(library, kind) for library in loaded))


def in_pandas(value: Any) -> Any:
    """A Polars frame or Series as pandas'. Anything else is returned as it is."""
    is_polars = (is_frame(value) or is_series(value)) and hasattr(value, "to_pandas")
    return value.to_pandas() if is_polars else value


def index_of(samples: Any) -> Any:
    """That of a pandas frame or Series, also as the x of a pair (x, y); else None."""
    samples = samples[0] if isinstance(samples, tuple) and len(samples) == 2 else samples
    return getattr(samples, "index", None) if is_frame(samples) or is_series(samples) else None


def are_records(value: Any) -> bool:
    return isinstance(value, list | tuple) and {isinstance(v, Mapping) for v in value} == {True}


def as_table(samples: Any, column: str = "") -> Table:
    """A frame's columns, or those of a list of dicts; or single values, as one such `column`."""
    import pandas as pd

    frame = in_pandas(samples)
    if is_series(frame):
        frame = frame.to_frame(column)
    elif not is_frame(frame):
        frame = pd.DataFrame(list(frame) if are_records(frame) else {column: list(frame)})
    by_name: dict[str, Array] = {}
    for name, values in frame.items():
        if str(name) in by_name:
            raise InputError(f"The DataFrame has two columns named {name!r}. Rename one.")
        is_numeric = isinstance(values.dtype, np.dtype) and values.dtype.kind in "iuf"
        by_name[str(name)] = values.to_numpy() if is_numeric else _as_text(values)
    categories = frozenset(str(name) for name, kind in frame.dtypes.items() if kind == "category")
    unit = BY_KEY if frame.index.name == "id" else "row"
    about = {} if index_of(samples) is None else {INDEX: frame.index.to_numpy()}
    places = np.arange(len(frame))
    return Table(IN_MEMORY, by_name, places, unit, categories=categories, about=about)


def _as_text(values: Any) -> Array:
    cells = zip(values.tolist(), values.isna().tolist(), strict=True)
    texts = ("" if is_empty else cell_text(value).strip() for value, is_empty in cells)
    return np.fromiter(texts, object, len(values))


def table_of(given: Any, column: str = "label") -> Table:
    """Whatever pandas makes a frame of. Single values go into that `column`.

    >>> table_of({7: "cat", 9: "dog"}).text("label").tolist()
    ['cat', 'dog']
    """
    import pandas as pd

    if isinstance(given, Table):
        return given
    if isinstance(given, Mapping) and all(map(pd.api.types.is_scalar, given.values())):
        return replace(as_table(pd.Series(given, dtype=object), column), unit=BY_KEY)
    if is_frame(given) or is_series(given):
        return as_table(given, column)
    parts = given.values() if isinstance(given, Mapping) else ()
    have_index = {isinstance(own, Mapping | pd.Series) for own in parts}
    if len(have_index) > 1:
        raise InputError("it mixes lists, which go by order, with Series or dicts. Give one kind.")
    try:
        frame = pd.DataFrame(given)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"it takes a path, a DataFrame, a dict or a list. This {type(given).__name__} makes "
            f"no table ({error})"
        ) from None
    table = as_table(frame[0] if [*frame] == [0] else frame, column)
    return table if any(have_index) else replace(table, about={})

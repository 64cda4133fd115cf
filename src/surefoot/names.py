"""When two names mean the same class, id or column."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from functools import cached_property
from typing import Any

import numpy as np

from surefoot.arrays import Array, Integers

# What autocorrection puts in place of plain marks, and characters that nobody sees.
_PLAIN = str.maketrans("‘’“”–‐‑−", "''\"\"----", "\u00ad\u200b\u200e\u200f\u2060\ufeff")


def name_of(value: Any) -> str:
    """A label as text. 3, 3.0 and "3.0" are one class; "007" is another than "7"."""
    if type(value) is int or (type(value) is str and value.isascii() and "." not in value):
        return str(value)
    if value is None or type(value).__name__ == "NAType" or value != value:
        return ""
    text = unicodedata.normalize("NFC", value.decode() if isinstance(value, bytes) else str(value))
    whole = re.fullmatch(r"(-?\d+)\.0+", text)
    return whole[1] if whole else text


def in_order(names: Any) -> tuple[str, ...]:
    """Whole numbers by value, then text."""
    return tuple(
        sorted(names, key=lambda n: (0, int(n), n) if re.fullmatch(r"-?\d{1,18}", n) else (1, 0, n))
    )


def spelling_key(name: str) -> str:
    """Equal for names that look alike, or that pandas and spreadsheets turn into each other."""
    name = " ".join(unicodedata.normalize("NFC", name).translate(_PLAIN).split())
    if whole := re.fullmatch(r"(?:\+|-(?=0(?:\.0+)?$))?(-?\d+)(?:\.0+|,00?)?", name):
        return whole[1]
    return name.lower() if name.lower() in ("true", "false") else name


def one_spelling(counts: Mapping[str, int]) -> dict[str, str]:
    """For each `spelling_key` of these names, the shortest name, or else the commonest."""
    chosen: dict[str, str] = {}
    for name in sorted(counts, key=lambda name: (len(name), -counts[name], name)):
        chosen.setdefault(spelling_key(name), name)
    return chosen


@dataclass(frozen=True)
class Names:
    """Finds a name also as a spreadsheet rewrites it: 007 as 7, 1 as 1.0, True as TRUE."""

    names: Sequence[str]

    def find(self, cell: str) -> int | None:
        found = self._exact.get(cell)
        return self._loose.get(_loosely(cell)) if found is None else found

    def codes(self, cells: Array | list[str]) -> Integers:
        """With -1 for a cell that is none of the names."""
        cells = cells if isinstance(cells, list) else cells.tolist()
        found = {cell: self.find(cell) for cell in set(cells)}
        return np.array([-1 if found[c] is None else found[c] for c in cells], int)

    def spelled(self, cell: str) -> str:
        """As among the names, or else as it is."""
        return cell if (found := self.find(cell)) is None else self.names[found]

    @cached_property
    def _exact(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    @cached_property
    def _loose(self) -> dict[str | Decimal, int]:
        keys = [_loosely(name) for name in self.names]
        counts = Counter(keys)
        return {key: index for index, key in enumerate(keys) if counts[key] == 1}


def _loosely(name: str) -> str | Decimal:
    name = spelling_key(name).removeprefix("'").casefold()
    try:
        number = Decimal(name)
    except InvalidOperation:
        return name
    return number if number.is_finite() else name


def folded(name: str) -> str:
    """Equal for names of columns that differ in case, spaces and hyphens."""
    return re.sub(r"[\s_-]+", "_", name.casefold())

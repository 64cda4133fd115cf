"""When two names mean the same class, id or column."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from functools import cached_property
from typing import Any

import numpy as np

from surefoot.arrays import Array, Integers

# What autocorrection puts in place of plain marks, and characters that nobody sees.
_PLAIN = str.maketrans(
    "‘’“”„«»–‐‑−", "''" + '"' * 5 + "-" * 4, "\u00ad\u200b\u200e\u200f\u2060\ufeff"
)
_WRAPPED = re.compile(
    r"""(?P<mark>[*_`"']{1,3})(?P<inside>.+)(?P=mark)|(?P<sentence>.*[^.])[.。]"""
    r"|<(?P<tag>\w+)>(?P<tagged>.+)</(?P=tag)>|[(\[]?(?P<bracketed>[^\W\d][^()\[\],]*)[)\]]"
    r"|(?:#+ |- (?=[^\W\d])|\**(?i:label|answer|category)\**:(?:\*\* )?)(?P<headed>.+)"
)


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


def bare(name: str) -> str:
    """Without the quotes, Markdown and full stop that a language model puts around an answer.

    >>> [bare(name) for name in ('**"bug"**.', "Label: bug", "***", "C++")]
    ['bug', 'bug', '***', 'C++']
    """
    while any(map(str.isalnum, name)) and (found := _WRAPPED.fullmatch(name)):
        name = found[found.lastgroup or 0].strip()
    return name


def spelling_key(name: str) -> str:
    """Equal for names that look alike, or that pandas and spreadsheets turn into each other."""
    name = bare(" ".join(unicodedata.normalize("NFC", name).translate(_PLAIN).split()))
    if whole := re.fullmatch(r"(?:\+|-(?=0(?:\.0+)?$))?(-?\d+)(?:\.0+|,00?)?", name):
        return whole[1]
    return name.lower() if name.lower() in ("true", "false") else name


def label_key(name: str) -> str:
    """Also equal for `Card arrival` and `card_arrival`. A single letter keeps its case."""
    key = unicodedata.normalize("NFKC", spelling_key(name))
    return re.sub(r"(?<=[^\W\d])[ _-](?=[^\W\d])", " ", key.casefold()) if key[1:] else key


def one_spelling(
    counts: Mapping[str, int], key: Callable[[str], str] = spelling_key
) -> dict[str, str]:
    """For each `key` of these names, the shortest name, or else the commonest."""
    chosen: dict[str, str] = {}
    for name in sorted(counts, key=lambda name: (len(name), -counts[name], name)):
        chosen.setdefault(key(name), name)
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
    name = label_key(name).removeprefix("'").casefold()
    try:
        number = Decimal(name)
    except InvalidOperation:
        return name
    return number if number.is_finite() else name


_CODE = re.compile(r"(\d+)(?:\.(\d*))?", re.ASCII)


def code_widths(names: Collection[str]) -> tuple[int, int] | None:
    """The digits before and after the point with which `padded` gives these codes back.

    None if there are no codes, or if zeros alone tell two of them apart.
    """
    codes = [found for name in names if (found := _CODE.fullmatch(name))]
    if not codes or len({padded(code[0], 1, 0) for code in codes}) < len(codes):
        return None
    return min(len(code[1]) for code in codes), min(len(code[2] or "") for code in codes)


def padded(name: str, digits: int, decimals: int) -> str:
    """A code as it was before pandas or a spreadsheet took it for a number.

    >>> padded("2116.0", 5, 0), padded("02116", 4, 0), padded("250.1", 3, 2), padded("V57", 3, 2)
    ('02116', '2116', '250.10', 'V57')
    """
    if not (found := _CODE.fullmatch(name)):
        return name
    fraction = (found[2] or "").rstrip("0").ljust(decimals, "0")
    return f"{found[1].lstrip('0').zfill(digits)}.{fraction}".removesuffix(".")


def folded(name: str) -> str:
    """Equal for names of columns that differ in case, spaces and hyphens."""
    return re.sub(r"[\s_-]+", "_", name.casefold())

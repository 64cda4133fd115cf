"""What a cell's text means: numbers as people write them, and text that is no formula."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

TEXT = np.dtypes.StringDType()

_SHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
NO_VALUE = frozenset(("", "nan", "nat", "null", "<na>", "\\n", *_SHEET_ERRORS))
MISSING = NO_VALUE | {"na", "n/a", "n.a.", "none", "?", ".", "-", "--", "–", "—"}
"""A missing cell, in lower case. Programs write the first set; the rest can also be real names."""

FORMULA = re.compile(r"'*[=+\-@\t\r]")


def _number_pattern(mark: str, thousands: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{thousands} '’]\d{{3}})+"
    whole += r"|[1-9]\d?(?:,\d\d)+,\d{3}" * (thousands == ",")  # India's 12,34,567
    digits = rf"(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+"
    return re.compile(rf"([+-]?(?:{digits}))(?:e([+-]?\d{{1,4}}))? ?(%?)", re.ASCII)


NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_TO_PLAIN = {".": str.maketrans("", "", ", '’"), ",": str.maketrans(",", ".", ". '’")}


def number(cell: str, mark: str) -> float | None:
    """The cell's value where `mark` is the decimal mark; NaN if it is missing, None if it is text.

    >>> number("1.234,5", ","), number("12.5 %", "."), number("0,5", ".")
    (1234.5, 0.125, None)
    """
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("−", "-")
    cell = cell.lower()
    if match := NUMBER[mark].fullmatch(cell):
        digits, exponent, percent = match.groups()
        return float(f"{digits.translate(_TO_PLAIN[mark])}e{int(exponent or 0) - 2 * len(percent)}")
    if cell in MISSING:
        return np.nan
    return float(cell) if re.fullmatch(r"[+-]?inf(inity)?", cell) else None


def numbers(cells: list[str], mark: str) -> list[float]:
    """The values, up to the first cell that is text."""
    joined = "".join(cells)
    # A short cut. Python reads 1_2 as 12, and knows only the point.
    if "_" not in joined and (mark == "." or "." not in joined):
        with suppress(ValueError):
            if mark == "." and all(cells):
                return [*map(float, cells)]
            return [float(cell.replace(mark, ".") or "nan") for cell in cells]
    return list(iter((number(cell, mark) for cell in cells).__next__, None))


def is_number(cell: str) -> bool:
    return any(number(cell.strip(), mark) is not None for mark in ".,")


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that these cells prove, if they prove just one. 1,234 proves neither."""
    marked = (cell.strip() for cell in cells if len(cell) < 40 and ("," in cell or "." in cell))
    proven = {"".join(m for m in ".," if number(c, m) is not None) for c in marked} & {".", ","}
    return proven.pop() if len(proven) == 1 else None

"""A table's rows as features between 0 and 1."""

import functools
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np

from surefoot.arrays import Array, Floats
from surefoot.data.corpus import Columns, as_tuples
from surefoot.data.encoder import Encoder
from surefoot.data.raw import Raw
from surefoot.errors import InputError, listing
from surefoot.features.terms import PADDING, Terms
from surefoot.files.cells import MISSING
from surefoot.privacy import fewest_to_spell_out, masked, rounded_edges
from surefoot.shares import group_numbers

_STEPS = 16
_STEPS_IN_ALL = 1024
_MOST_RAMP_VALUES = 1 << 28
"""A table of millions of rows gets fewer ramps a number, to fit in memory."""
USUAL_LEVELS, _MOST_LEVELS = 256, 4096
"""A category keeps the first number of levels, and up to the second where memory allows."""
_TERMS = 2048
_AS_BOOLEAN = {"0": "false", "1": "true", "0.0": "false", "1.0": "true"}
_FLAGS_BESIDE_A_CODE = 32
_UNKNOWN = "The model ignores categories that it has not learned"
_MISSING = "Numbers that training never lacked are missing, and count as its median"
_BEYOND = "Many numbers or dates lie outside the range of training, and count as its nearest end"
_FIXES = {
    _UNKNOWN: "They were rare in training, or are spelled differently here.",
    _MISSING: "Fill them in where you can.",
    _BEYOND: "Check their unit and their decimal mark, or train on newer data.",
}
# New data always has a few extremes.
_USUAL_SHARES = {_BEYOND: 0.1}


@dataclass(frozen=True)
class TableFeatures(Encoder):
    """The encoder of tables.

    A number becomes one ramp for each stretch between two quantiles, so that neither its scale nor
    an outlier matters, and a flag for an empty cell. A category becomes one flag for each level
    that training saw twice; any other level raises none. Text becomes a flag for each common term.
    """

    block = 2048
    numbers: dict[str, dict[str, Any]]
    categories: dict[str, list[str]]
    terms: dict[str, Any] | None
    coded: tuple[str, ...] = field(default=(), kw_only=True)
    """Categories with very many levels. Only their first have flags, and a code follows last."""

    @classmethod
    def fit(cls, train: Raw, columns: Columns, groups: Array | None = None) -> "TableFeatures":
        numbers = max(1, len(columns.numbers))
        most = min(len(train) // 100, _MOST_RAMP_VALUES // (len(train) * numbers))
        steps = int(np.clip(min(_STEPS_IN_ALL // numbers, most), 2, _STEPS))
        terms = Terms.fit(train, columns.texts, groups, _TERMS, False) if columns.texts else None
        wide = sum(len(set(train.cells[name])) > USUAL_LEVELS for name in columns.categories)
        room = _MOST_RAMP_VALUES // (len(train) * max(1, wide))
        levels = int(np.clip(room, USUAL_LEVELS, _MOST_LEVELS))
        fitted = cls(
            {name: _describe(train.numbers[name], steps) for name in columns.numbers},
            {
                name: _common_levels(train.cells[name], groups, levels)
                for name in columns.categories
            },
            asdict(terms) if terms else None,
        )
        if not fitted.encode(train.take(np.arange(1))).size:
            raise InputError(
                "Every column is constant or has no value twice, so there is nothing to learn. "
                "Give more rows or other columns."
            )
        return fitted

    def with_codes(self) -> Self:
        """For learners that take `trailing_codes`, and so need no dense flag for each level."""
        wide = (name for name, levels in self.categories.items() if len(levels) > USUAL_LEVELS)
        return replace(self, coded=(*wide,))

    @property
    def trailing_codes(self) -> tuple[int, ...]:
        return tuple(len(self.categories[name]) - _FLAGS_BESIDE_A_CODE for name in self.coded)

    @functools.cached_property
    def flag_counts(self) -> dict[str, int]:
        coded = dict.fromkeys(self.coded, _FLAGS_BESIDE_A_CODE)
        return {name: len(levels) for name, levels in self.categories.items()} | coded

    def encode(self, raw: Raw) -> Array:
        positions = self.positions(raw)
        ramps, flags, terms = self.blocks(raw, positions)
        columns = [*ramps, *flags, *terms, *self.codes(positions)]
        return np.concatenate(columns, axis=1, dtype=np.float32, casting="unsafe")

    def positions(self, raw: Raw) -> dict[str, Array]:
        return {
            n: level_positions(raw.cells[n], own)[:, None] for n, own in self.categories.items()
        }

    def codes(self, positions: dict[str, Array]) -> list[Array]:
        """From 1 for the first level that has no flag; 0 for the others."""
        return [(positions[name] + 1 - _FLAGS_BESIDE_A_CODE).clip(0) for name in self.coded]

    def examples(self, rows: int, width: int) -> dict[str, Array]:
        """Within the ranges of training."""
        random = np.random.default_rng(rows)
        numbers = {n: random.choice(about["edges"], rows) for n, about in self.numbers.items()}
        cells = {n: random.choice([*levels, ""], rows) for n, levels in self.categories.items()}
        for name in self.terms["columns"] if self.terms else ():
            cells[name] = random.choice([*(self.terms or {})["vocabulary"], ""], rows)
        cells |= {name: values.astype(str) for name, values in numbers.items()}
        return {"features": self.encode(Raw(cells=cells, numbers=numbers))}

    def blocks(
        self, raw: Raw, positions: dict[str, Array], with_ramps: bool = True
    ) -> tuple[list[Array], list[Array], list[Array]]:
        """Those of the numbers, the categories and the text."""
        numbers, terms = self.numbers.items() if with_ramps else (), self.text_encoder
        return (
            [_ramps(raw.numbers[name], **about) for name, about in numbers],
            [_flags(positions[name], count) for name, count in self.flag_counts.items()],
            [_flags(terms.encode(raw), terms.size)] if terms else [],
        )

    def sources(self, width: int) -> Array:
        return np.array([name for names in (*self._sources(), self.coded) for name in names])

    def _sources(self) -> tuple[list[str], list[str], list[str]]:
        """As `blocks`. Several columns of text count as one."""
        ramps = {n: len(own["edges"]) - 1 + own["flags_empty"] for n, own in self.numbers.items()}
        terms = self.text_encoder
        return (
            [name for name, count in ramps.items() for _ in range(count)],
            [name for name, count in self.flag_counts.items() for _ in range(count)],
            [" and ".join(terms.columns)] * terms.size if terms else [],
        )

    def spread(self, values: Array) -> Floats:
        """The own spread of flags and ramps would make the rare ones huge."""
        is_flag = (values.min(axis=0) >= 0) & (values.max(axis=0) <= 1)
        return np.where(is_flag, 0.5, super().spread(values))

    def strange_cells(self, raw: Raw) -> Iterator[tuple[str, str, Array]]:
        for name, levels in self.categories.items():
            yield _UNKNOWN, name, level_positions(raw.cells[name], levels) == PADDING
        for name, about in self.numbers.items():
            values, edges = raw.numbers[name], about["edges"]
            yield _BEYOND, name, (values < edges[0]) | (values > edges[-1])
            if not about["flags_empty"]:
                yield _MISSING, name, np.isnan(values)

    @functools.cached_property
    def text_encoder(self) -> Terms | None:
        return Terms(**as_tuples(self.terms)) if self.terms else None


def level_positions(cells: Array, levels: list[str]) -> Array:
    """A cell that is no level takes the first that differs only in case or in Unicode form."""
    exact, loose = _positions(tuple(levels))

    def position(cell: str) -> int:
        for found in (exact.get(cell), exact.get(_level(cell)), loose.get(_folded(cell))):
            if found is not None:
                return found
        return exact.get(masked(_folded(cell)), exact.get(_AS_BOOLEAN.get(cell, "?"), PADDING))

    texts = cells.tolist()
    found = {cell: position(cell) for cell in set(texts)}
    return np.fromiter(map(found.__getitem__, texts), np.int64, len(texts))


@functools.lru_cache(256)
def _positions(levels: tuple[str, ...]) -> tuple[dict[str, int], dict[str, int]]:
    exact = {level: index for index, level in enumerate(levels)}
    return exact, {_folded(level): index for level, index in reversed(exact.items())}


def _describe(values: Floats, steps: int) -> dict[str, Any]:
    known = values[np.isfinite(values)]
    known = known if len(known) else np.zeros(1)
    shares = np.linspace(0, 1, steps + 1)
    edges = np.unique(np.quantile(known, shares, method="nearest"))
    if len(edges) <= steps / 2:
        # Where one value fills most rows, the quantiles miss all the others.
        edges = np.union1d(edges, np.quantile(np.unique(known), shares, method="nearest"))
    return {
        "edges": (edges := rounded_edges(edges, known)).tolist(),
        "median": float(edges[np.abs(edges - np.median(known)).argmin()]),
        "flags_empty": bool(np.isnan(values).any()),
    }


def _ramps(values: Floats, edges: list[float], median: float, flags_empty: bool) -> Array:
    empty = np.isnan(values)[:, None]
    ramps = (np.where(empty, median, values[:, None]) - edges[:-1]) / np.diff(edges)
    return np.concatenate([ramps.clip(0, 1), empty[:, :flags_empty]], axis=1)


def _common_levels(cells: Array, groups: Array | None, most: int) -> list[str]:
    """One that few rows have, or few groups, is masked."""
    signs = {"-"} if "+" in cells else set()
    level_of = {cell: cell if cell in signs else _level(cell) for cell in set(cells)}
    counts = spread = Counter(map(level_of.__getitem__, cells))
    if groups is not None:
        spread = Counter(
            level_of[cell] for cell, _ in {*zip(cells, group_numbers(groups), strict=True)}
        )
    fewest = fewest_to_spell_out(spread.total())
    levels = (level for level, count in counts.most_common(most) if count > 1)
    return [
        *dict.fromkeys(v if spread[v] >= fewest or not v else masked(_folded(v)) for v in levels)
    ]


def _level(cell: str) -> str:
    """Spelled as pandas and a spreadsheet would both leave it."""
    lower = cell.lower()
    return "" if lower in MISSING else lower if lower in ("true", "false") else cell


def _folded(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).casefold()


def _flags(positions: Array, count: int) -> Array:
    flags = np.zeros((len(positions), count + 1), bool)
    # Padding and unknown terms land in the spare last column.
    np.put_along_axis(flags, positions.clip(PADDING, count), True, axis=1)
    return flags[:, :count]


class StrangeCells:
    """Counts them over the blocks of a table."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._rows = 0
        self._counts = Counter[tuple[str, str]]()
        self._examples: dict[tuple[str, str], str] = {}

    def add(self, raw: Raw) -> None:
        self._rows += len(raw)
        for kind, column, is_strange in self._encoder.strange_cells(raw):
            if is_strange.any():
                self._counts[kind, column] += int(is_strange.sum())
                self._examples.setdefault((kind, column), raw.cells[column][is_strange.argmax()])

    def notes(self) -> Iterator[str]:
        for kind, fix in _FIXES.items():
            places = [
                f"{column!r} in {count:,} of {self._rows:,} rows"
                + (f" (such as {cell[:40]!r})" if (cell := self._examples[of, column]) else "")
                for (of, column), count in self._counts.most_common()
                if of == kind and count > _USUAL_SHARES.get(kind, 0) * self._rows
            ]
            if places:
                yield f"{kind}: {listing(places, 4)}. {fix}"

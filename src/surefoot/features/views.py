"""Encoders that give several views of a sample side by side, for the members of a blend."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from surefoot.arrays import Array
from surefoot.data.corpus import Columns
from surefoot.data.encoder import Effort, Encoder
from surefoot.data.raw import Raw
from surefoot.features.table_columns import USUAL_LEVELS, TableFeatures, level_positions
from surefoot.features.terms import Terms
from surefoot.files.array_cache import scratch_array

_MOST_RAMPED_ROWS = 200_000
_FURTHEST_SCORE = 5.0
_LARGEST = 1e38
"""About the most that float32 holds."""


@dataclass(frozen=True)
class TableViews(TableFeatures):
    """A table's row as: category codes, numbers, term flags, category flags, ramps, scores.

    Trees take numbers as they are, with NaN where training had empty cells too. A score is a
    number in standard deviations from its mean, cut off at five.
    """

    moments: dict[str, list[float]] = field(default_factory=dict)
    """Each number's mean and standard deviation."""
    has_ramps: bool = True

    @classmethod
    def fit(cls, train: Raw, columns: Columns, groups: Array | None = None) -> "TableViews":
        moments = {}
        for name in columns.numbers:
            known = train.numbers[name][np.isfinite(train.numbers[name])]
            known = known.clip(-_LARGEST, _LARGEST)
            moments[name] = (
                [float(known.mean()), float(known.std()) or 1.0] if len(known) else [0.0, 1.0]
            )
        plain = TableFeatures.fit(train, columns, groups)
        has_ramps = len(train) <= _MOST_RAMPED_ROWS
        return cls(plain.numbers, plain.categories, plain.terms, moments, has_ramps)

    @cached_property
    def views(self) -> dict[str, slice]:
        codes, flags = len(self.categories), sum(map(len, self.categories.values()))
        numbers, terms = len(self.numbers), self.text_encoder.size if self.text_encoder else 0
        return {
            "codes": slice(0, codes + numbers + terms),
            "numbers": slice(codes, codes + numbers + terms + flags),
            "smooth": slice(codes + numbers, None),
        }

    @property
    def code_columns(self) -> int:
        return len(self.categories)

    def sources(self, width: int) -> Array:
        (ramps, flags, terms), numbers = self._sources(), self.numbers
        return np.array(
            [*self.categories, *numbers, *terms, *flags, *ramps * self.has_ramps, *numbers]
        )

    def examples(self, rows: int, width: int) -> dict[str, Array]:
        return {"features": self.encode(self.made_up_rows(rows))}

    def made_up_rows(self, count: int) -> Raw:
        """Within the ranges of training."""
        random = np.random.default_rng(count)
        numbers = {n: random.choice(about["edges"], count) for n, about in self.numbers.items()}
        cells = {n: random.choice([*levels, ""], count) for n, levels in self.categories.items()}
        for name in self.terms["columns"] if self.terms else ():
            cells[name] = random.choice([*(self.terms or {})["vocabulary"], ""], count)
        return Raw(cells={n: v.astype(str) for n, v in numbers.items()} | cells, numbers=numbers)

    def encode(self, raw: Raw) -> Array:
        codes, values, scores = [], [], []
        for name, levels in self.categories.items():
            found = level_positions(raw.cells[name], levels)
            codes.append(np.where(found < 0, max(USUAL_LEVELS, len(levels)), found))
        for name, about in self.numbers.items():
            given, (mean, spread) = raw.numbers[name], self.moments[name]
            filled = np.where(np.isnan(given), about["median"], given)
            values.append((given if about["flags_empty"] else filled).clip(-_LARGEST, _LARGEST))
            scores.append(((filled - mean) / spread).clip(-_FURTHEST_SCORE, _FURTHEST_SCORE))
        ramps, flags, terms = self.blocks(raw, with_ramps=self.has_ramps)
        columns = [
            *(c[:, None] for c in codes + values),
            *terms,
            *flags,
            *ramps,
            *(s[:, None] for s in scores),
        ]
        return np.concatenate(columns, axis=1, dtype=np.float32, casting="unsafe")


@dataclass(frozen=True)
class TextViews(Encoder):
    """A text as the positions of its terms, and then a pretrained model's features."""

    block = 512
    terms: Terms
    pretrained: Encoder

    @property
    def views(self) -> dict[str, slice]:
        return {"terms": slice(0, self.terms.width), "features": slice(self.terms.width, None)}

    def encode(self, raw: Raw, features: Array | None = None) -> Array:
        features = self.pretrained.encode(raw) if features is None else features
        return np.concatenate([self.terms.encode(raw), features], axis=1, dtype=np.float32)

    def encode_all(self, raw: Raw, key: str, effort: Effort) -> Array:
        features = self.pretrained.encode_all(raw, key, effort)
        blocks = np.array_split(np.arange(len(features)), 1 + len(features) // self.block)
        return scratch_array(self.encode(raw.take(rows), features[rows]) for rows in blocks)

    def view(self, name: str, inputs: Array) -> tuple[Encoder, Array]:
        inputs = inputs[:, self.views[name]]
        return (
            (self.terms, inputs.astype(np.int32)) if name == "terms" else (self.pretrained, inputs)
        )

    @property
    def pretrained_part(self) -> Any:
        return self.pretrained

    def to_dict(self) -> dict[str, Any]:
        return {"kind": "TextViews"} | {name: own.to_dict() for name, own in vars(self).items()}

    def preprocessing(self) -> dict[str, Any]:
        return self.to_dict() | {"pretrained": self.pretrained.preprocessing()}

    def examples(self, rows: int, width: int) -> dict[str, Array]:
        return self.terms.examples(rows, self.terms.width) | self.pretrained.examples(rows, width)

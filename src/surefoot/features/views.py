"""Encoders that give several views of a sample side by side, for the members of a blend."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from surefoot.arrays import Array
from surefoot.data.corpus import Columns
from surefoot.data.encoder import Effort, Encoder
from surefoot.data.raw import Raw
from surefoot.features.table_columns import USUAL_LEVELS, TableFeatures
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
        codes, flags = len(self.categories), sum(self.flag_counts.values())
        numbers, terms = len(self.numbers), self.text_encoder.size if self.text_encoder else 0
        return {
            "codes": slice(0, codes + numbers + terms),
            "numbers": slice(codes, codes + numbers + terms + flags),
            "dense": slice(codes + numbers, -len(self.coded) or None),
            "smooth": slice(codes + numbers, None),
        }

    @property
    def code_columns(self) -> int:
        return len(self.categories)

    def sources(self, width: int) -> Array:
        (ramps, flags, terms), numbers = self._sources(), self.numbers
        return np.array(
            [
                *self.categories,
                *numbers,
                *terms,
                *flags,
                *ramps * self.has_ramps,
                *numbers,
                *self.coded,
            ]
        )

    def encode(self, raw: Raw) -> Array:
        codes, values, scores, positions = [], [], [], self.positions(raw)
        for name, levels in self.categories.items():
            found = positions[name][:, 0]
            codes.append(np.where(found < 0, max(USUAL_LEVELS, len(levels)), found))
        for name, about in self.numbers.items():
            given, (mean, spread) = raw.numbers[name], self.moments[name]
            filled = np.where(np.isnan(given), about["median"], given)
            values.append((given if about["flags_empty"] else filled).clip(-_LARGEST, _LARGEST))
            scores.append(((filled - mean) / spread).clip(-_FURTHEST_SCORE, _FURTHEST_SCORE))
        ramps, flags, terms = self.blocks(raw, positions, with_ramps=self.has_ramps)
        columns = [
            *(c[:, None] for c in codes + values),
            *terms,
            *flags,
            *ramps,
            *(s[:, None] for s in scores),
            *self.codes(positions),
        ]
        return np.concatenate(columns, axis=1, dtype=np.float32, casting="unsafe")


@dataclass(frozen=True)
class TextViews(Encoder):
    """A text as the positions of its terms, perhaps its tokens, and pretrained features."""

    block = 2048
    terms: Terms
    pretrained: Any
    has_tokens: bool = False

    @property
    def views(self) -> dict[str, slice]:
        width = self.terms.width
        if not self.has_tokens:
            return {"terms": slice(0, width), "features": slice(width, None)}
        end = width + self.pretrained.most_tokens
        return {"terms": slice(0, width), "tokens": slice(width, end), "features": slice(end, None)}

    def encode(self, raw: Raw, features: Array | None = None) -> Array:
        features = self.pretrained.encode(raw) if features is None else features
        return self._joined(raw, self.terms.encode(raw), features)

    def encode_unless(self, raw: Raw, skips: Callable[[Array], Array]) -> Array:
        terms = self.terms.encode(raw)
        needed = np.flatnonzero(~skips(terms))
        found = self.pretrained.encode(raw.take(needed if len(needed) else np.arange(1)))
        features = np.zeros((len(raw), found.shape[1]), np.float32)
        features[needed] = found[: len(needed)]
        return self._joined(raw, terms, features)

    def _joined(self, raw: Raw, terms: Array, features: Array) -> Array:
        tokens = [self.pretrained.preprocess(raw)] if self.has_tokens else []
        return np.concatenate([terms, *tokens, features], axis=1, dtype=np.float32)

    def encode_all(self, raw: Raw, key: str, effort: Effort) -> Array:
        features = self.pretrained.encode_all(raw, key, effort)
        blocks = np.array_split(np.arange(len(features)), 1 + len(features) // self.block)
        return scratch_array(self.encode(raw.take(rows), features[rows]) for rows in blocks)

    def view(self, name: str, inputs: Array) -> tuple[Encoder, Array]:
        inputs = inputs[:, self.views[name]]
        if name == "features":
            return self.pretrained, inputs
        own = self.terms if name == "terms" else replace(self.pretrained, frozen=False)
        return own, inputs.astype(np.int32)

    @property
    def pretrained_part(self) -> Any:
        return self.pretrained

    def to_dict(self) -> dict[str, Any]:
        parts = {"terms": self.terms.to_dict(), "pretrained": self.pretrained.to_dict()}
        return {"kind": "TextViews"} | parts | {"has_tokens": self.has_tokens}

    def preprocessing(self) -> dict[str, Any]:
        return self.to_dict() | {"pretrained": self.pretrained.preprocessing()}

    def examples(self, rows: int, width: int) -> dict[str, Array]:
        tokens: dict[str, Array] = self.pretrained.examples(rows, width)
        return self.terms.examples(rows, self.terms.width) | tokens

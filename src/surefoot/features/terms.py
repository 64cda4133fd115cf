"""Text as the set of its terms: words, pairs of words, and pieces of words."""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

import numpy as np

from surefoot.arrays import Array
from surefoot.data.corpus import Raw

VOCABULARY = 1 << 15
PADDING = -1
_MOST_TERMS = 1024
_TEXTS_FOR_VOCABULARY = 50_000
# Chinese and Japanese put no spaces between words, so each of their characters counts as one.
_WORD = re.compile(r"[^\W\u3040-\u30ff\u3400-\u9fff]+|\S")


@dataclass(frozen=True)
class Terms:
    """The encoder that gives each text's terms as positions in a vocabulary."""

    block: ClassVar[int] = 1024
    columns: tuple[str, ...]
    vocabulary: tuple[str, ...]
    width: int

    @classmethod
    def fit(
        cls, train: Raw, columns: tuple[str, ...], size: int = VOCABULARY, pieces: bool = True
    ) -> "Terms":
        texts = train.texts(columns)
        counts: Counter[str] = Counter()
        lengths = []
        for text in texts[:: 1 + len(texts) // _TEXTS_FOR_VOCABULARY]:
            found = [term for term in terms(text) if pieces or not term.startswith("\t")]
            counts.update(found)
            lengths.append(len(found))
        vocabulary = tuple(term for term, count in counts.most_common(size) if count > 1)
        width = int(np.clip(np.quantile(lengths, 0.99), 64, _MOST_TERMS))
        return cls(columns, vocabulary, width)

    def encode(self, raw: Raw) -> Array:
        positions, known = np.full((len(raw), self.width), PADDING, np.int32), self._positions
        for row, text in enumerate(raw.texts(self.columns)):
            found = [known[term] for term in terms(text) if term in known][: self.width]
            positions[row, : len(found)] = found
        return positions

    @functools.cached_property
    def _positions(self) -> dict[str, int]:
        return {term: position for position, term in enumerate(self.vocabulary)}


def terms(text: str) -> Iterable[str]:
    r"""Each term once, words first. Stored runs depend on this, so it never changes.

    >>> list(terms("Go on"))
    ['go', 'on', 'go on', '\t go', '\tgo ', '\t go ', '\t on', '\ton ', '\t on ']
    """
    words = _WORD.findall(unicodedata.normalize("NFKC", text).casefold())
    found = [*words, *map(" ".join, pairwise(words))]
    for word in words:
        found += _pieces(word)
    return dict.fromkeys(found)


@functools.lru_cache(1 << 15)
def _pieces(word: str) -> list[str]:
    padded = f" {word[:40]} "
    return [f"\t{padded[i : i + n]}" for n in (3, 4) for i in range(len(padded) - n + 1)]

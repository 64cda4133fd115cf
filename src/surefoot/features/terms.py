"""Text as the set of its terms: words, pairs of words, and pieces of words."""

import functools
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise, repeat

import numpy as np

from surefoot.arrays import Array
from surefoot.data.encoder import Encoder
from surefoot.data.raw import Raw
from surefoot.decisions.unfamiliar import UNKNOWN_TERM
from surefoot.privacy import checksum, fewest_to_spell_out

VOCABULARY = 1 << 15
PADDING = -1
_VERSION = 2
_MOST_TERMS = 1024
_RARE_TERMS_A_PLACE, _MOST_RARE_TERMS_A_PLACE = 2, 4
_TEXTS_FOR_VOCABULARY = 50_000
# Chinese and Japanese put no spaces between words, so each of their characters counts as one.
_WORD = re.compile(r"[^\W\u3040-\u30ff\u3400-\u9fff]+|\S")
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]")
_COMMON_IN_ENGLISH = frozenset(
    re.findall(
        r"\w+",
        "the of and to is that it for you my with what how this are not have be on can at from",
    )
)


@dataclass(frozen=True)
class Terms(Encoder):
    """The encoder that gives each text's terms as positions in a vocabulary.

    Only common terms are in it. A rare one could be someone's name, so all others share some
    further positions, by their checksum. Without such positions they come last, as
    `UNKNOWN_TERM`.
    """

    block = 1024
    columns: tuple[str, ...]
    vocabulary: tuple[str, ...]
    width: int
    version: int = 1
    """Which of the two ways of `terms` it uses."""
    shared: tuple[int, int] = (0, 0)
    """How many positions the other words share, and how many the other pieces."""

    @classmethod
    def fit(
        cls,
        train: Raw,
        columns: tuple[str, ...],
        groups: Array | None = None,
        size: int = VOCABULARY,
        pieces: bool = True,
    ) -> "Terms":
        """A term counts once for each of the `groups`, which tie copies and one person's texts."""
        step = 1 + len(train) // _TEXTS_FOR_VOCABULARY
        texts, by_group = train.texts(columns)[::step], defaultdict[object, set[str]](set)
        counts, lengths = Counter[str](), []
        for text, group in zip(
            texts, repeat("") if groups is None else groups[::step], strict=False
        ):
            found = [term for term in terms(text, _VERSION) if pieces or not _is_piece(term)]
            counts.update((t for t in found if t not in by_group[group]) if group else found)
            by_group[group].update(found if group else ())
            lengths.append(len(found))
        fewest = fewest_to_spell_out(len(texts))
        vocabulary = tuple(term for term, count in counts.most_common(size) if count >= fewest)
        rare = Counter(map(_is_piece, counts.keys() - {*vocabulary}))
        # Among very many rare terms, each position would be noise, and the common ones are enough.
        crowding = max(_RARE_TERMS_A_PLACE, rare.total() / (size - len(vocabulary) + 1e-9))
        is_shared = crowding <= _MOST_RARE_TERMS_A_PLACE
        words, parts = (int(rare[kind] / crowding) * is_shared for kind in (False, True))
        width = int(np.clip(np.quantile(lengths, 0.99), 64, _MOST_TERMS))
        return cls(columns, vocabulary, width, _VERSION, (words, parts))

    @property
    def size(self) -> int:
        """The number of positions."""
        return len(self.vocabulary) + sum(self.shared)

    @property
    def spelled_out(self) -> int:
        return len(self.vocabulary)

    @property
    def are_pieces(self) -> Array:
        return np.append([*map(_is_piece, self.vocabulary)], np.repeat([0, 1], self.shared)) > 0

    def encode(self, raw: Raw) -> Array:
        positions, known = np.full((len(raw), self.width), PADDING, np.int32), self._positions
        for row, text in enumerate(raw.texts(self.columns)):
            own = list(terms(text, self.version))
            places = (known[term] if term in known else self._shared_place(term) for term in own)
            found = [place for place in dict.fromkeys(places) if place >= 0][: self.width]
            positions[row, : len(own) * (not any(self.shared))] = UNKNOWN_TERM
            positions[row, : len(found)] = found
        return positions

    def examples(self, rows: int, width: int) -> dict[str, Array]:
        positions = random_positions(self.size, rows, width)
        positions[1:, width // 2] = UNKNOWN_TERM
        return {"terms": positions}

    def _shared_place(self, term: str) -> int:
        words, pieces = self.shared
        first, count = (words, pieces) if _is_piece(term) else (0, words)
        return len(self.vocabulary) + first + checksum(term) % count if count else UNKNOWN_TERM

    @functools.cached_property
    def _positions(self) -> dict[str, int]:
        return {term: position for position, term in enumerate(self.vocabulary)}


def random_positions(known: int, rows: int, width: int) -> Array:
    """All rows but the first are half padding."""
    positions = np.random.default_rng(rows).integers(max(1, known), size=(rows, width), dtype="i4")
    positions[1:, width // 2 :] = PADDING
    return positions


def terms(text: str, version: int = 1) -> Iterable[str]:
    r"""Each term once, words first. Stored runs depend on this, so a version never changes.

    Version 2 keeps combining marks with their letters, and reads Thai, Lao, Burmese and Khmer,
    which put no spaces between words, as runs of two and three such letters.

    >>> list(terms("Go on"))
    ['go', 'on', 'go on', '\t go', '\tgo ', '\t go ', '\t on', '\ton ', '\t on ']
    """
    text = unicodedata.normalize("NFKC", text).casefold()
    is_plain = version == 1 or text.isascii()
    words = (_WORD if is_plain else _word_with_marks()).findall(text)
    found = [*words, *map(" ".join, pairwise(words))]
    for place, word in enumerate(words):
        if is_plain or not _UNSPACED.match(word):
            found += _pieces(word)
        elif len(three := words[place : place + 3]) == 3:
            found.append("\t" + "".join(three))
    return dict.fromkeys(found)


def _is_piece(term: str) -> bool:
    return term[0] == "\t"


def is_english(texts: Sequence[str]) -> bool:
    """About a third of English words are among these few; in other languages, under a twentieth."""
    words = [word for text in texts for word in re.findall(r"\w+", text[:1000].casefold())]
    return sum(word in _COMMON_IN_ENGLISH for word in words) >= 0.08 * len(words)


@functools.cache
def _word_with_marks() -> re.Pattern[str]:
    marks = "".join(chr(c) for c in range(0x300, 0x12000) if unicodedata.category(chr(c))[0] == "M")
    spaced = f"[^\\W\u3040-\u30ff\u3400-\u9fff{_UNSPACED.pattern[1:-1]}]"
    return re.compile(f"(?:{spaced}[{marks}]*)+|\\S[{marks}]*")


@functools.lru_cache(1 << 15)
def _pieces(word: str) -> list[str]:
    padded = f" {word[:40]} "
    return [f"\t{padded[i : i + n]}" for n in (3, 4) for i in range(len(padded) - n + 1)]

"""Samples' inputs, as they were read."""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.files.array_cache import gather

_ODD_FACTOR = 0x2545F4914F6CDD1D


@dataclass(frozen=True)
class Raw:
    """An array, or images in files, or a table's columns."""

    array: Array | None = None
    files: Array | None = None
    """Each image's path, or the bytes of its file."""
    cells: Mapping[str, Array] = field(default_factory=dict)
    numbers: Mapping[str, Floats] = field(default_factory=dict)

    def __len__(self) -> int:
        return next(len(v) for v in (self.array, self.files, *self.cells.values()) if v is not None)

    def take(self, rows: Integers) -> "Raw":
        return Raw(
            None if self.array is None else gather(self.array, rows),
            None if self.files is None else self.files[rows],
            {name: column[rows] for name, column in self.cells.items()},
            {name: column[rows] for name, column in self.numbers.items()},
        )

    def blocks(self, size: int) -> Iterator["Raw"]:
        for start in range(0, len(self), size):
            yield self.take(np.arange(start, min(start + size, len(self))))

    def only(self, names: Collection[str]) -> "Raw":
        """Those of a table's columns."""
        return Raw(
            cells={name: column for name, column in self.cells.items() if name in names},
            numbers={name: column for name, column in self.numbers.items() if name in names},
        )

    def texts(self, columns: tuple[str, ...]) -> list[str]:
        return ["\n".join(row) for row in zip(*(self.cells[n] for n in columns), strict=True)]

    def hashes(self) -> Integers:
        """Equal for equal samples, whatever a text's case and spaces. Runs store them."""
        if self.files is not None:
            return hashes_of(map(content, self.files))
        if self.array is not None:
            blocks = (block.array for block in self.blocks(256))
            return hashes_of(x.tobytes() for xs in blocks if xs is not None for x in xs)
        hashes: Integers = np.zeros(len(self), np.int64)
        for name in sorted(self.cells):
            if (values := self.numbers.get(name)) is None:
                hashes = mixed(hashes, text_hashes(self.cells[name]))
            else:
                hashes = mixed(hashes, np.where(np.isnan(values), np.nan, values).view(np.int64))
        return hashes


def content(file: str | bytes) -> bytes:
    return Path(file).read_bytes() if isinstance(file, str) else file


def hashes_of(contents: Iterable[bytes]) -> Integers:
    digests = b"".join(hashlib.sha256(own).digest()[:8] for own in contents)
    return np.frombuffer(digests, "<i8").astype(np.int64)


def text_hashes(cells: Array) -> Integers:
    texts = cells.tolist()
    distinct = dict.fromkeys(texts)
    plain = (" ".join(text.casefold().split()).encode(errors="replace") for text in distinct)
    known = dict(zip(distinct, hashes_of(plain).tolist(), strict=True))
    return np.fromiter(map(known.__getitem__, texts), np.int64, len(texts))


def mixed(hashes: Integers, others: Integers) -> Integers:
    hashes = hashes + others
    for _ in range(2):  # so that every bit of either reaches all bits of the result
        hashes ^= (hashes >> 32) & 0xFFFFFFFF
        hashes *= _ODD_FACTOR
    return hashes

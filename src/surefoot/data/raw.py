"""Samples without labels, as they were read: what an encoder takes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.data.array_cache import gather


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

    def texts(self, columns: tuple[str, ...]) -> list[str]:
        return ["\n".join(row) for row in zip(*(self.cells[n] for n in columns), strict=True)]


@dataclass(frozen=True)
class Columns:
    """What each column of a table is to the model."""

    label: str | None = None
    numbers: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    texts: tuple[str, ...] = ()
    paths: str | None = None

    @property
    def inputs(self) -> tuple[str, ...]:
        return (*self.numbers, *self.categories, *self.texts)

    def to_dict(self) -> dict[str, Any]:
        return {name: list(v) if isinstance(v, tuple) else v for name, v in vars(self).items()}


class Encoder(Protocol):
    """From samples as read to a network's inputs. It is a dataclass whose fields are plain JSON."""

    @property
    def block(self) -> int:
        """How many samples to encode at once."""

    def encode(self, raw: Raw) -> Array: ...


def as_tuples(stored: Mapping[str, Any]) -> dict[str, Any]:
    """A dataclass's fields, back from JSON."""
    return {name: tuple(v) if isinstance(v, list) else v for name, v in stored.items()}

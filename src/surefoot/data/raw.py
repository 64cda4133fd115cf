"""Samples' inputs, as they were read."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.files.array_cache import gather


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

"""The protocol of everything that turns samples into a learner's inputs."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from surefoot.arrays import Array, Floats
from surefoot.data.raw import Raw
from surefoot.files.array_cache import scratch_array
from surefoot.workers import Workers


@dataclass(frozen=True)
class Effort:
    """Where many samples are encoded, and whom to tell of each block that is done."""

    device: str = "auto"
    workers: Workers | None = None
    on_block: Callable[[], None] = lambda: None


class Encoder:
    """A subclass is a dataclass whose fields are plain JSON. This one changes nothing."""

    @property
    def block(self) -> int:
        """How many samples to encode at once."""
        return 4096

    def encode(self, raw: Raw) -> Array:
        assert raw.array is not None
        return raw.array

    def encode_unless(self, raw: Raw, skips: Callable[[Array], Array]) -> Array:
        """With zeros for the costly inputs of samples that `skips` marks by their cheap ones."""
        return self.encode(raw)

    def encode_all(self, raw: Raw, key: str, effort: Effort) -> Array:
        """In a file. What depends on no split may be kept in the cache, under the `key`."""
        return scratch_array(self._encoded_blocks(raw, effort))

    def _encoded_blocks(self, raw: Raw, effort: Effort) -> Iterator[Array]:
        for block in raw.blocks(self.block):
            yield self.encode(block)
            effort.on_block()

    @property
    def views(self) -> dict[str, slice]:
        """Parts of the inputs that suit different learners."""
        return {}

    def view(self, name: str, inputs: Array) -> tuple["Encoder", Array]:
        """That part of the inputs, and the encoder that describes it."""
        return self, inputs[:, self.views[name]]

    @property
    def pretrained_part(self) -> Any:
        """The `Pretrained` that it is or holds, if any."""
        return None

    @property
    def are_pieces(self) -> Array | None:
        """Where inputs are positions of terms: for each position, whether it is a word's piece."""
        return None

    @property
    def spelled_out(self) -> int:
        """How many of those positions, from the first on, stand for one common term each."""
        return 0

    @property
    def code_columns(self) -> int:
        """How many inputs, from the first on, are the codes of categories."""
        return 0

    @property
    def trailing_codes(self) -> tuple[int, ...]:
        """For each of the last inputs that is the code of a level, from 1: how many there are."""
        return ()

    def sources(self, width: int) -> Array | None:
        """For each of a row's inputs, the name of the column that it comes from."""
        return np.array([f"x{place}" for place in range(width)]) if type(self) is Encoder else None

    def spread(self, values: Array) -> Floats:
        """By what to divide each column of these inputs."""
        return np.asarray(values.std(axis=0, dtype=np.float64))

    def strange_cells(self, raw: Raw) -> Iterator[tuple[str, str, Array]]:
        """A kind of cell that training did not prepare for, its column, and the rows with one."""
        yield from ()

    def to_dict(self) -> dict[str, Any] | None:
        if type(self) is Encoder:
            return None
        return {"kind": type(self).__name__, **asdict(self)}  # type: ignore[call-overload]

    def preprocessing(self) -> dict[str, Any]:
        """What another program needs to prepare the inputs of an exported model."""
        return self.to_dict() or {"kind": "None"}

    def examples(self, rows: int, width: int) -> dict[str, Array]:
        """Random inputs of an exported model, by name. None are needed where any numbers do."""
        return {}

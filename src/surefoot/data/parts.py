"""Samples with their labels, ids, groups and times."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.data.encoder import Encoder
from surefoot.data.raw import Raw
from surefoot.files.array_cache import scratch_array
from surefoot.files.cache import digest


@dataclass(frozen=True)
class Part:
    """The training, validation or test samples of a source."""

    inputs: Array
    """Images as samples × height × width × channels, or features as samples × features.

    Photos are here as small squares. A table has nothing here until it is encoded.
    """
    labels: Array
    """Class names, as text."""
    ids: Array
    inputs_digest: str
    declared_classes: tuple[str, ...] = ()
    """The classes in the source's own order, where it has one."""
    groups: Array | None = None
    """Each sample's value in the column of groups, as text."""
    times: Floats | None = None
    """When each sample happened, or NaN."""
    cells: Mapping[str, Array] | None = None
    """For a table or text, its input columns as text, by name. See `raw_rows` for long tables."""
    numbers: Mapping[str, Floats] = field(default_factory=dict)
    """Those of the input columns that hold numbers."""
    files: Array | None = None
    """Where `inputs` were decoded from: each image's path, or the bytes of its file."""
    original_side: int = 0
    """The median of those images' shorter sides."""
    value_range: tuple[float, float] | None = None
    """The values that became black and white, where images of more than 8 bits needed a scale."""
    text_columns: tuple[str, ...] = ()
    """Those of the input columns that hold text."""
    aside: Raw = field(default_factory=Raw)
    """The columns that a person is shown, and the model is not."""
    tied_groups: Array | None = None
    """`groups`, and the sets of copies: samples with one name here stay in one split. It is known
    only for the part of a corpus that is split.
    """
    encoder: Encoder = field(default_factory=Encoder)
    """What made `inputs`."""
    confidence: Floats | None = None
    """How sure the source of each label was, from 0 to 1, or NaN."""

    def take(self, rows: Integers) -> "Part":
        raw = Raw(self.inputs, self.files, self.cells or {}, self.numbers).take(rows)
        assert raw.array is not None
        return replace(
            self,
            inputs=raw.array,
            labels=self.labels[rows],
            ids=self.ids[rows],
            inputs_digest=digest(self.inputs_digest, rows.astype(np.int64)),
            groups=None if self.groups is None else self.groups[rows],
            times=None if self.times is None else self.times[rows],
            confidence=None if self.confidence is None else self.confidence[rows],
            aside=self.aside.take(rows),
            cells=None if self.cells is None else raw.cells,
            numbers=raw.numbers,
            files=raw.files,
        )

    @property
    def raw(self) -> Raw:
        if self.cells is not None:
            return Raw(cells=self.cells, numbers=self.numbers)
        return Raw(self.inputs) if self.files is None else Raw(files=self.files)

    @property
    def as_read(self) -> Raw:
        """A table's inputs, and the columns that were set aside."""
        cells, aside = self.cells or {}, self.aside
        return Raw(cells={**cells, **aside.cells}, numbers={**self.numbers, **aside.numbers})

    @cached_property
    def fingerprint(self) -> str:
        groups = [] if self.groups is None else [self.groups.tolist()]
        times = [] if self.times is None else [self.times]
        stated = [] if self.confidence is None else ["confidence", self.confidence]
        named = self.labels.tolist(), self.ids.tolist()
        return digest(self.inputs_digest, *named, *groups, *times, *stated)

    @cached_property
    def sample_hashes(self) -> Integers:
        return (Raw(self.inputs) if self.cells is None else self.raw).hashes()


def joined_parts(*given: Part | None) -> Part:
    first, *others = parts = [part for part in given if part]
    if not others:
        return first

    def joined(arrays: Iterable[Array | None], blank: Any) -> Array:
        pairs = zip(arrays, parts, strict=True)
        return np.concatenate([np.full(len(p.ids), blank) if a is None else a for a, p in pairs])

    def columns(raws: list[Raw]) -> Raw:
        return Raw(
            cells={n: joined((r.cells.get(n) for r in raws), "") for n in raws[0].cells},
            numbers={n: joined((r.numbers.get(n) for r in raws), np.nan) for n in raws[0].numbers},
        )

    if first.cells is None:
        blocks = (block.array for part in parts for block in Raw(part.inputs).blocks(1024))
        kind = np.result_type(*(part.inputs for part in parts))
        inputs = scratch_array(np.asarray(block, kind) for block in blocks)
    else:
        inputs = np.concatenate([part.inputs for part in parts])
    files, table = [p.files for p in parts if p.files is not None], columns([p.raw for p in parts])
    return replace(
        first,
        inputs=inputs,
        labels=np.concatenate([part.labels for part in parts]),
        ids=np.concatenate([part.ids for part in parts]),
        inputs_digest=digest([part.inputs_digest for part in parts]),
        groups=None if first.groups is None else joined((part.groups for part in parts), ""),
        times=None if first.times is None else joined((part.times for part in parts), np.nan),
        confidence=None
        if first.confidence is None
        else joined((part.confidence for part in parts), np.nan),
        cells=first.cells and table.cells,
        numbers=table.numbers,
        aside=columns([part.aside for part in parts]),
        files=np.concatenate(files) if len(files) == len(parts) else None,
    )


def row_ids(count: int) -> Array:
    return np.arange(count).astype(f"U{len(str(count))}")

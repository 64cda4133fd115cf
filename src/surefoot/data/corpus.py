"""Data as it was read, before any seed has touched it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.data.copies import tied_groups
from surefoot.errors import InputError, listing
from surefoot.files.array_cache import gather
from surefoot.files.cache import digest

LARGEST_SMALL_IMAGE = 96
_ODD_FACTOR = 0x2545F4914F6CDD1D
_SPLIT_WORDS = {
    "train": {"train", "training"},
    "val": {"val", "valid", "validation", "dev"},
    "test": {"test", "testing"},
}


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
    dates: tuple[str, ...] = ()
    """Those of `numbers` that are written as dates, and read as days since 1970."""
    day_first: tuple[str, ...] = ()
    """Those of `dates` in which 01/02/2024 is in February."""
    units: tuple[str, ...] = ()
    """Signs such as $ or kg that stood beside a column's numbers."""
    stray_words: tuple[str, ...] = ()
    """Words that stood among a column's numbers, and count as missing."""

    @property
    def inputs(self) -> tuple[str, ...]:
        return (*self.numbers, *self.categories, *self.texts)

    def to_dict(self) -> dict[str, Any]:
        always = ("label", "numbers", "categories", "texts", "paths")
        given = {name: v for name, v in vars(self).items() if v or name in always}
        return {name: list(v) if isinstance(v, tuple) else v for name, v in given.items()}


def as_tuples(stored: Mapping[str, Any]) -> dict[str, Any]:
    """A dataclass's fields, back from JSON."""
    return {name: tuple(v) if isinstance(v, list) else v for name, v in stored.items()}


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
    """Each sample's value in `group_column`, as text."""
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
    ties_copies: bool = True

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
            cells=None if self.cells is None else raw.cells,
            numbers=raw.numbers,
            files=raw.files,
        )

    @property
    def raw(self) -> Raw:
        if self.cells is not None:
            return Raw(cells=self.cells, numbers=self.numbers)
        return Raw(self.inputs) if self.files is None else Raw(files=self.files)

    @cached_property
    def fingerprint(self) -> str:
        groups = [] if self.groups is None else [self.groups.tolist()]
        return digest(self.inputs_digest, self.labels.tolist(), self.ids.tolist(), *groups)

    @cached_property
    def tied_groups(self) -> Array | None:
        """`groups`, and the sets of copies: samples with one name here stay in one split."""
        return tied_groups(self) if self.ties_copies else self.groups

    @cached_property
    def sample_hashes(self) -> Integers:
        """Equal for samples with equal inputs, within one process."""
        if self.cells is None:
            blocks = (block.array for block in Raw(self.inputs).blocks(256))
            return np.array([hash(x.tobytes()) for xs in blocks if xs is not None for x in xs])
        hashes = np.zeros(len(self.ids), np.int64)
        for name in sorted(self.cells):
            if (values := self.numbers.get(name)) is None:
                hashes += np.fromiter(map(hash, self.cells[name]), np.int64, len(hashes))
            else:
                hashes += np.where(np.isnan(values), np.nan, values).view(np.int64)
            for _ in range(2):  # so that every bit of a column reaches all bits of the hash
                hashes ^= (hashes >> 32) & 0xFFFFFFFF
                hashes *= _ODD_FACTOR
        return hashes


@dataclass(frozen=True)
class Corpus:
    name: str
    train: Part
    val: Part | None = None
    test: Part | None = None
    mirrors: bool | None = field(default=None, kw_only=True)
    """Whether a mirrored image keeps its class; None where nobody has said."""
    columns: Columns = field(default_factory=Columns, kw_only=True)
    notes: tuple[str, ...] = field(default=(), kw_only=True)
    """What a user may not expect of how the data was read."""
    unlabelled: Part | None = field(default=None, kw_only=True)
    """The training data's rows that have no label. They are not in `train`."""
    unused_columns: tuple[str, ...] = field(default=(), kw_only=True)

    @property
    def kind(self) -> str:
        if self.train.cells is not None:
            return "text" if self.columns.inputs == self.columns.texts else "table"
        return "images" if self.train.inputs.ndim == 4 else "features"

    @property
    def are_photos(self) -> bool:
        return self.train.original_side > LARGEST_SMALL_IMAGE

    @cached_property
    def classes(self) -> tuple[str, ...]:
        return self.train.declared_classes or _in_natural_order(np.unique(self.train.labels))

    @cached_property
    def fingerprint(self) -> str:
        parts = [self.train, self.val, self.test] + [self.unlabelled] * bool(self.unlabelled)
        return digest(self.classes, [part and part.fingerprint for part in parts])

    def description(self) -> list[str]:
        """How the data was read, in lines to print before any work is spent on it."""
        columns, height = self.columns, self.train.inputs.shape[1:2]
        parts = {"training": self.train, "validation": self.val, "test": self.test}
        parts["unlabelled"] = self.unlabelled
        sizes = ", ".join(f"{len(part.ids):,} {name}" for name, part in parts.items() if part)
        kind = {"table": "a table", "features": f"rows of {sum(height):,} features"}
        counts = np.bincount(self.codes(self.train), minlength=len(self.classes))
        classes = (f"{name} ({count:,})" for name, count in zip(self.classes, counts, strict=True))
        source = f" in the column {columns.label!r}" if columns.label else ""
        roles = {
            "Columns of numbers": [n for n in columns.numbers if n not in columns.dates],
            "Columns of dates": columns.dates,
            "Columns of categories": columns.categories,
            "Columns of texts": columns.texts,
            "Column of images": [columns.paths] if columns.paths else [],
            "Columns not used": self.unused_columns,
        }
        return [
            f"Read {self.name} as {kind.get(self.kind, self.kind)}: {sizes} samples.",
            f"{len(self.classes):,} classes{source}: {listing(classes, 20)}.",
            *(f"{role}: {listing(names, 20)}." for role, names in roles.items() if names),
        ]

    def codes(self, part: Part) -> Integers:
        """Each label's position among the classes."""
        names, inverse = np.unique(part.labels, return_inverse=True)
        position = {name: index for index, name in enumerate(self.classes)}
        return np.array([position[name] for name in names], np.int64)[inverse]

    def check(self) -> None:
        present = np.unique(self.train.labels)
        if len(present) < 2:
            raise InputError(
                f"Every training sample has the label {listing(present)}. A classifier needs two "
                "classes at least: check the labels."
            )
        for name, part in (("validation", self.val), ("test", self.test)):
            if part is None:
                continue
            if (part.cells is None) != (self.train.cells is None):
                raise InputError(
                    f"Of the {name} data and the training data, only one is a table. Give both in "
                    "one form."
                )
            if part.inputs.shape[1:] != self.train.inputs.shape[1:]:
                raise InputError(
                    f"A {name} sample has shape {part.inputs.shape[1:]}, a training sample "
                    f"{self.train.inputs.shape[1:]}. Give data of one shape."
                )
            unknown = sorted(set(np.unique(part.labels).tolist()) - set(self.classes))
            if unknown:
                raise InputError(
                    f"The {name} data has labels that the training data lacks: {listing(unknown)}. "
                    f"Its classes are {listing(self.classes)}. Name the classes alike in both."
                )


def split_of(name: str, *, whole: bool = False) -> str | None:
    """The split that a file or folder is named after: by any word of its name, or by all of it."""
    words = {name.lower()} if whole else set(re.split(r"[^a-z]+", name.lower()))
    return next((split for split, names in _SPLIT_WORDS.items() if words & names), None)


def row_ids(count: int) -> Array:
    return np.arange(count).astype(f"U{len(str(count))}")


def _in_natural_order(names: Array) -> tuple[str, ...]:
    try:
        return tuple(sorted(names.tolist(), key=float))
    except ValueError:
        return tuple(names.tolist())

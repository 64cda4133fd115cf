"""Data as it was read, before any seed has touched it."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from surefoot.arrays import Array, Integers
from surefoot.data.copies import tied_groups
from surefoot.data.parts import Part, joined_parts
from surefoot.errors import InputError, listing
from surefoot.files.cache import digest
from surefoot.files.table import FILE, ID, PREFIX, Table
from surefoot.labels.targets import NO_LABEL

LARGEST_SMALL_IMAGE = 96
_SPLIT_WORDS = {
    "train": {"train", "training"},
    "val": {"val", "valid", "validation", "dev"},
    "test": {"test", "testing"},
}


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
    """For a model without `forms`: signs such as $ or kg that stood beside any column's numbers."""
    stray_words: tuple[str, ...] = ()
    """Words that stood among a column's numbers, and count as missing. They are masked."""
    group: str | None = None
    """It names who or what a row is about. Rows that share a name stay in one split."""
    time: str | None = None
    """It says when a row happened. A model is validated on later rows."""
    leaks: tuple[str, ...] = ()
    """They give the label away, and are no inputs."""
    confidence: str | None = None
    """It says how sure the source of a row's label was, and is no input."""
    forms: Mapping[str, Mapping[str, Any]] | None = None
    """How the training data wrote a column: see `column_values`. An early model has none."""

    @property
    def inputs(self) -> tuple[str, ...]:
        return (*self.numbers, *self.categories, *self.texts)

    def without(self, names: Collection[str | None]) -> "Columns":
        """The same roles, but those columns are no inputs."""
        roles = ("numbers", "categories", "texts", "dates", "day_first")
        kept: dict[str, Any] = {
            role: tuple(name for name in getattr(self, role) if name not in names) for role in roles
        }
        return replace(self, **kept)

    def to_dict(self) -> dict[str, Any]:
        always = ("label", "numbers", "categories", "texts", "paths")
        given = {name: v for name, v in vars(self).items() if v or v == {} or name in always}
        return {name: list(v) if isinstance(v, tuple) else v for name, v in given.items()}


def as_tuples(stored: Mapping[str, Any]) -> dict[str, Any]:
    """A dataclass's fields, back from JSON."""
    return {name: tuple(v) if isinstance(v, list) else v for name, v in stored.items()}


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
    strong_column: str | None = field(default=None, kw_only=True)
    """An input that tells most labels by itself."""
    descriptions: tuple[str, ...] | None = field(default=None, kw_only=True)
    """One a class, perhaps empty. None where it is the labels that name the classes."""
    answers: Table | None = field(default=None, kw_only=True)
    """The votes that the training data holds itself: `id`, `annotator`, `label`, `confidence`."""
    keys: Table | None = field(default=None, kw_only=True)
    """The training table's columns by which another file may name its rows."""

    @cached_property
    def whole(self) -> Part:
        """The training, validation and unlabelled samples, in that order."""
        return _tied(joined_parts(self.train, self.val, self.unlabelled))

    @cached_property
    def labelled(self) -> Part:
        """The same without the unlabelled ones."""
        return _tied(joined_parts(self.train, self.val)) if self.unlabelled else self.whole

    @cached_property
    def ids(self) -> Array:
        """Of `whole`. If two files both count their rows from 0, validation's take a prefix."""
        train, val = self.train.ids.tolist(), self.val.ids.tolist() if self.val else []
        rest = self.unlabelled.ids.tolist() if self.unlabelled else []
        return np.array([*train, *prefixed(val, "val/", {*train, *rest}), *rest], object)

    @cached_property
    def ids_count_rows(self) -> bool:
        ids = {id_ for part in (self.train, self.unlabelled) if part for id_ in part.ids.tolist()}
        by_file = ([i.removeprefix(p) for i in ids if i.startswith(p)] for p in self.id_prefixes)
        return any(map(counts_rows, by_file))

    @cached_property
    def id_prefixes(self) -> list[str]:
        """What joining several files put before each one's own ids."""
        if not (self.keys and ID in self.keys.about):
            return [""]
        firsts = np.sort(np.unique(self.keys.about[FILE], return_index=True)[1])
        return [*dict.fromkeys(self.keys.about[PREFIX][firsts])]

    @cached_property
    def file_numbers(self) -> Integers:
        """Of `whole`: each row's place among several files, from 0. Other data has -1."""
        about = self.keys.about if self.keys else {}
        places = {name: place for place, name in enumerate(dict.fromkeys(about.get(FILE, ())))}
        by_id = dict(zip(about.get(ID, ()), map(places.get, about.get(FILE, ())), strict=True))
        return np.array([by_id.get(id_, -1 if places else 0) for id_ in self.ids])

    @property
    def ids_are_made_up(self) -> bool:
        """Whether they count the rows because the data names none."""
        return self.ids_count_rows and not (self.keys and self.keys.find("id"))

    @property
    def kind(self) -> str:
        if self.train.cells is not None:
            return "text" if self.columns.inputs == self.columns.texts else "table"
        return "images" if self.train.inputs.ndim == 4 else "features"

    @property
    def lacks_samples(self) -> bool:
        return self.train.cells is not None and not self.is_table

    @property
    def is_table(self) -> bool:
        return bool(self.columns.inputs or self.columns.paths)

    @property
    def are_photos(self) -> bool:
        return self.train.original_side > LARGEST_SMALL_IMAGE

    @cached_property
    def classes(self) -> tuple[str, ...]:
        if self.train.declared_classes or self.descriptions is not None:
            return self.train.declared_classes
        return _in_natural_order(np.unique(self.train.labels))

    @cached_property
    def fingerprint(self) -> str:
        parts = [self.train, self.val, self.test] + [self.unlabelled] * bool(self.unlabelled)
        own = self.answers
        votes = [own.text(name).tolist() for name in own.columns] if own else []
        return digest(self.classes, [part and part.fingerprint for part in parts], *votes)

    def description(self) -> list[str]:
        """How the data was read, in lines to print before any work is spent on it."""
        columns, height = self.columns, self.train.inputs.shape[1:2]
        parts = {"training": self.train, "validation": self.val, "test": self.test}
        parts["unlabelled"] = self.unlabelled
        sizes = ", ".join(f"{len(part.ids):,} {name}" for name, part in parts.items() if part)
        kind = {"table": "a table", "features": f"rows of {sum(height):,} features"}
        counts = np.bincount(self.codes(self.train) + 1, minlength=len(self.classes) + 1)[1:]
        classes = (f"{name} ({count:,})" for name, count in zip(self.classes, counts, strict=True))
        source = f" in the column {columns.label!r}" if columns.label and counts.any() else ""
        roles = {
            "Columns of numbers": [n for n in columns.numbers if n not in columns.dates],
            "Columns of dates": columns.dates,
            "Columns of categories": columns.categories,
            "Columns of texts": columns.texts,
            "Column of images": [columns.paths] if columns.paths else [],
            "Column of the labels' confidence": [columns.confidence] if columns.confidence else [],
            "Columns not used": self.unused_columns,
        }
        return [
            f"Read {self.name} as {kind.get(self.kind, self.kind)}: {sizes} samples.",
            f"{len(self.classes):,} classes{source}: {listing(classes, 20)}."
            if self.classes
            else "No class is named yet.",
            *(f"{role}: {listing(names, 20)}." for role, names in roles.items() if names),
        ]

    def codes(self, part: Part) -> Integers:
        """Each label's position among the classes, or NO_LABEL."""
        names, inverse = np.unique(part.labels, return_inverse=True)
        position = {name: index for index, name in enumerate(self.classes)} | {"": NO_LABEL}
        return np.array([position[name] for name in names], np.int64)[inverse]

    def check(self) -> None:
        present = np.unique(self.train.labels)
        if len(present) < 2 and self.descriptions is None:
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


def _tied(part: Part) -> Part:
    return replace(part, tied_groups=tied_groups(part))


def counts_rows(ids: Collection[str], start: int = 0) -> bool:
    return {*ids} == {*map(str, range(start, start + len(ids)))}


def prefixed(ids: list[str], prefix: str, taken: set[str]) -> list[str]:
    while not taken.isdisjoint(ids):
        ids = [prefix + id_ for id_ in ids]
    return ids


def split_of(name: str, *, whole: bool = False) -> str | None:
    """The split that a file or folder is named after: by any word of its name, or by all of it."""
    words = {name.lower()} if whole else set(re.split(r"[^a-z]+", name.lower()))
    return next((split for split, names in _SPLIT_WORDS.items() if words & names), None)


def _in_natural_order(names: Array) -> tuple[str, ...]:
    try:
        return tuple(sorted(names.tolist(), key=float))
    except ValueError:
        return tuple(names.tolist())


def roles_in_words(columns: Columns, part: Part | None = None) -> str:
    """One line on the group, the time and the leaks; empty if there are none."""

    def unless_kept(name: str) -> str:
        return "" if name in columns.inputs else ", which is no input"

    roles = []
    if columns.group:
        groups = None if part is None else part.groups
        count = "" if groups is None else f" ({len(np.unique(groups[groups != ''])):,} groups)"
        roles.append(f"Rows are grouped by {columns.group!r}{count}{unless_kept(columns.group)}.")
    if columns.time:
        roles.append(f"Later rows validate, by {columns.time!r}{unless_kept(columns.time)}.")
    if columns.leaks:
        roles.append(f"Left out for giving the label away: {listing(map(repr, columns.leaks))}.")
    return " ".join(roles)

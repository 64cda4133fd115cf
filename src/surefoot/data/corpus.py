"""Data as it was read, before any seed has touched it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from surefoot.arrays import Array, Integers
from surefoot.errors import InputError, listing
from surefoot.files.cache import digest
from surefoot.recipe.resolve import builtin


@dataclass(frozen=True)
class Part:
    """The training, validation or test samples of a source."""

    inputs: Array
    """Images as samples × height × width × channels, or features as samples × features."""
    labels: Array
    """Class names, as text."""
    ids: Array
    inputs_digest: str
    declared_classes: tuple[str, ...] = ()
    """The classes in the source's own order, where it has one."""
    groups: Array | None = None
    """Each sample's value in `group_column`, as text."""
    cells: Mapping[str, Array] | None = None
    """For a table or text, its input columns as text, by name."""

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.inputs_digest, self.labels.tolist(), self.ids.tolist())


@dataclass(frozen=True)
class Corpus:
    name: str
    train: Part
    val: Part | None = None
    test: Part | None = None
    mirrors: bool | None = field(default=None, kw_only=True)
    """Whether a mirrored image keeps its class; None where nobody has said."""

    @property
    def kind(self) -> str:
        return "images" if self.train.inputs.ndim == 4 else "features"

    @property
    def defaults(self) -> dict[str, Any]:
        """The options that suit this data."""
        defaults = dict(builtin()["kinds"][self.kind])
        if self.kind == "images":
            # Grey images are often writing or scans, whose mirror image is something else.
            in_colour = self.train.inputs.shape[-1] == 3
            flips = in_colour if self.mirrors is None else self.mirrors
            defaults["augment"] = "crop-flip" if flips else "crop"
        return defaults

    @cached_property
    def classes(self) -> tuple[str, ...]:
        return self.train.declared_classes or _in_natural_order(np.unique(self.train.labels))

    @cached_property
    def fingerprint(self) -> str:
        parts = (self.train, self.val, self.test)
        return digest(self.classes, [part and part.fingerprint for part in parts])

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


def row_ids(count: int) -> Array:
    return np.arange(count).astype(f"U{len(str(count))}")


def _in_natural_order(names: Array) -> tuple[str, ...]:
    try:
        return tuple(sorted(names.tolist(), key=float))
    except ValueError:
        return tuple(names.tolist())

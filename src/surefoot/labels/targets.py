"""What a learner is to fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.labels.noise import Noise

NO_LABEL = -1


def one_hot(labels: Integers, classes: int) -> Floats:
    """With a row of zeros for NO_LABEL."""
    return np.equal.outer(labels, np.arange(classes)).astype(np.float64)


def or_else(distributions: Floats, others: Floats) -> Floats:
    """With the `others`, which may lack the last classes, in place of rows of zeros."""
    others = np.pad(others, ((0, 0), (0, distributions.shape[1] - others.shape[1])))
    return np.where(distributions.any(axis=1, keepdims=True), distributions, others)


@dataclass(frozen=True)
class Targets:
    """An entry a sample in each array. An array that is None changes nothing.

    >>> Targets(np.array([0, 1]), classes=2).smoothed(0.2).distributions()
    array([[0.9, 0.1],
           [0.1, 0.9]])
    """

    given: Integers
    """The position of the given label among the classes, or NO_LABEL."""
    classes: int
    soft: Floats | None = None
    """Samples × classes: a distribution to train on, in place of the given label."""
    weights: Floats | None = None
    """A factor for each sample's loss."""
    checked: Array | None = None
    """Whether a person has checked the sample."""
    noise: Noise | None = None
    """How true classes became these labels, where a network's loss is to be corrected for it."""

    def __post_init__(self) -> None:
        if self.soft is None and (self.given == NO_LABEL).any():
            raise ValueError("a sample without a label needs a distribution to train on")

    def __len__(self) -> int:
        return len(self.given)

    @property
    def labels(self) -> Integers:
        """One class a sample, for splits and scores: the likeliest, where targets are soft."""
        return self.given if self.soft is None else np.asarray(self.soft.argmax(axis=1))

    @property
    def loss_weights(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    def distributions(self) -> Floats:
        return one_hot(self.given, self.classes) if self.soft is None else self.soft

    def take(self, which: Array | slice) -> "Targets":
        arrays = {name: v for name, v in vars(self).items() if isinstance(v, np.ndarray)}
        taken: dict[str, Any] = {name: array[which] for name, array in arrays.items()}
        return replace(self, **taken)

    @classmethod
    def joined(cls, parts: Sequence["Targets"]) -> "Targets":
        names = (name for name, v in vars(parts[0]).items() if isinstance(v, np.ndarray))
        arrays: dict[str, Any] = {n: np.concatenate([vars(own)[n] for own in parts]) for n in names}
        return replace(parts[0], **arrays)

    def weighted(self, factors: Floats | None) -> "Targets":
        if factors is None:
            return self
        return replace(self, weights=factors if self.weights is None else self.weights * factors)

    def smoothed(self, share: float) -> "Targets":
        """With `share` of each target spread over all classes."""
        if not share:
            return self
        return replace(self, soft=(1 - share) * self.distributions() + share / self.classes)

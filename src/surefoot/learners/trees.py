"""Decision trees as plain arrays, so that they are saved without pickle and exported alike."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.learners.leaf_masks import LeafMasks
from surefoot.learners.learner import Stored

MOST_DEPTH = 24
_PATHS_A_BLOCK = 1 << 18


@dataclass(frozen=True)
class Trees:
    """An entry a node in the arrays from `feature` to `values`. A leaf is its own two children."""

    block: ClassVar[int] = 2048
    sample_shape: tuple[int, ...]
    roots: Integers
    feature: Integers
    threshold: Floats
    """A value goes right if it is above this."""
    empty_goes_right: Array
    level_set: Integers
    """For a split on a category, its row of `levels_right`; otherwise 0."""
    children: Integers
    values: Floats
    """Nodes × outputs. Boosted trees have one output, and take turns at the classes."""
    levels_right: Array
    """Sets × codes. The last code stands for all higher ones too."""
    bias: Floats
    """An entry a class; with two classes, boosting has one, for the second against the first."""
    are_probabilities: Array
    """Whether the trees' sum is a probability, of which the logit is the logarithm."""
    mean: Floats
    spread: Floats

    def logits(self, inputs: Array) -> Floats:
        rows = inputs.reshape(len(inputs), -1).astype(np.float32)
        values_of = self._masks.leaf_values if self._masks else self._walked
        blocks = np.array_split(rows, 1 + len(rows) * len(self.roots) // _PATHS_A_BLOCK)
        shape = -1, len(self.roots) * self.values.shape[1] // len(self.bias), len(self.bias)
        sums = self.bias + np.concatenate([values_of(x).reshape(shape).sum(axis=1) for x in blocks])
        if len(self.bias) == 1:
            return np.concatenate([np.zeros_like(sums), sums], axis=1)
        return np.asarray(np.log(sums) if self.are_probabilities else sums)

    @cached_property
    def _masks(self) -> LeafMasks | None:
        return LeafMasks.of(self)

    def _walked(self, rows: Floats) -> Floats:
        """The values of the leaves that the rows reach, tree by tree."""
        nodes = np.tile(self.roots, len(rows))
        starts = np.repeat(np.arange(len(rows)) * rows.shape[1], len(self.roots))
        moving = np.arange(len(nodes))
        for _ in range(MOST_DEPTH):
            at = nodes[moving]
            value = rows.take(starts[moving] + self.feature[at])
            right = (value > self.threshold[at]) | (np.isnan(value) & self.empty_goes_right[at])
            if len(self.levels_right) > 1:
                sets = self.level_set[at]
                on_level = np.flatnonzero(sets)
                codes = value[on_level].astype(int).clip(max=self.levels_right.shape[1] - 1)
                right[on_level] = self.levels_right[sets[on_level], codes]
            nodes[moving] = following = self.children.take(2 * at + right)
            if not len(moving := moving[following != at]):
                break
        return np.asarray(self.values[nodes])

    def stored(self) -> tuple[dict[str, Array], dict[str, Any]]:
        return {field.name: getattr(self, field.name) for field in fields(self)[1:]}, {}

    @classmethod
    def load(cls, stored: Stored) -> "Trees":
        arrays = {field.name: stored.arrays[field.name] for field in fields(cls)[1:]}
        return cls(tuple(stored.about["sample_shape"]), **arrays)

    def statistics(self) -> tuple[Floats, Floats]:
        return self.mean, self.spread

    def in_torch(self) -> Callable[[Any], Any]:
        import torch

        own = {name: torch.tensor(array) for name, array in self.stored()[0].items()}
        roots, feature, children = (own[name].long() for name in ("roots", "feature", "children"))
        codes = self.levels_right.shape[1]
        level_rows = own["level_set"].long() * codes
        threshold, values, bias = own["threshold"], own["values"], own["bias"]
        empty_right, levels_right = own["empty_goes_right"], own["levels_right"].flatten()
        children, depth = children.flatten(), self._depth()

        def logits(inputs: torch.Tensor) -> torch.Tensor:
            rows = inputs.flatten(1)
            nodes = roots.expand(rows.shape[0], -1)
            for _ in range(depth):
                value = rows.gather(1, feature[nodes])
                right = (value > threshold[nodes]) | (value.isnan() & empty_right[nodes])
                if len(self.levels_right) > 1:
                    is_level = level_rows[nodes] > 0
                    code = torch.where(is_level, value, 0).clamp(max=codes - 1)
                    level = level_rows[nodes] + code.long()
                    right = (is_level & levels_right[level]) | (~is_level & right)
                nodes = children[2 * nodes + right.long()]
            sums = values[nodes].reshape(rows.shape[0], -1, len(bias)).sum(dim=1) + bias
            if len(bias) == 1:
                return torch.cat([torch.zeros_like(sums), sums], dim=1)
            return sums.log() if self.are_probabilities else sums

        return logits

    def _depth(self) -> int:
        nodes, depth = self.roots, 0
        while len(nodes := nodes[self.children[nodes, 0] != nodes]):
            nodes, depth = self.children[nodes].ravel(), depth + 1
        return depth


def at_most(thresholds: Any) -> Floats:
    """The float32 thresholds that part float32 values as these float64 ones do."""
    exact = np.clip(np.asarray(thresholds, np.float64), -3e38, 3e38)
    rounded = exact.astype(np.float32)
    return np.where(rounded > exact, np.nextafter(rounded, np.float32(-np.inf)), rounded)

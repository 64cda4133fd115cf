"""Small trees answered by table lookups, without walking them (QuickScorer, Lucchese et al.).

A tree's leaves are the bits of a mask, from left to right. Each split that sends a row right clears
the leaves on its left, and the row ends in the first leaf that remains. What a feature's splits
clear depends only on where its value falls among their thresholds, so that is tabulated.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from surefoot.arrays import Array, Floats, Integers

if TYPE_CHECKING:
    from surefoot.learners.trees import Trees

_BITS, _ALL = 32, np.uint32(0xFFFFFFFF)
_MOST_CELLS, _CELLS_A_BLOCK = 1 << 24, 1 << 16


@dataclass(frozen=True)
class LeafMasks:
    tables: list[tuple[int, Floats | None, Array]]
    """For each feature: its place; its thresholds, unless it is a category; and masks by tree."""
    values: Floats
    """Trees × leaves."""

    @classmethod
    def of(cls, trees: "Trees") -> "LeafMasks | None":
        """None where the trees or the tables would be too large."""
        count, left = len(trees.roots), trees.children[:, 0]
        is_leaf = left == np.arange(len(left))
        if trees.values.shape[1] > 1 or is_leaf.sum() > _BITS * count:
            return None
        tree, first, leaves = _leaves_below(trees, is_leaf)
        splits = np.flatnonzero(~is_leaf)
        kinds = len({*zip(trees.feature[splits], trees.threshold[splits], strict=True)})
        kinds += len({*trees.feature[trees.level_set > 0]}) * trees.levels_right.shape[1]
        if leaves.max() > _BITS or kinds * count > _MOST_CELLS:
            return None
        masks = ~(((1 << leaves[left]) - 1) << first).astype(np.uint32)
        values = np.zeros((count, _BITS), np.float32)
        values[tree[is_leaf], first[is_leaf]] = trees.values[is_leaf, 0]
        tables = []
        for feature in np.unique(trees.feature[splits]).tolist():
            own = splits[trees.feature[splits] == feature]
            tables.append((feature, *_table(trees, own, tree[own], masks[own])))
        return cls(tables, values)

    def leaf_values(self, rows: Floats) -> Floats:
        """Rows × trees."""
        places = [
            rows[:, feature].astype(int).clip(max=len(table) - 1)
            if thresholds is None
            else np.searchsorted(thresholds, rows[:, feature]) + np.isnan(rows[:, feature])
            for feature, thresholds, table in self.tables
        ]
        count = len(self.values)
        found, step = np.empty((len(rows), count), np.float32), 1 + _CELLS_A_BLOCK // count
        offsets = (_BITS * np.arange(count) - 127).astype(np.int32)
        for start in range(0, len(rows), step):
            masks = np.full((min(step, len(rows) - start), count), _ALL)
            for own, (*_, table) in zip(places, self.tables, strict=True):
                masks &= table.take(own[start : start + step], axis=0)
            # The lowest bit that is set, as a float, has that bit's place in its exponent.
            exponents = (masks & -masks).astype(np.float32).view(np.int32) >> 23
            found[start : start + step] = self.values.take(exponents + offsets)
        return found


def _leaves_below(trees: "Trees", is_leaf: Array) -> tuple[Integers, Integers, Integers]:
    """For each node: its tree, the place of its first leaf, and how many leaves it has."""
    (left, right), levels, nodes = trees.children.T, [], trees.roots
    while len(nodes := nodes[~is_leaf[nodes]]):
        levels.append(nodes)
        nodes = trees.children[nodes].ravel()
    leaves, (tree, first) = np.ones(len(left), np.int64), np.zeros((2, len(left)), np.int64)
    for nodes in reversed(levels):
        leaves[nodes] = leaves[left[nodes]] + leaves[right[nodes]]
    tree[trees.roots] = np.arange(len(trees.roots))
    for nodes in levels:
        tree[left[nodes]] = tree[right[nodes]] = tree[nodes]
        first[left[nodes]], first[right[nodes]] = first[nodes], first[nodes] + leaves[left[nodes]]
    return tree, first, leaves


def _table(
    trees: "Trees", splits: Integers, tree: Integers, masks: Array
) -> tuple[Floats | None, Array]:
    """A row for each code; or for each stretch between thresholds, and last for an empty cell."""
    if trees.level_set[splits[0]]:
        codes, which = np.nonzero(trees.levels_right[trees.level_set[splits]].T)
        table = np.full((trees.levels_right.shape[1], len(trees.roots)), _ALL)
        np.bitwise_and.at(table, (codes, tree[which]), masks[which])
        return None, table
    thresholds, places = np.unique(trees.threshold[splits], return_inverse=True)
    table = np.full((len(thresholds) + 2, len(trees.roots)), _ALL)
    np.bitwise_and.at(table, (places + 1, tree), masks)
    table[:-1] = np.bitwise_and.accumulate(table[:-1])
    go_right = trees.empty_goes_right[splits]
    np.bitwise_and.at(table[-1], tree[go_right], masks[go_right])
    return thresholds, table

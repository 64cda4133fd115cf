"""Taking the first samples of an ordering, in linear time: nothing is fully sorted."""

import numpy as np

from surefoot.arrays import Floats, Integers


def first(count: int, keys: Floats, draw: Floats) -> Integers:
    """Positions of the `count` lowest keys. Equal keys go by `draw`, never by position."""
    if count >= len(keys):
        return np.arange(len(keys))
    if count == 0:
        return np.arange(0)
    threshold = np.partition(keys, count - 1)[count - 1]
    below = np.flatnonzero(keys < threshold)
    tied = np.flatnonzero(keys == threshold)
    wanted = count - len(below)
    return np.concatenate([below, tied[np.argpartition(draw[tied], wanted - 1)[:wanted]]])


def quotas(count: int, sizes: Integers) -> Integers:
    """`count` shared in proportion to `sizes`, each part within one of its exact share."""
    whole, remainder = np.divmod(count * sizes.astype(np.int64), sizes.sum())
    whole[np.argsort(-remainder, kind="stable")[: count - whole.sum()]] += 1
    return np.asarray(whole)


class Strata:
    """The samples of each class."""

    def __init__(self, labels: Integers) -> None:
        self.sizes = np.bincount(labels)
        # NumPy sorts narrow integers by radix, several times faster.
        narrow = labels.astype(np.min_scalar_type(len(self.sizes)))
        self.members = np.split(np.argsort(narrow, kind="stable"), np.cumsum(self.sizes)[:-1])

    def first(self, counts: Integers, keys: Floats, draw: Floats) -> Integers:
        """Positions of each class's `counts[k]` lowest keys."""
        return np.concatenate(
            [
                members[first(int(count), keys[members], draw[members])]
                for count, members in zip(counts, self.members, strict=True)
            ]
        )

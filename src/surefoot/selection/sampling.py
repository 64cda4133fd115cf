"""Ways to take a pool: the lowest of some keys, in linear time, or a weighted random draw."""

import numpy as np

from surefoot.arrays import Floats, Integers
from surefoot.errors import InputError

_EVEN_SHARE = 0.1
"""So much of the draw ignores the scores. It bounds the weights, and renews stale scores."""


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


def chances(count: int, scores: Floats) -> Floats:
    """Each sample's probability of being among `count`: in proportion to its score, up to 1.

    A sample never scored counts as the hardest so far.

    >>> chances(2, np.array([0.0, 1.0, 1.0, 10.0])).round(3)
    array([0.111, 0.444, 0.444, 1.   ])
    """
    known = scores[~np.isnan(scores)]
    if len(known) and not 0 <= known.min() <= known.max() < np.inf:
        raise InputError(
            "`order=weighted` draws in proportion to the score, which runs from "
            f"{known.min():g} to {known.max():g}. Give finite scores from 0 up, or use "
            "`order=hard-first`."
        )
    if count >= len(scores) or not known.any():
        return np.full(len(scores), min(1.0, count / len(scores)))
    scores = np.nan_to_num(scores / known.max(), nan=1.0)
    sizes = (1 - _EVEN_SHARE) * scores / scores.mean() + _EVEN_SHARE
    # With the k largest certain, the others share count − k. Take the least k that needs no more.
    falling = np.sort(sizes)[::-1]
    rest = np.cumsum(falling[::-1])[::-1][: count + 1]
    scales = (count - np.arange(count + 1)) / rest
    return np.asarray(np.minimum(1, sizes * scales[np.argmax(scales * falling[: count + 1] <= 1)]))


def drawn(count: int, chances: Floats, random: np.random.Generator) -> Integers:
    """Exactly `count` positions, each with its chance: systematic sampling in a shuffled order."""
    order = random.permutation(len(chances))
    picks = np.searchsorted(np.cumsum(chances[order]), np.arange(count) + random.random(), "right")
    # Rounding must neither repeat a pick nor carry one past the end.
    ranks = np.arange(count)
    picks = np.minimum(np.maximum.accumulate(picks - ranks), len(chances) - count) + ranks
    return np.asarray(order[picks])

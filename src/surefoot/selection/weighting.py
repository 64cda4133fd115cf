"""Drawing a pool at random, hard samples more often, and weighting that preference away again."""

import numpy as np

from surefoot.arrays import Floats, Integers
from surefoot.errors import InputError

_EVEN_SHARE = 0.1
"""So much of the draw ignores the scores. It bounds the weights, and renews stale scores."""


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

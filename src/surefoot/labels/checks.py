"""Labels that a person checked: what the random ones show, and which to check next."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from surefoot.arrays import Array, Floats, Integers

FEWEST_RANDOM = 30
"""Fewer random checks than this carry no estimate."""
FIRST_RANDOM = 100
LATER_RANDOM_SHARE = 0.25
_CANDIDATES_A_ROW = 2
"""The most doubtful rows resemble each other, so a batch is drawn from a wider set."""
_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True, eq=False)
class Checks:
    """An entry a check in each array, in the order in which the checks were made."""

    rows: Integers
    answers: Integers
    random: Array
    """Whether the row was drawn at random from those that had not been checked before it."""

    @classmethod
    def none(cls) -> "Checks":
        return cls(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, bool))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def can_estimate(self) -> bool:
        return bool(self.random.sum() >= FEWEST_RANDOM)

    def take(self, which: Array | slice) -> "Checks":
        return Checks(self.rows[which], self.answers[which], self.random[which])


@dataclass(frozen=True)
class Share:
    value: float
    interval: list[float]
    """95%."""


def estimate_share(checks: Checks, hits: Array, population: int, *, of_new: bool = False) -> Share:
    """The share of `population` rows that are hits, from whether each checked row is one.

    Chosen rows are the hard ones, and a later random draw can no longer meet them. So each random
    check stands only for the rows that were left after the last chosen one, and the checks up to
    that count as themselves (after Des Raj). With `of_new`, the interval is for new samples from
    the same source, of which no part is known.

    >>> checks = Checks(np.arange(100), np.zeros(100, int), np.ones(100, bool))
    >>> share = estimate_share(checks, np.arange(100) % 5 == 0, 10**6)
    >>> [round(x, 2) for x in (share.value, *share.interval)]
    [0.2, 0.13, 0.29]
    """
    hits, random = hits.astype(np.float64), checks.random
    if len(checks) == population and not of_new:
        return Share(float(hits.mean()), [float(hits.mean())] * 2)
    n, plain = int(random.sum()), float(hits[random].mean())
    before = np.maximum.accumulate(np.arange(1, len(hits) + 1) * ~random)[random]
    known, unknown = np.append(0, hits.cumsum())[before] / population, 1 - before / population
    value = float((known + unknown * hits[random]).mean())
    reach = _Z * math.sqrt(n * plain * (1 - plain) + _Z**2 / 4)
    wilson = (n * plain + _Z**2 / 2 + np.array([-reach, reach])) / (n + _Z**2)
    ends = value + (wilson - plain) * (1 if of_new else unknown.mean())
    return Share(value, np.clip(ends, 0, 1).tolist())


def confusions(checks: Checks, given: Integers, classes: int) -> Integers:
    """True class × given label: the counts among the random checks that had a label."""
    labels = given[checks.rows]
    counted = checks.random & (labels >= 0)
    cells = checks.answers[counted] * classes + labels[counted]
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


def random_among_next(count: int, checks: Checks) -> int:
    """All are random until there are enough for an estimate, and a quarter from then on."""
    first = min(count, max(0, FIRST_RANDOM - int(checks.random.sum())))
    return first + round((count - first) * LATER_RANDOM_SHARE)


def next_checks(
    count: int,
    at_random: int,
    unchecked: Integers,
    probs: Floats | None,
    generator: np.random.Generator,
) -> tuple[Integers, Array]:
    """Up to `count` of the rows `unchecked`, and whether each was drawn at random.

    The others are rows whose two likeliest classes are closest under `probs`, which is needed only
    if there are others. The two kinds are interleaved, and each random row is drawn from all that
    are not above it, so a person may stop at any line.
    """
    is_random = generator.permutation(count) < at_random
    is_random = is_random[: len(unchecked)]
    shuffled = useful = generator.permutation(unchecked)
    if not is_random.all():
        assert probs is not None
        top = np.partition(probs[unchecked], -2, axis=1)
        useful = unchecked[np.lexsort((generator.random(len(top)), top[:, -1] - top[:, -2]))]
        generator.shuffle(useful[: _CANDIDATES_A_ROW * int((~is_random).sum())])
    queues = {True: iter(shuffled.tolist()), False: iter(useful.tolist())}
    taken: dict[int, None] = {}
    for kind in is_random.tolist():
        taken[next(row for row in queues[kind] if row not in taken)] = None
    return np.array(list(taken), np.int64), is_random

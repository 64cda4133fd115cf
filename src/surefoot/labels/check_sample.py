"""Checks as a sample: how many rows each one stands for, and what they show of all those rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import xlogy

from surefoot.arrays import Array, Floats, Integers
from surefoot.labels.checks import FIRST_RANDOM, Checks
from surefoot.labels.targets import NO_LABEL
from surefoot.shares import Interval, effective_count, share_interval

_UNEVEN = 9.0
"""A log likelihood ratio that checks drawn evenly exceed less than once in a hundred times."""
_FEWEST_IN_A_STRATUM = 5
_UNLIKELY_Z = 3.3
_MOST_CONFUSIONS = 20


@dataclass(frozen=True)
class Share:
    value: float
    interval: Interval


def strata_of(checks: Checks, orderings: Sequence[Array], population: Array) -> Integers:
    """A number for each row, equal where random checks were drawn at one rate.

    Rows that were added after checking had no chance of being drawn, or a smaller one. No file says
    which those are, but they lie together in one of the `orderings`: by place, by id or by time.
    """
    strata = np.zeros(len(population), np.int64)
    is_drawn = np.isin(np.arange(len(strata)), checks.rows[checks.random])
    open_ = [np.flatnonzero(population)]
    while open_:
        if len(rows := open_.pop()) < 2:
            continue
        orders = [rows[np.argsort(key[rows], kind="stable")] for key in orderings]
        evidence, cut, order = max(
            ((*_likeliest_change(is_drawn[order]), order) for order in orders), key=lambda c: c[0]
        )
        # Checks that fill a block are the top of a file that its owner says is shuffled.
        is_block = max(is_drawn[order[:cut]].mean(), is_drawn[order[cut:]].mean()) > 0.9
        if evidence > _UNEVEN and not is_block:
            strata[order[cut:]] = strata.max() + 1
            open_ += [order[:cut], order[cut:]]
    return strata


def _likeliest_change(is_drawn: Array) -> tuple[float, int]:
    """The log likelihood ratio of two rates against one, and where the second begins."""

    def fit(drawn: Any, rows: Any) -> Any:
        return xlogy(drawn, drawn / rows) + xlogy(rows - drawn, 1 - drawn / rows)

    places, size = np.flatnonzero(is_drawn), len(is_drawn)
    cuts = np.union1d(places, [1, *places + 1]).clip(1, size - 1)
    before = np.searchsorted(places, cuts)
    gains = fit(before, cuts) + fit(len(places) - before, size - cuts) - fit(len(places), size)
    return float(gains.max()), int(cuts[gains.argmax()])


@dataclass(frozen=True, eq=False)
class CheckSample:
    """The checks of some rows, as a sample of those rows."""

    checks: Checks
    weights: Floats
    """How many rows each check stands for."""
    is_reached: Array
    """For every row, whether the checks speak for it."""
    unreached: Integers
    """The rows of which too few were drawn at random."""

    @classmethod
    def of(cls, checks: Checks, strata: Integers, population: Array) -> "CheckSample":
        is_reached, weights = population.copy(), np.zeros(len(checks))
        for stratum in np.unique(strata[population]):
            members = population & (strata == stratum)
            own = members[checks.rows]
            if checks.random[own].sum() < _FEWEST_IN_A_STRATUM:
                is_reached &= ~members
            else:
                weights[own] = _weights(checks.random[own], int(members.sum()))
        kept = weights > 0
        return cls(
            checks.take(kept), weights[kept], is_reached, np.flatnonzero(population & ~is_reached)
        )

    @property
    def random_owed(self) -> int:
        """How many more random checks are due before any is chosen."""
        if self.is_reached.any() and len(self.unreached):
            return FIRST_RANDOM
        return max(0, FIRST_RANDOM - int(self.checks.answered.random.sum()))

    def share(self, hits: Array, *, of_new: bool = False) -> Share:
        """The share of the rows that are hits, from whether each check is one.

        A check without an answer, and a row that is not reached, could be either: the interval
        allows for both. With `of_new`, it is for new samples from the same source.

        >>> checks = Checks(np.arange(100), np.zeros(100, int), np.ones(100, bool))
        >>> sample = CheckSample.of(checks, np.zeros(1000, int), np.ones(1000, bool))
        >>> share = sample.share(np.arange(100) % 5 == 0)
        >>> [round(x, 2) for x in (share.value, *share.interval)]
        [0.2, 0.13, 0.29]
        """
        is_open, reached = self.checks.answers == NO_LABEL, int(self.is_reached.sum())
        least, most = (
            float(np.average(marks, weights=self.weights))
            for marks in (hits & ~is_open, hits | is_open)
        )
        low, high, n = least, most, effective_count(self.weights)
        if of_new or len(self.checks) < reached:
            low, high = share_interval(least * n, n)[0], share_interval(most * n, n)[1]
        known = reached / (reached + len(self.unreached))
        return Share((least + most) / 2, [known * low, known * high + (1 - known)])

    def is_unlike_its_rows(self, marks: Array) -> bool:
        """Whether far more or fewer of the checked rows are marked than a random draw explains."""
        if not self.checks.can_estimate:
            return False
        usual, drawn = marks[self.is_reached].mean(), marks[self.checks.rows]
        spread = np.sqrt(usual * (1 - usual) / effective_count(self.weights))
        return bool(abs(np.average(drawn, weights=self.weights) - usual) > _UNLIKELY_Z * spread)


def _weights(is_random: Array, population: int) -> Floats:
    """Chosen rows are the hard ones, and a later random draw can no longer meet them.

    So each random check stands only for the rows that were left after the last chosen one, and the
    checks up to that one count as themselves (after Des Raj).
    """
    count = len(is_random)
    if count == population:
        return np.ones(count)
    settled = np.maximum.accumulate(np.arange(1, count + 1) * ~is_random)
    later_draws = is_random.sum() - np.searchsorted(settled[is_random], np.arange(count), "right")
    return np.asarray((is_random * (population - settled) + later_draws) / is_random.sum())


def wrong_labels(sample: CheckSample, given: Integers, classes: Sequence[str]) -> dict[str, Any]:
    """The share of `given` that is wrong, and how. The sample is of the rows that have a label."""
    checks = sample.checks
    share, drawn = sample.share(checks.answers != given[checks.rows]), checks.answered
    cells = (drawn.answers * len(classes) + given[drawn.rows])[drawn.random]
    counts = np.bincount(cells, minlength=len(classes) ** 2).reshape(len(classes), -1)
    totals = counts.sum(axis=1, keepdims=True)
    mistakes = [(true, label) for true, label in np.argwhere(counts).tolist() if true != label]
    return {
        "value": share.value,
        "interval": share.interval,
        "matrix": np.where(totals, counts / np.maximum(totals, 1), np.eye(len(classes))).tolist(),
        "confusions": [
            {
                "true": classes[true],
                "given": classes[label],
                "count": int(counts[true, label]),
                "of": int(totals[true, 0]),
            }
            for true, label in sorted(mistakes, key=lambda cell: -counts[cell])[:_MOST_CONFUSIONS]
        ],
    }

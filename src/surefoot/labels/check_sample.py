"""Checks as a sample: how many rows each one stands for, and what they show of all those rows."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import betainc

from surefoot.arrays import Array, Floats, Integers
from surefoot.labels.checks import FIRST_RANDOM, Checks
from surefoot.labels.estimate import LabelEstimate
from surefoot.labels.slips import Slips
from surefoot.labels.targets import NO_LABEL
from surefoot.shares import Interval, effective_count

_FEWEST_IN_A_STRATUM = 5
_UNLIKELY_TAIL = 5e-4
_MOST_CONFUSIONS, _CURVE_POINTS = 20, 6
_Z, _Z_A_LOOK, _PLANNED = 2.24, 0.25, 300
"""People look as the checks come in, and stop when pleased. So intervals are wider than by the
usual 1.96, and the more so the earlier the look.
"""
_UNSEEN = 3.0
"""So many checks might have surprised, where none did."""


@dataclass(frozen=True)
class Share:
    value: float
    interval: Interval

    def complement(self) -> "Share":
        return Share(1 - self.value, [1 - end for end in reversed(self.interval)])

    def minus(self, other: "Share") -> "Share":
        """Of a share among other rows."""
        (low, high), (their_low, their_high) = self.interval, other.interval
        below = math.hypot(self.value - low, their_high - other.value)
        above = math.hypot(high - self.value, other.value - their_low)
        value = self.value - other.value
        return Share(value, [value - below, value + above])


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
    drawn_for: Floats
    """The part of each weight that comes from its own draw, and so varies by chance."""
    expected: Floats | None = None
    """Rows × classes: the label model's probabilities, in which no row's own answer is."""
    slips: Slips = field(default_factory=Slips)

    @classmethod
    def of(cls, checks: Checks, strata: Integers, population: Array) -> "CheckSample":
        is_reached, weights = population.copy(), np.zeros((2, len(checks)))
        for stratum in np.unique(strata[population]):
            members = population & (strata == stratum)
            own = members[checks.rows]
            if checks.random[own].sum() < _FEWEST_IN_A_STRATUM:
                is_reached &= ~members
            else:
                weights[:, own] = _weights(checks.take(own), int(members.sum()))
        total, unreached = weights.sum(axis=0), np.flatnonzero(population & ~is_reached)
        kept = total > 0
        return cls(checks.take(kept), total[kept], is_reached, unreached, weights[0, kept])

    def knowing(self, estimate: LabelEstimate | None) -> "CheckSample":
        """The checks then only correct what the label model expects, which varies far less
        (prediction-powered inference). A poor label model costs width, and never validity.
        """
        if estimate is None:
            return self
        return replace(self, expected=estimate.probabilities, slips=estimate.slips)

    @property
    def random_owed(self) -> int:
        """How many more random checks are due before any is chosen."""
        if self.is_reached.any() and len(self.unreached):
            return FIRST_RANDOM
        return max(0, FIRST_RANDOM - int(self.checks.answered.random.sum()))

    def share(self, codes: Integers | int, among: Any = True, *, of_new: bool = False) -> Share:
        """Of the rows `among`, the share whose true class is the one in `codes`.

        A check without an answer, and a row that is not reached, could be either: the interval
        allows for both. With `of_new`, it is for new samples from the same source.

        >>> checks = Checks(np.arange(100), np.arange(100) % 5, np.ones(100, bool))
        >>> share = CheckSample.of(checks, np.zeros(1000, int), np.ones(1000, bool)).share(0)
        >>> [round(x, 2) for x in (share.value, *share.interval)]
        [0.2, 0.11, 0.32]
        """
        among = np.broadcast_to(among, len(self.is_reached))
        found = self._ratio(codes, among, among, of_class=False, of_new=of_new)
        reached = int((among & self.is_reached).sum())
        known = reached / max(1, reached + int(among[self.unreached].sum()))
        low, high = found.interval
        return Share(found.value, [known * low, known * high + (1 - known)])

    def share_of_class(self, code: int, is_marked: Array, among: Any = True) -> Share:
        """Of the rows `among` whose true class is that, the share that is marked."""
        among = np.broadcast_to(among, len(self.is_reached))
        return self._ratio(code, is_marked & among, among, of_class=True, of_new=False)

    def worth(self, classes: int) -> float:
        """How many checks, drawn evenly and used alone, would tell the classes' shares as well."""
        spread = variance = 0.0
        for code in range(classes):
            expected = self._expected(code)
            residuals = self._observed(code, 0.0, 0.0) - expected[self.checks.rows]
            share = (expected[self.is_reached].sum() + self.weights @ residuals) / self._size
            spread += max(0.0, share * (1 - share))
            variance += _variance(self._drawn(residuals)) / self._size**2
        return min(spread / max(variance, 1e-12), self._size)

    @property
    def _size(self) -> int:
        return max(1, int(np.count_nonzero(self.is_reached)))

    def _expected(self, codes: Integers | int) -> Floats:
        rows = np.arange(len(self.is_reached))
        return np.asarray(rows * 0.0 if self.expected is None else self.expected[rows, codes])

    def _observed(self, codes: Integers | int, redrawn: float, if_open: Any) -> Floats:
        """For each check, what is 1 on average if the true class is that, and else 0."""
        checks, classes = self.checks, 2 if self.expected is None else self.expected.shape[1]
        is_hit = checks.answers == np.broadcast_to(codes, len(self.is_reached))[checks.rows]
        hits = (is_hit - redrawn / classes) / (1 - redrawn)
        return np.asarray(np.where(checks.answers == NO_LABEL, if_open, hits))

    def _drawn(self, values: Floats) -> Floats:
        return np.asarray((self.drawn_for * values)[self.drawn_for > 0])

    def _ratio(
        self, codes: Integers | int, top: Array, bottom: Array, *, of_class: bool, of_new: bool
    ) -> Share:
        """The rows of that class in `top`, over the rows in `bottom`: all, or those `of_class`."""
        rows, expected = self.checks.rows, self._expected(codes) * self.is_reached
        is_in = bottom[rows]
        if not (is_in.any() or self.expected is not None):
            return Share(0.5, [0.0, 1.0])
        totals = expected @ top, expected @ bottom if of_class else (bottom & self.is_reached).sum()

        z = quantile(int(self.checks.random.sum()))

        def found(redrawn: float, lean: float) -> Share:
            # An open row leans the share up by being of the class in `top`, and not elsewhere.
            if_open = np.where(top[rows], lean, 1 - lean)
            residuals = (self._observed(codes, redrawn, if_open) - expected[rows]) * is_in
            size = max(1.0, float(totals[1] + of_class * self.weights @ residuals))
            value = float(totals[0] + self.weights @ (residuals * top[rows])) / size
            terms = self._drawn(residuals * (top[rows] - of_class * min(max(value, 0), 1))) / size
            variance = _variance(terms) + of_new * abs(value * (1 - value)) / size
            unit = float(self.drawn_for @ self.drawn_for / max(self.drawn_for.sum(), 1)) / size
            return _around(value, terms, variance, max(unit, of_new / size), z)

        rates = self.slips.redrawn(2 if self.expected is None else self.expected.shape[1])
        least, most = found(rates[0], 0.0), found(rates[0], 1.0)
        value, low, high = (least.value + most.value) / 2, least.interval[0], most.interval[1]
        if self.slips.rate:
            ends = [found(rate, 0.5).value - value for rate in rates[1:]]
            # Rows that count as themselves have their slips too.
            known = float(((self.weights - self.drawn_for) ** 2)[is_in].sum())
            own = z * math.sqrt(self.slips.rate * known) / max(1, totals[1]) / (1 - rates[0])
            low = value - math.hypot(value - low, min(*ends, 0), own)
            high = value + math.hypot(high - value, max(*ends, 0), own)
        value, low, high = np.clip([value, low, high], 0, 1).tolist()
        return Share(value, [low, high])

    def is_unlike_its_rows(self, marks: Array) -> bool:
        """Whether far more or fewer of the checked rows are marked than a random draw explains."""
        if not self.checks.can_estimate:
            return False
        usual, count = marks[self.is_reached].mean(), effective_count(self.weights)
        marked = count * np.average(marks[self.checks.rows], weights=self.weights)
        # Binomial tails, since a few rare marks are far likelier than a normal curve says.
        as_many = betainc(marked, count - marked + 1, usual)
        as_few = betainc(count - marked, marked + 1, 1 - usual)
        return bool(0 < usual < 1 and (as_many < _UNLIKELY_TAIL or as_few < _UNLIKELY_TAIL))


def quantile(checks: int) -> float:
    return _Z + _Z_A_LOOK * math.log(max(1, _PLANNED / max(1, checks)))


def _variance(terms: Floats) -> float:
    """Of the sum of independent draws."""
    return float(terms.var(ddof=1) * len(terms)) if len(terms) > 1 else 0.0


def _around(value: float, terms: Floats, variance: float, unit: float, z: float) -> Share:
    """As Wilson's interval, it leans to the side of the rare terms. `unit` is one more of those."""
    if not unit:
        return Share(value, [value, value])
    centred = terms - terms.mean()
    shift = z**2 * float((centred**3).sum()) / (2 * variance + 1e-300)
    unseen = (_UNSEEN * unit) ** 2 / (1 + variance / unit**2)
    reach = math.sqrt(z**2 * variance + shift**2 + unseen)
    # One or two rare terms may be mere luck, so the other side reaches half a term further.
    low, high = value + shift - reach, value + shift + reach
    return Share(value, [low - max(shift, 0) / z**2, high - min(shift, 0) / z**2])


def _weights(checks: Checks, population: int) -> tuple[Floats, Floats]:
    """What each check stands for by its own draw, and what it counts as a row that is known.

    Doubtful rows are checked first, and a later draw can no longer meet them. So each draw stands
    only for the rows that were left then, and the checks before it count as themselves (after Des
    Raj). Even draws in a row make one sample.
    """
    count, is_random = len(checks), checks.random
    if count == population:
        return np.zeros(count), np.ones(count)
    chances = np.full(count, np.nan) if checks.chances is None else checks.chances
    is_even = is_random & np.isnan(chances)
    settled = np.maximum.accumulate(np.arange(1, count + 1) * ~is_even)
    settled = np.where(is_even, settled, np.arange(count))
    later_draws = is_random.sum() - np.searchsorted(settled[is_random], np.arange(count), "right")
    stands_for = np.where(is_even, population - settled, is_random / np.nan_to_num(chances, nan=1))
    if (is_uneven := is_random & ~is_even).any():
        # Only the ratios of chances matter, so they may be of a wider set of rows, or rounded.
        stands_for[is_uneven] *= (population - settled)[is_uneven].sum() / stands_for[
            is_uneven
        ].sum()
    return stands_for / is_random.sum(), later_draws / is_random.sum()


def wrong_labels(sample: CheckSample, given: Integers, classes: Sequence[str]) -> dict[str, Any]:
    """The share of `given` that is wrong, and how. The sample is of the rows that have a label."""
    checks, count = sample.checks, len(classes)
    is_answered = checks.answers != NO_LABEL
    answers, labels = checks.answers[is_answered], given[checks.rows[is_answered]]
    seen, rows = np.zeros((2, count, count))
    np.add.at(seen, (answers, labels), checks.random[is_answered])
    np.add.at(rows, (answers, labels), sample.weights[is_answered])
    if sample.expected is not None:
        standing = sample.is_reached * 1.0
        standing[checks.rows[is_answered]] -= sample.weights[is_answered]
        np.add.at(rows.T, given.clip(0), sample.expected * standing[:, None])
    totals = (rows := rows.clip(0)).sum(axis=1, keepdims=True)
    mistakes = [(true, label) for true, label in np.argwhere(seen).tolist() if true != label]
    return asdict(sample.share(given).complement()) | {
        "matrix": np.where(totals, rows / np.maximum(totals, 1e-9), np.eye(count)).tolist(),
        "confusions": [
            {
                "true": classes[true],
                "given": classes[label],
                "count": int(seen[true, label]),
                "of": int(seen[true].sum()),
                "share": asdict(sample.share_of_class(true, given == label)),
            }
            for true, label in sorted(mistakes, key=lambda cell: -rows[cell])[:_MOST_CONFUSIONS]
        ],
    }


def learning_curve(sample: CheckSample, estimate: LabelEstimate) -> list[dict[str, Any]]:
    """For more and more of the checks, the share of labels that the label model gets right.

    Every point is measured on the whole sample, and no check is predicted from itself.
    """
    curve, labels = [], np.zeros(len(estimate.given), np.int64)
    for count in np.unique(np.linspace(0, len(estimate.checks), _CURVE_POINTS + 1).round()):
        labels[sample.checks.rows] = estimate.labels_after(int(count), sample.checks.rows)
        curve.append({"checks": int(count), **asdict(sample.share(labels, of_new=True))})
    return curve

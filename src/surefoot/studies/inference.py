"""Confidence intervals for the differences between arms, from few seeds.

Within one question, a metric is modelled as arm + seed + noise: a randomized block design. The
seed is the block, since arms at one seed share their split, label noise and first weights. The
noise's variance is pooled over the arms.
"""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import special

LEVEL = 0.95
MOST_SEEDS = 1000
# How often each test for unequal noise may fire where the noise is equal.
_NOISY_BASELINE, _NOISY_ARM = 0.15, 0.01

Values = Mapping[str, Mapping[int, float]]


@dataclass(frozen=True)
class Estimate:
    """A difference between two arms, with its standard error and degrees of freedom."""

    value: float
    seeds: int
    """How many both arms have."""
    error: float | None = None
    """The standard error. None with fewer than two seeds."""
    freedom: float = 0

    def interval(self, comparisons: int) -> tuple[float, float] | None:
        """The interval, widened so that all `comparisons` hold at once with probability LEVEL."""
        if self.error is None:
            return None
        half = critical(self.freedom, comparisons) * self.error
        return self.value - half, self.value + half

    def minus(self, other: "Estimate") -> "Estimate":
        """For estimates from different questions, which are taken as independent."""
        value, seeds = self.value - other.value, min(self.seeds, other.seeds)
        if self.error is None or other.error is None:
            return Estimate(value, seeds)
        error = math.hypot(self.error, other.error)
        return Estimate(value, seeds, error, min(self.freedom, other.freedom))

    def seeds_to_decide(self, comparisons: int, margin: float) -> int | None:
        """The seeds that would give a verdict, if the difference and the noise stay as they are."""
        if self.error is None:
            return None
        enough = max(abs(self.value), margin - abs(self.value))
        seeds = np.arange(self.seeds + 1, MOST_SEEDS + 1)
        freedom = self.freedom * (seeds - 1) / (self.seeds - 1)
        errors = self.error * np.sqrt(self.seeds / seeds)
        decided = special.stdtrit(freedom, _quantile(comparisons)) * errors < enough
        return int(seeds[decided][0]) if decided.any() else None


@functools.cache
def critical(freedom: float, comparisons: int) -> float:
    return float(special.stdtrit(freedom, _quantile(comparisons)))


def _quantile(comparisons: int) -> float:
    """Šidák's correction, which holds for two-sided intervals however they are correlated."""
    return float(1 + LEVEL ** (1 / comparisons)) / 2


def verdict(interval: tuple[float, float], margin: float, higher_is_better: bool) -> str:
    low, high = interval
    if -margin <= low and high <= margin:
        return "same"
    if low > 0 or high < 0:
        return "better" if (low > 0) == higher_is_better else "worse"
    return "unclear"


class Blocks:
    """One metric's values, by arm and seed. Arms need not have the same seeds.

    An arm that is far noisier than the rest is left out of the pooled variance, and uses its own.
    So does any pair whose own variance is the larger: few seeds cannot show that this is chance.
    A metric that moves in increments of `step`, as accuracy does, can tie at every seed by chance,
    so its variance counts as at least that of rounding to `step`.
    """

    def __init__(self, values: Values, step: float = 0) -> None:
        self._step = step
        self._values = {arm: by_seed for arm, by_seed in values.items() if by_seed}
        self._all = self._comparable = _Fit(self._values)
        while calmer := self._comparable.without_outlier():
            self._comparable = calmer
        self._error_if_noisy = functools.cache(self._comparable.error_if_noisy)

    def mean(self, arm: str) -> float | None:
        """The arm's mean, had it run on every seed."""
        return self._all.mean(arm) if arm in self._values else None

    def difference(self, arm: str, against: str) -> Estimate | None:
        ours, theirs = self._values.get(arm, {}), self._values.get(against, {})
        paired = np.array([ours[seed] - theirs[seed] for seed in ours if seed in theirs])
        seeds, fit = len(paired), self._comparable
        if seeds < 2:
            return Estimate(float(paired[0]), seeds) if seeds else None
        variance = float(paired.var(ddof=1))
        least = 0 if arm == against else self._step / math.sqrt(6 * seeds)
        own_error = max(least, math.sqrt(variance / seeds))
        if arm == against or arm not in fit.values or against not in fit.values:
            return Estimate(float(paired.mean()), seeds, own_error, seeds - 1)
        value, error = fit.mean(arm) - fit.mean(against), max(least, fit.error(arm, against))
        own_error = max(own_error, self._error_if_noisy(against))
        if own_error > error:
            # One degree of freedom is borrowed. More would let a noisy arm raise false alarms.
            return Estimate(value, seeds, own_error, min(fit.freedom, seeds))
        return Estimate(value, seeds, error, fit.freedom)


class _Fit:
    """Arm + seed, by least squares."""

    def __init__(self, values: Values) -> None:
        self.values = values
        self._row = {arm: row for row, arm in enumerate(values)}
        seeds = sorted({seed for by_seed in values.values() for seed in by_seed})
        table = np.array([[v.get(seed, np.nan) for seed in seeds] for v in values.values()])
        table = table.reshape(len(values), len(seeds))
        present = ~np.isnan(table)
        self._counts = present.sum(axis=1)
        self._weights = present / self._counts[:, None]
        means = np.nansum(table * self._weights, axis=1)
        # The normal equations of the seeds' effects, with the arms' eliminated.
        roots, vectors = np.linalg.eigh(np.diag(present.sum(axis=0)) - present.T @ self._weights)
        known = roots > 1e-9
        self._inverse = (vectors[:, known] / roots[known]) @ vectors[:, known].T
        seed_effects = self._inverse @ np.nansum(table - means[:, None], axis=0)
        self._means = means - self._weights @ seed_effects
        self._by_arm = np.nansum((table - self._means[:, None] - seed_effects) ** 2, axis=1)
        self.squares = float(self._by_arm.sum())
        self.freedom = int(present.sum() - len(means) - known.sum())

    def mean(self, arm: str) -> float:
        return float(self._means[self._row[arm]])

    def error(self, arm: str, against: str) -> float:
        i, j = self._row[arm], self._row[against]
        imbalance = self._weights[i] - self._weights[j]
        spread = 1 / self._counts[i] + 1 / self._counts[j] + imbalance @ self._inverse @ imbalance
        return math.sqrt(spread * self.squares / self.freedom)

    def stands_out(self, squares: float, freedom: int, chance: float) -> bool:
        """Whether that part of the residuals is too large for the rest, by an F test."""
        rest = self.freedom - freedom
        if min(rest, freedom) < 1:
            return False
        limit = special.fdtri(freedom, rest, 1 - chance)
        return bool(squares / freedom > limit * max(0.0, self.squares - squares) / rest)

    def error_if_noisy(self, baseline: str) -> float:
        """The standard error of a baseline's mean, if it seems noisier than the rest; else 0.

        Its noise enters every comparison, so each of them would be a chance to miss it.
        """
        if len(self.values) < 3:
            return 0.0
        rest = self._without(baseline)
        squares, freedom = self.squares - rest.squares, self.freedom - rest.freedom
        if not self.stands_out(squares, freedom, _NOISY_BASELINE):
            return 0.0
        return math.sqrt(squares / freedom / len(self.values[baseline]))

    def without_outlier(self) -> "_Fit | None":
        if len(self.values) < 3:
            return None
        noisiest = list(self.values)[np.argmax(self._by_arm / np.maximum(self._counts - 1, 1))]
        rest = self._without(noisiest)
        share = self.squares - rest.squares, self.freedom - rest.freedom
        # Scores such as accuracy can tie by chance, which does not make the rest free of noise.
        is_outlier = rest.squares > 1e-20 and self.stands_out(*share, _NOISY_ARM / len(self.values))
        return rest if is_outlier else None

    def _without(self, left_out: str) -> "_Fit":
        return _Fit({arm: values for arm, values in self.values.items() if arm != left_out})

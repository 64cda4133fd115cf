"""95% intervals for a population's figure, in closed form. docs/methods.md derives them."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import TypeAlias

import numpy as np

from surefoot.arrays import Floats
from surefoot.calibration.bins import Bins

Interval: TypeAlias = list[float]

Z = NormalDist().inv_cdf(0.975)
_Z_HALVED = NormalDist().inv_cdf(1 - 0.025 / 2)
_BROWNIAN_MAXIMUM = NormalDist().inv_cdf(1 - 0.025 / 4)


def student(z: float, freedom: float) -> float:
    """Student's quantile in place of the normal one `z`, by Fisher's series in 1 / `freedom`.

    For a 95% interval it is 5% short at one degree of freedom, and 0.2% at two. SciPy's is exact,
    but importing it takes longer than a whole audit.
    """
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
        (27 * z**11 + 339 * z**9 + 930 * z**7 - 1782 * z**5 - 765 * z**3 + 17955 * z) / 368640,
    )
    return z + sum(term / freedom**power for power, term in enumerate(terms, 1))


def share_interval(hits: float, n: float) -> Interval:
    """Wilson's."""
    reach = Z * math.sqrt(hits * (n - hits) / n + Z**2 / 4)
    return [min(1.0, max(0.0, (hits + Z**2 / 2 + side * reach) / (n + Z**2))) for side in (-1, 1)]


def mean_interval(powers: Floats, n: int, highest: float = math.inf) -> Interval | None:
    """For a loss, from the sums of its first three powers.

    As in Wilson's, the variance is that at the interval's end: a loss is skewed, so a sample
    that lacks the rare large values has both its mean and its variance too low.
    """
    if n < 2 or not np.isfinite(powers).all():
        return None
    mean, second, third = (powers / n).tolist()
    variance = second - mean**2
    if variance <= 1e-9 * second:
        return [mean, mean]
    shift = Z**2 * (third - 3 * mean * variance - mean**3) / variance / (2 * n)
    reach = math.sqrt(Z**2 * variance / (n - 1) + shift**2)
    return [max(0.0, mean + shift - reach), min(highest, mean + shift + reach)]


def ece_interval(bins: Bins) -> Interval:
    """Noise adds to a sum of absolute gaps, so the interval reaches farther down than up.

    The true error is at least the measured one less the summed noise of all bins, and at least
    the net gap less the noise of that one sum. Each bound spends half of the lower 2.5%.
    """
    noise, net = _Noise.of(bins), abs(float(bins.gaps.sum()))
    by_bins = bins.n * bins.error - noise.summed()
    variance = noise.variance_about(net) + noise.unit**2
    by_net = net - student(_Z_HALVED, noise.freedom) * math.sqrt(variance)
    return [max(0.0, by_bins / bins.n, by_net / bins.n), noise.upper_end(bins.error)]


def ks_interval(ks: float, bins: Bins) -> Interval:
    """The noise of the cumulative gap is a random walk, whose largest excursion is known."""
    noise = _Noise.of(bins)
    low = ks - student(_BROWNIAN_MAXIMUM, noise.freedom) * math.sqrt(noise.variance) / bins.n
    return [max(0.0, low), noise.upper_end(ks)]


@dataclass(frozen=True)
class _Noise:
    """Of a sum of the bins' gaps, with any signs."""

    bins: Bins
    variance: float
    unit: float = 1.0
    """What one more surprising row, or cluster, would add to a gap."""
    freedom: float = math.inf

    @classmethod
    def of(cls, bins: Bins) -> "_Noise":
        apart = float(bins.variance.sum())
        if bins.noise is None:
            return cls(bins, apart)
        deviations = np.sqrt(bins.variance)
        signed = (deviations, deviations * np.sign(bins.gaps))
        variance = max(apart, *(float(s @ bins.noise.correlation @ s) for s in signed))
        effect = np.average(bins.noise.effect, weights=bins.variance + 1e-12 * bins.count)
        return cls(
            bins, variance, float(effect) * (variance / apart if apart else 1), bins.noise.freedom
        )

    def variance_about(self, total: float) -> float:
        """That of plain rows is taken about 0, so it holds the square of their mean."""
        return (
            self.variance if self.bins.noise else max(0.0, self.variance - total**2 / self.bins.n)
        )

    def upper_end(self, error: float) -> float:
        """The measured error is at least a plain mean whose expectation is the true one."""
        n, z = self.bins.n, student(Z, self.freedom)
        shift = Z**2 * self.unit / 2
        reach = math.sqrt(z**2 * self.variance_about(n * error) + shift**2)
        return min(1.0, error + (shift + reach) / n)

    def summed(self) -> float:
        """The 98.75th percentile of Σ |normal noise|, as a gamma's (Wilson and Hilferty)."""
        deviations, noise = np.sqrt(self.bins.variance), self.bins.noise
        mean = math.sqrt(2 / math.pi) * float(deviations.sum())
        if mean < 1e-100:
            return 0.0
        linked = noise.correlation**2 @ deviations if noise else deviations
        spread = math.sqrt((1 - 2 / math.pi) * float(deviations @ linked)) / (3 * mean)
        widening = student(_Z_HALVED, self.freedom) / _Z_HALVED
        return widening * mean * (1 - spread**2 + _Z_HALVED * spread) ** 3

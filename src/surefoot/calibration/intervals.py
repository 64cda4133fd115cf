"""95% intervals for a population's figure, in closed form. docs/methods.md derives them."""

import math
from statistics import NormalDist
from typing import TypeAlias

import numpy as np

from surefoot.arrays import Floats
from surefoot.calibration.bins import Bins

Interval: TypeAlias = list[float]

Z = NormalDist().inv_cdf(0.975)
_Z_HALVED = NormalDist().inv_cdf(1 - 0.025 / 2)
_BROWNIAN_MAXIMUM = NormalDist().inv_cdf(1 - 0.025 / 4)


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
    n, variance, net = bins.n, bins.variance, abs(float(bins.gaps.sum()))
    by_bins = n * bins.error - _summed_noise(np.sqrt(variance))
    by_net = net - _Z_HALVED * math.sqrt(max(0.0, variance.sum() - net**2 / n) + 1)
    return [max(0.0, by_bins / n, by_net / n), _upper_end(bins.error, variance.sum(), n)]


def ks_interval(ks: float, bins: Bins) -> Interval:
    """The noise of the cumulative gap is a random walk, whose largest excursion is known."""
    variance = float(bins.variance.sum())
    low = ks - _BROWNIAN_MAXIMUM * math.sqrt(variance) / bins.n
    return [max(0.0, low), _upper_end(ks, variance, bins.n)]


def _upper_end(error: float, variance: float, n: int) -> float:
    """The measured error is at least a plain mean whose expectation is the true one."""
    variance = max(0.0, variance - n * error**2)
    return min(1.0, error + (Z**2 / 2 + Z * math.sqrt(variance + Z**2 / 4)) / n)


def _summed_noise(deviations: Floats) -> float:
    """The 98.75th percentile of Σ |normal noise|, as a gamma's (Wilson and Hilferty)."""
    mean = math.sqrt(2 / math.pi) * float(deviations.sum())
    if mean < 1e-100:
        return 0.0
    spread = math.sqrt((1 - 2 / math.pi) * float(deviations @ deviations)) / (3 * mean)
    return mean * (1 - spread**2 + _Z_HALVED * spread) ** 3

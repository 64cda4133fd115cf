"""The test of calibration: could labels drawn from these very probabilities look like this?"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from surefoot.arrays import Array, Floats
from surefoot.calibration.bins import Bins, GapNoise, ratio
from surefoot.seeds import Stream, generator

NO_EVIDENCE = "no evidence"
LEVEL = 0.05

Pattern: TypeAlias = tuple[Floats | float, str, str]
"""A sign for each bin, and the verdicts where the gaps have those signs, or the opposite ones."""

_REDRAWS = 1999
_NEGLIGIBLE_SHARE = 0.2
_FREEDOM_FOR_LIGHT_TAILS = 10
_TAIL_DRAWS = 40


@dataclass(frozen=True)
class Test:
    verdict: str
    p_value: float
    floor: float
    """The mean error of the redraws."""
    bands: Floats
    """For each bin, the range of the observed share in 95% of the redraws."""
    far_p_value: float
    """`p_value`, carried on below what the redraws resolve. Many groups need such small ones."""


def top_label_test(bins: Bins) -> Test:
    return _test(bins, [(1.0, "overconfident", "underconfident")])


def event_test(bins: Bins) -> Test:
    """Too sure means too high above some probability, and too low below it."""
    means = ratio(bins.predicted, bins.count)
    patterns: list[Pattern] = [(1.0, "too high", "too low")]
    for pivot in (0.5, bins.observed.sum() / bins.n):
        patterns.append((np.where(means > pivot, 1.0, -1.0), "overconfident", "underconfident"))
    return _test(bins, patterns)


def _test(bins: Bins, patterns: Sequence[Pattern]) -> Test:
    """Draw 0 is the data itself. Each statistic is best at one fault: large gaps anywhere, a gap
    in one sure bin, or a common lean. The smallest of their p-values is ranked in its turn.
    """
    signs = np.array([np.broadcast_to(pattern[0], len(bins.count)) for pattern in patterns])
    total, squares = np.zeros((2, 1 + _REDRAWS))
    leans, bands = np.zeros((len(patterns), 1 + _REDRAWS)), np.zeros((len(bins.count), 2))
    effect = bins.noise.effect if bins.noise else np.ones(len(bins.count))
    variance, tail = (bins.calibrated_variance + effect) * effect, _REDRAWS // 40
    redraws = _redrawn_together(bins, bins.noise) if bins.noise else _redrawn_outcomes(bins)
    floor = 0.0
    for index, redrawn in redraws:
        gaps = bins.predicted[index] - np.append(bins.observed[index], redrawn)
        total += np.abs(gaps)
        squares += gaps**2 / variance[index]
        leans += signs[:, index, None] * gaps
        # With few clusters, Student's tails reach past what a bin can hold.
        possible = np.clip(redrawn, 0, bins.count[index])
        floor += float(np.abs(bins.predicted[index] - possible).mean()) / bins.n
        bands[index] = np.sort(possible)[[tail, -1 - tail]] / bins.count[index]
    statistics = (total, squares, *np.abs(leans))
    smallest = np.min([*map(_p_values, statistics)], axis=0)
    p_value = float(np.mean(smallest <= smallest[0]))
    best = int(np.abs(leans[:, 0]).argmax())
    verdict = _direction(total, leans[best], patterns[best]) if p_value <= LEVEL else NO_EVIDENCE
    far = p_value
    if not bins.noise or bins.noise.freedom >= _FREEDOM_FOR_LIGHT_TAILS:
        far = min(far, len(statistics) * min(map(_beyond_the_redraws, statistics)))
    return Test(verdict, p_value, floor, bands, far)


def _redrawn_outcomes(bins: Bins) -> Iterator[tuple[int, Array]]:
    """Each occupied bin's position and redrawn sums, at a cost that does not grow with the rows.

    A bin's rarer outcome is drawn from the binomial with the mean and variance of its rows' sum.
    """
    mostly_hits = bins.predicted > bins.count / 2
    mean = np.maximum(np.where(mostly_hits, bins.count - bins.predicted, bins.predicted), 0)
    squares = np.maximum(mean - bins.calibrated_variance, 1e-12)
    trials = np.minimum(np.ceil(np.maximum(mean**2 / squares, mean) - 1e-6), bins.count)
    chance = np.minimum(mean / np.maximum(trials, 1), 1).round(10)
    for index in np.flatnonzero(bins.count).tolist():
        random = generator(0, Stream.NOISE, index)
        rare = random.binomial(int(trials[index]), chance[index], _REDRAWS)
        yield index, bins.count[index] - rare if mostly_hits[index] else rare


def _redrawn_together(bins: Bins, noise: GapNoise) -> Iterator[tuple[int, Array]]:
    """As `_redrawn_outcomes`, for rows with weights or clusters.

    A bin is redrawn as the fewer plain rows that would vary as much. Its draws are then put in the
    order of correlated normal ones, and spread as Student's are, since that variance is estimated.
    """
    random = generator(0, Stream.NOISE)
    # The symmetric root, because the signs of eigenvectors depend on rounding.
    values, vectors = np.linalg.eigh(noise.correlation)
    root = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T
    normals = root @ random.standard_normal((len(values), _REDRAWS))
    freedom = round(min(noise.freedom, 1e6), 3)
    spread = np.sqrt(freedom / random.chisquare(freedom, _REDRAWS))
    for index in np.flatnonzero(bins.count).tolist():
        count, predicted, effect = bins.count[index], bins.predicted[index], noise.effect[index]
        mean = max(min(predicted, count - predicted), 0) / effect
        squares = max(mean - bins.calibrated_variance[index] / effect, 1e-12)
        trials = max(1, math.ceil(min(max(mean**2 / squares, mean), 1e15) - 1e-6))
        chance = round(min(mean / trials, 1), 10)
        rare = generator(0, Stream.NOISE, 1 + index).binomial(trials, chance, _REDRAWS)
        surplus = np.empty(_REDRAWS)
        surplus[np.argsort(normals[index])] = np.sort(
            (rare - mean) * (effect if predicted <= count / 2 else -effect)
        )
        yield index, predicted + surplus * spread


def _beyond_the_redraws(statistic: Floats) -> float:
    """For data past every redraw: the p-value under an exponential tail through the largest."""
    largest = np.sort(statistic[1:])[-_TAIL_DRAWS - 1 :]
    scale = float(np.mean(largest[1:] - largest[0]))
    if statistic[0] <= largest[-1] + 1e-7 or scale <= 0:
        return 1.0
    return _TAIL_DRAWS / _REDRAWS * math.exp((largest[0] - statistic[0]) / scale)


def _p_values(statistic: Floats) -> Floats:
    """The share of all draws that are at least as large, rounding error aside."""
    order, shares = np.argsort(statistic), np.empty(len(statistic))
    rising = statistic[order]
    shares[order] = 1 - np.searchsorted(rising, rising - 1e-7) / len(statistic)
    return shares


def _direction(total: Floats, lean: Floats, pattern: Pattern) -> str:
    """A pattern names the fault if it is evident, and what runs against it is noise or slight."""
    against = (total - np.sign(lean[0]) * lean) / 2
    slight = against[0] <= _NEGLIGIBLE_SHARE * total[0]
    if _p_values(np.abs(lean))[0] <= LEVEL and (slight or _p_values(against)[0] > LEVEL):
        return pattern[1] if lean[0] > 0 else pattern[2]
    return "miscalibrated"

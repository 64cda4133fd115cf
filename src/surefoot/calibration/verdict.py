"""The test of calibration: could labels drawn from these very probabilities look like this?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from surefoot.arrays import Array, Floats
from surefoot.calibration.bins import Bins
from surefoot.calibration.intervals import Interval
from surefoot.errors import InputError
from surefoot.seeds import Stream, generator

NO_EVIDENCE = "no evidence"
LEVEL = 0.05

Pattern: TypeAlias = tuple[Floats | float, str, str]
"""A sign for each bin, and the verdicts where the gaps have those signs, or the opposite ones."""

_REDRAWS = 1999
_NEGLIGIBLE_SHARE = 0.2


@dataclass(frozen=True)
class Test:
    verdict: str
    p_value: float
    floor: float
    """The mean error of the redraws."""
    bands: Floats
    """For each bin, the range of the observed share in 95% of the redraws."""


def top_label_test(bins: Bins) -> Test:
    return _test(bins, [(1.0, "overconfident", "underconfident")])


def event_test(bins: Bins) -> Test:
    """Too sure means too high above some probability, and too low below it."""
    means = bins.predicted / np.maximum(bins.count, 1)
    patterns: list[Pattern] = [(1.0, "too high", "too low")]
    for pivot in (0.5, bins.observed.sum() / bins.n):
        patterns.append((np.where(means > pivot, 1.0, -1.0), "overconfident", "underconfident"))
    return _test(bins, patterns)


def check_tolerance(tolerance: float | None) -> None:
    if tolerance is not None and not 0 < tolerance < 1:
        raise InputError(f"`tolerance` is {tolerance}. Give a share from 0 to 1, such as 0.02.")


def against_tolerance(interval: Interval, tolerance: float) -> dict[str, Any]:
    low, high = interval
    answer = "within" if high <= tolerance else "outside" if low > tolerance else "too little data"
    return {"limit": tolerance, "answer": answer}


def _test(bins: Bins, patterns: Sequence[Pattern]) -> Test:
    """Draw 0 is the data itself. Each statistic is best at one fault: large gaps anywhere, a gap
    in one sure bin, or a common lean. The smallest of their p-values is ranked in its turn.
    """
    signs = np.array([np.broadcast_to(pattern[0], len(bins.count)) for pattern in patterns])
    total, squares = np.zeros((2, 1 + _REDRAWS))
    leans, bands = np.zeros((len(patterns), 1 + _REDRAWS)), np.zeros((len(bins.count), 2))
    variance, tail = bins.calibrated_variance, _REDRAWS // 40
    for index, redrawn in _redrawn_outcomes(bins):
        gaps = bins.predicted[index] - np.append(bins.observed[index], redrawn)
        total += np.abs(gaps)
        squares += gaps**2 / (variance[index] + 1)
        leans += signs[:, index, None] * gaps
        bands[index] = np.sort(redrawn)[[tail, -1 - tail]] / bins.count[index]
    smallest = np.min([*map(_p_values, (total, squares, *np.abs(leans)))], axis=0)
    p_value = float(np.mean(smallest <= smallest[0]))
    best = int(np.abs(leans[:, 0]).argmax())
    verdict = _direction(total, leans[best], patterns[best]) if p_value <= LEVEL else NO_EVIDENCE
    return Test(verdict, p_value, float(total[1:].mean() / bins.n), bands)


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

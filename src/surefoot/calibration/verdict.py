"""The test of calibration: could labels drawn from these very probabilities look like this?"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from surefoot.arrays import Floats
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
    redrawn = _redrawn_outcomes(bins)
    gaps = np.vstack([bins.gaps, bins.predicted - redrawn])
    # Each statistic is best at one fault: any large gaps, a gap in one sure bin, a common lean.
    statistics = [np.abs(gaps).sum(axis=1), (gaps**2 / (bins.calibrated_variance + 1)).sum(axis=1)]
    statistics += [np.abs((gaps * signs).sum(axis=1)) for signs, _, _ in patterns]
    smallest = np.min([_p_values(statistic) for statistic in statistics], axis=0)
    p_value = float(np.mean(smallest <= smallest[0]))
    verdict = _direction(gaps, patterns) if p_value <= LEVEL else NO_EVIDENCE
    tail = _REDRAWS // 40
    bands = np.sort(redrawn, axis=0)[[tail, -1 - tail]] / np.maximum(bins.count, 1)
    return Test(verdict, p_value, float(statistics[0][1:].mean() / bins.n), bands.T)


def _redrawn_outcomes(bins: Bins) -> Floats:
    """Redraws × bins, at a cost that does not grow with the rows.

    A bin's rarer outcome is drawn from the binomial with the mean and variance of its rows' sum.
    """
    mostly_hits = bins.predicted > bins.count / 2
    mean = np.maximum(np.where(mostly_hits, bins.count - bins.predicted, bins.predicted), 0)
    squares = np.maximum(mean - bins.calibrated_variance, 1e-12)
    trials = np.minimum(np.ceil(np.maximum(mean**2 / squares, mean) - 1e-6), bins.count)
    chance = np.minimum(mean / np.maximum(trials, 1), 1).round(10)
    rare = np.array(
        [
            generator(0, Stream.NOISE, index).binomial(int(n), p, _REDRAWS) if n else [0] * _REDRAWS
            for index, (n, p) in enumerate(zip(trials, chance, strict=True))
        ]
    ).T
    return np.where(mostly_hits, bins.count - rare, rare)


def _p_values(statistic: Floats) -> Floats:
    """The share of all draws that are at least as large, rounding error aside."""
    values, inverse, counts = np.unique(statistic, return_inverse=True, return_counts=True)
    at_least = np.cumsum(counts[::-1])[::-1] / len(statistic)
    return at_least[np.searchsorted(values, values - 1e-7)][inverse]


def _direction(gaps: Floats, patterns: Sequence[Pattern]) -> str:
    """A pattern names the fault if it is evident, and what runs against it is noise or slight."""
    signs, along, opposite = max(patterns, key=lambda pattern: abs((gaps[0] * pattern[0]).sum()))
    signed = gaps * signs
    lean = signed.sum(axis=1)
    against = np.maximum(-np.sign(lean[0]) * signed, 0).sum(axis=1)
    slight = against[0] <= _NEGLIGIBLE_SHARE * np.abs(gaps[0]).sum()
    if _p_values(np.abs(lean))[0] <= LEVEL and (slight or _p_values(against)[0] > LEVEL):
        return along if lean[0] > 0 else opposite
    return "miscalibrated"

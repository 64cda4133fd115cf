"""The positive-class view of two classes: an event's probability against whether it happened."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from surefoot.arrays import Floats
from surefoot.calibration.bins import Bins, Curve, without_ties
from surefoot.calibration.intervals import ece_interval
from surefoot.calibration.odds import bounded, fit_logistic, limit_of
from surefoot.calibration.verdict import Test, event_test

_EVENT_KEYS = ("predicted", "observed")


@dataclass(frozen=True)
class Events:
    positive: str
    curve: Curve
    odds: Floats
    """The log-odds of the curve's points. They still differ where probabilities round to 1."""


def binary_view(events: Events, brier: float, bins: int) -> dict[str, Any]:
    """`brier` sums over both classes."""
    curve = events.curve
    sums = curve.equal_mass(bins)
    test = event_test(sums)
    rate = float(sums.observed.sum() / sums.n)
    uppers = curve.probs[curve.equal_mass_ends(bins) - 1]
    view = {
        "positive": events.positive,
        "predicted_events": float(sums.predicted.sum()),
        "observed_events": round(sums.observed.sum()),
        "ece": sums.error,
        "ece_floor": test.floor,
        "intervals": {"ece": ece_interval(sums)},
        "verdict": test.verdict,
        "p_value": test.p_value,
        "reliability": reliability(sums, test, np.append(curve.probs[0], uppers), _EVENT_KEYS),
        **dict.fromkeys(("slope", "intercept", "auroc", "brier_skill")),
    }
    if 0 < rate < 1:
        odds, count, hits = without_ties(events.odds, curve.count, curve.hits)
        view["auroc"] = auroc(count, hits)
        view["brier_skill"] = 1 - brier / (2 * rate * (1 - rate))
        odds = bounded(odds, limit_of(odds))
        view["intercept"] = fit_logistic(odds, count, hits, free_slope=False)[1]
        happened, did_not = odds[hits > 0], odds[hits < count]
        if happened[0] < did_not[-1] and did_not[0] < happened[-1]:  # or no slope is steep enough
            view["slope"] = fit_logistic(odds, count, hits)[0]
    return view


def reliability(
    sums: Bins, test: Test, edges: Floats, keys: tuple[str, str]
) -> list[dict[str, Any]]:
    """The occupied bins. `keys` name the mean probability and the share that came true."""
    return [
        {
            "low": float(edges[index]),
            "high": float(edges[index + 1]),
            "count": round(count),
            keys[0]: float(sums.predicted[index] / count),
            keys[1]: float(sums.observed[index] / count),
            "band": test.bands[index].tolist(),
        }
        for index, count in enumerate(sums.count.tolist())
        if count
    ]


def auroc(count: Floats, hits: Floats) -> float:
    """From the sums at each different score, in rising order. A tie counts half."""
    misses = count - hits
    return float(hits @ (np.cumsum(misses) - misses / 2) / (hits.sum() * misses.sum()))

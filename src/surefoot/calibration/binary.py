"""The positive-class view of two classes: an event's probability against whether it happened."""

from dataclasses import replace
from typing import Any

import numpy as np

from surefoot.arrays import Floats
from surefoot.calibration.bins import Bins
from surefoot.calibration.design import StandardError
from surefoot.calibration.events import (
    Events,
    at_threshold,
    auroc,
    average_precision,
    decision_curve,
    histogram,
    lift,
    observed_expected,
    roc_curve,
)
from surefoot.calibration.intervals import ece_interval
from surefoot.calibration.odds import (
    POOLS,
    fit_logistic,
    fit_terms,
    information,
    pooled,
    sigmoid,
)
from surefoot.calibration.verdict import Test, event_test
from surefoot.shares import Interval, Z, student

_EVENT_KEYS = ("predicted", "observed")
_KNOTS = {
    500: (0.05, 0.275, 0.5, 0.725, 0.95),
    100: (0.05, 0.35, 0.65, 0.95),
    20: (0.1, 0.5, 0.9),
}
"""Harrell's quantiles for a spline's knots, by the fewest events that can bear so many."""
_SMOOTH_POINTS = 60


def binary_view(
    events: Events, bins: int, brier: float, brier_interval: Interval | None
) -> tuple[dict[str, Any], Test]:
    """`brier` and its interval sum over both classes."""
    ends = events.curve.equal_mass_ends(bins)
    sums, design = events.curve.equal_mass(bins), events.design
    if not design.is_plain:
        index = np.repeat(np.arange(len(ends)), np.diff(ends, prepend=0))
        sums = replace(sums, noise=design.gap_noise(sums, index, events.probs, events.happened))
    test = event_test(sums)
    figures: dict[str, tuple[float | None, Interval | None]] = {
        "ece": (sums.error, ece_interval(sums)),
        "observed_expected": observed_expected(events),
        "brier": (brier / 2, brier_interval and [end / 2 for end in brier_interval]),
        **dict.fromkeys(("intercept", "slope", "auroc", "average_precision", "lift"), (None, None)),
    }
    skill = None
    if events.has_both_outcomes:
        skill = 1 - brier / max(2 * events.rate * (1 - events.rate), 1e-300)
        figures |= {"auroc": auroc(events), "average_precision": average_precision(events)}
        figures["lift"] = lift(events)
        for name, fit in (("intercept", intercept(events)), ("slope", slope(events))):
            if fit:
                figures[name] = fit[0], fit[1].around(fit[0])
    observed = float(sums.observed.sum()) * events.mean_weight
    edges = np.append(events.probs[0], events.probs[ends - 1])
    view = {
        "positive": events.positive,
        "predicted_events": float(sums.predicted.sum()) * events.mean_weight,
        "observed_events": round(observed) if abs(observed - round(observed)) < 1e-6 else observed,
        "event_rate": events.rate,
        **{name: value for name, (value, _) in figures.items()},
        "brier_skill": skill,
        "ece_floor": test.floor,
        "intervals": {name: interval for name, (_, interval) in figures.items()},
        "verdict": test.verdict,
        "p_value": test.p_value,
        "reliability": reliability(sums, test, edges, _EVENT_KEYS),
    }
    return view, test


def event_curves(events: Events, thresholds: tuple[float, ...]) -> dict[str, Any]:
    """What a validation report draws and tabulates, beyond `binary_view`."""
    return {
        "thresholds": [at_threshold(events, threshold) for threshold in thresholds],
        "smooth_curve": smooth_curve(events),
        "histogram": histogram(events),
        "roc_curve": roc_curve(events) if events.has_both_outcomes else [],
        "decision_curve": decision_curve(events, thresholds),
    }


def reliability(
    sums: Bins, test: Test, edges: Floats, keys: tuple[str, str]
) -> list[dict[str, Any]]:
    """The occupied bins. `keys` name the mean probability and the share that came true."""
    return [
        {
            "low": float(edges[index]),
            "high": float(edges[index + 1]),
            "count": max(1, round(count)),
            keys[0]: float(sums.predicted[index] / count),
            keys[1]: float(sums.observed[index] / count),
            "band": test.bands[index].tolist(),
        }
        for index, count in enumerate(sums.count.tolist())
        if count
    ]


def intercept(events: Events) -> tuple[float, StandardError] | None:
    """Calibration in the large: the shift of the log-odds that makes O/E 1."""
    if not events.has_both_outcomes:
        return None
    odds, weights = events.finite_odds, events.design.weights
    shift = fit_logistic(odds, weights, events.hits, free_slope=False)[1]
    influence = _influences(events, np.ones((1, len(odds))), sigmoid(odds + shift))[0]
    return shift, events.design.error(influence)


def slope(events: Events) -> tuple[float, StandardError] | None:
    """None where the probabilities part the outcomes, so that no slope is steep enough."""
    if not _outcomes_overlap(events):
        return None
    odds = events.finite_odds
    factor, shift = fit_logistic(odds, events.design.weights, events.hits)
    terms = np.array([odds, np.ones(len(odds))])
    return factor, events.error_within_outcomes(
        _influences(events, terms, sigmoid(factor * odds + shift))[0]
    )


def smooth_curve(events: Events) -> dict[str, Any] | None:
    """A logistic regression on a restricted cubic spline of the log-odds, with a pointwise band.

    With under 20 events it is a straight line in the log-odds.
    """
    if not _outcomes_overlap(events):
        return None
    odds, design = events.finite_odds, events.design
    knots = _knots(events)
    points = (odds, design.weights, events.hits)
    at, count, hits = pooled(*points) if len(odds) > 8 * POOLS else points
    fit = fit_terms(spline_terms(at, knots), count, hits, np.zeros((1, max(2, len(knots)))))
    terms = spline_terms(odds, knots)
    fitted = sigmoid(fit @ terms)
    influences = _influences(events, terms, fitted)
    freedom = min(design.error(influence).freedom for influence in influences)

    low, high = np.sqrt(_quantiles(events.probs, design.weights, (0.005, 0.995)))
    shown = np.interp(np.linspace(low, high, _SMOOTH_POINTS) ** 2, events.probs, odds)
    grid = spline_terms(shown, knots)
    variance = np.einsum("ip,ij,jp->p", grid, design.covariance(influences), grid)
    centre, reach = fit @ grid, student(Z, freedom) * np.sqrt(np.maximum(variance, 0))
    errors = np.abs(fitted - events.probs)
    order = np.argsort(errors)
    return {
        "knots": knots.tolist(),
        "predicted": sigmoid(shown).tolist(),
        "observed": sigmoid(centre).tolist(),
        "low": sigmoid(centre - reach).tolist(),
        "high": sigmoid(centre + reach).tolist(),
        "mean_error": design.mean(errors),
        "error_90": float(_quantiles(errors[order], design.weights[order], (0.9,))[0]),
        "max_error": float(errors.max()),
    }


def spline_terms(x: Floats, knots: Floats) -> Floats:
    """Terms × rows, for a curve that is cubic between the knots and straight beyond them."""
    terms = [np.ones(len(x)), x]
    if len(knots):
        inside = np.minimum(x, knots[-1])

        def cubic(knot: float) -> Floats:
            past = np.maximum(inside - knot, 0)
            return np.asarray(past * past * (past + 3 * (x - inside)) / (knots[-1] - knot))

        last = cubic(knots[-2])
        terms += [(cubic(knot) - last) / (knots[-1] - knots[0]) for knot in knots[:-2]]
    return np.array(terms)


def _knots(events: Events) -> Floats:
    """Placed among the rows of the rarer outcome, because those decide the curve."""
    count = min(events.effective_counts)
    shares = next((shares for fewest, shares in _KNOTS.items() if count >= fewest), ())
    rarer = events.happened == (events.rate <= 0.5)
    knots = np.unique(_quantiles(events.finite_odds[rarer], events.design.weights[rarer], shares))
    return knots if len(knots) >= 3 else knots[:0]


def _quantiles(rising: Floats, weights: Floats, shares: tuple[float, ...]) -> Floats:
    ranks = np.cumsum(weights)
    return np.asarray(rising[np.searchsorted(ranks, np.multiply(shares, ranks[-1]) - 1e-7)])


def _outcomes_overlap(events: Events) -> bool:
    if not events.has_both_outcomes:
        return False
    happened, did_not = events.finite_odds[events.happened], events.finite_odds[~events.happened]
    return bool(happened[0] < did_not[-1] and did_not[0] < happened[-1])


def _influences(events: Events, terms: Floats, fitted: Floats) -> Floats:
    """Each row's, on each coefficient of a logistic regression."""
    inverse = np.linalg.inv(information(terms, events.design.weights, fitted))
    return np.asarray(inverse @ (terms * (events.happened - fitted)))

"""Platt scaling and isotonic regression. Each is one map from log-odds to log-odds.

With two classes it maps those of class 1, and the new logits are (0, mapped). With more, the one
map serves each class against the rest, and the new logits are log σ(mapped).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from surefoot.arrays import Floats
from surefoot.calibration.bins import GRID_CELLS, grid_cell, grid_odds, without_ties
from surefoot.calibration.odds import bounded, fit_logistic, limit_of, log_odds, logit
from surefoot.calibration.predictions import Predictions
from surefoot.calibration.stage import Stage, other_classes_in_torch
from surefoot.errors import Caution, unsaid

_SHORTEST_STRETCH = 1e-6
_TILT = 1e-4
"""The slope of an isotonic map's flat stretches, so that it keeps the order of predictions."""


@dataclass(frozen=True)
class Platt(Stage):
    """slope × log-odds + intercept. ±`limit` stands for the log-odds of a probability of 1 or 0."""

    method: ClassVar[str] = "platt"
    slope: float
    intercept: float
    limit: float

    def __post_init__(self) -> None:
        if not np.isfinite([self.slope + 0.0, self.intercept + 0.0, self.limit + 0.0]).all():
            raise ValueError("the slope, intercept and limit must be finite")

    def apply(self, logits: Floats) -> Floats:
        return _mapped(logits, lambda odds: self.slope * bounded(odds, self.limit) + self.intercept)

    def apply_in_torch(self, logits: Any) -> Any:
        return _mapped_in_torch(logits, lambda odds: self.slope * odds + self.intercept)

    @classmethod
    def fit(cls, fitted_on: Predictions, caution: Caution = unsaid) -> "Platt":
        odds, count, hits = _points(fitted_on)
        limit = limit_of(odds)
        if _has_one_outcome(count, hits, caution):
            return cls(1.0, 0.0, limit)
        # Platt's targets stop just short of 0 and 1, which keeps a perfect ranking's slope finite.
        misses = count - hits
        targets = hits * (hits.sum() + 1) / (hits.sum() + 2) + misses / (misses.sum() + 2)
        return cls(*fit_logistic(bounded(odds, limit), count, targets), limit)


@dataclass(frozen=True)
class Isotonic(Stage):
    """Linear between the log-odds `knots`, where it has `values`, and constant beyond them."""

    method: ClassVar[str] = "isotonic"
    knots: list[float]
    values: list[float]

    def __post_init__(self) -> None:
        both = np.array([self.knots, self.values], np.float64)
        if (
            both.ndim != 2
            or not both.size
            or not np.isfinite(both).all()
            or (np.diff(both) < 0).any()
        ):
            raise ValueError("the knots and values must be as many, and rise")

    def apply(self, logits: Floats) -> Floats:
        return _mapped(logits, lambda odds: np.interp(odds, self.knots, self.values))

    def apply_in_torch(self, logits: Any) -> Any:
        lengths, rises = np.diff(self.knots).clip(_SHORTEST_STRETCH), np.diff(self.values)
        starts, lengths, rises = map(logits.new_tensor, (self.knots[:-1], [*lengths], [*rises]))

        def interpolated(odds: Any) -> Any:
            shares = ((odds[..., None] - starts) / lengths).clamp(0, 1)
            return (shares * rises).sum(dim=-1) + self.values[0]

        return _mapped_in_torch(logits, interpolated)

    @classmethod
    def fit(cls, fitted_on: Predictions, caution: Caution = unsaid) -> "Isotonic":
        from scipy.optimize import isotonic_regression

        odds, count, hits = _points(fitted_on)
        limit = limit_of(odds)
        reach = limit + 50
        if _has_one_outcome(count, hits, caution):
            return cls([-reach, reach], [-reach, reach])
        # Half a row of the unexpected outcome at each end, so that nothing becomes certain.
        hits[0] += 0.5
        count[0] += 0.5
        count[-1] += 0.5
        fit = isotonic_regression(hits / count, weights=count)
        corners = np.union1d(fit.blocks[:-1], fit.blocks[1:] - 1)
        knots = np.concatenate([[-reach], bounded(odds[corners], limit), [reach]])
        values = np.maximum.accumulate(np.pad(logit(fit.x[corners]), 1, "edge"))
        return cls(knots.tolist(), (values + _TILT * knots).tolist())


def _mapped(logits: Floats, map_: Callable[[Floats], Floats]) -> Floats:
    odds = log_odds(logits.astype(np.float64))
    if odds.shape[1] == 2:
        return np.stack([np.zeros(len(odds)), map_(odds[:, 1])], axis=1)
    return np.asarray(-np.logaddexp(0, -map_(odds)))


def _mapped_in_torch(logits: Any, map_: Callable[[Any], Any]) -> Any:
    if logits.shape[1] == 2:
        return map_(logits[:, 1:] - logits[:, :1]) * logits.new_tensor([0, 1])
    # The top class's log-odds come from the others' sum, because its probability may round to 1.
    logs, is_other = logits.log_softmax(dim=1), other_classes_in_torch(logits)
    others = logs.where(is_other, -1e30)
    mapped = map_(logs - (1 - others.exp()).log().where(is_other, others.logsumexp(1, True)))
    return -(-mapped).relu() - (1 + (-mapped.abs()).exp()).log()


def _points(fitted_on: Predictions) -> list[Floats]:
    """Rising log-odds, with how often each was given and came true; for many classes, on a grid."""
    weights = fitted_on.fitting_weights()
    if fitted_on.classes == 2:
        odds = fitted_on.event_odds(1)
        order = np.argsort(odds)
        weights = weights[order]
        return without_ties(odds[order], weights, weights * fitted_on.labels[order])
    sums, count, hits = np.zeros((3, GRID_CELLS))
    for block in fitted_on.blocks():
        odds = log_odds(fitted_on.logits(block))
        cell, each = grid_cell(odds), np.repeat(weights[block], fitted_on.classes)
        sums += np.bincount(cell.ravel(), bounded(odds, 0).ravel() * each, GRID_CELLS)
        count += np.bincount(cell.ravel(), each, GRID_CELLS)
        own = cell[np.arange(len(cell)), fitted_on.labels[block]]
        hits += np.bincount(own, weights[block], GRID_CELLS)
    return [grid_odds(sums, count), count[count > 0], hits[count > 0]]


def _has_one_outcome(count: Floats, hits: Floats, caution: Caution) -> bool:
    if alike := hits.sum() in (0, count.sum()):
        caution("Every row has the same outcome, so there is nothing to fit. Nothing is changed.")
    return alike

"""Temperature scaling, one divisor of all logits; and vector scaling, a scale and bias a class."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from surefoot.arrays import Floats, as_array
from surefoot.calibration.odds import log_softmax
from surefoot.calibration.predictions import Predictions, by_class, predictions
from surefoot.calibration.stage import Stage
from surefoot.errors import Caution, unsaid, warn

_LOWEST, _HIGHEST = 1e-4, 1e6
_MASKED = -1e30
_SMALL = 1 << 16
_LAST_STEP = 2e-4
"""Newton's method squares the error, so a step this small leaves about 1e-8."""
_FEWEST_ERRORS = 10
_PRIOR = 4.0
"""The precision of a normal prior around temperature scaling. It bounds a class with few rows."""


@dataclass(frozen=True)
class Temperature(Stage):
    """logits / temperature"""

    method: ClassVar[str] = "temperature"
    temperature: float

    def __post_init__(self) -> None:
        if not 0 < self.temperature < math.inf:
            raise ValueError("the temperature must be positive")

    def apply(self, logits: Floats) -> Floats:
        """Recalibrated logits."""
        return as_array(logits, "logits").astype(np.float64) / self.temperature

    def apply_in_torch(self, logits: Any) -> Any:
        return logits / self.temperature

    @classmethod
    def fit(cls, fitted_on: Predictions, caution: Caution = unsaid) -> "Temperature":
        loss = _Loss(fitted_on)
        if impossible := np.count_nonzero(~loss.possible):
            caution(
                f"{impossible:,} rows give their label a probability of 0, which no scaling "
                "changes. The fit leaves them out; isotonic regression would mend them."
            )
        if not loss.any_wrong:
            caution(
                "No prediction is wrong, so nothing bounds the confidence. The temperature stays 1."
            )
            return cls(1.0)
        temperature = loss.minimum()
        if temperature == _HIGHEST:
            caution(
                "The logits carry no signal about the labels. The fit makes them all but uniform."
            )
        return cls(temperature)


def cautious_temperature(fitted_on: Predictions, caution: Caution) -> float:
    """A few errors that happen to be near misses would make a model sure of everything.

    So they sharpen it only until its mean confidence is Laplace's estimate of its accuracy.
    """
    temperature = Temperature.fit(fitted_on, caution).temperature
    rows, right = len(fitted_on.labels), int(fitted_on.rows.correct.sum())
    if temperature >= 1 or rows - right >= _FEWEST_ERRORS or fitted_on.weights is not None:
        return temperature
    from scipy.optimize import brentq

    logits = fitted_on.logits()

    def excess(tried: float) -> float:
        confidence = np.exp(log_softmax(logits / tried).max(axis=1))
        return float(confidence.mean() - (right + 1) / (rows + 2))

    if excess(temperature) <= 0:
        return temperature
    return 1.0 if excess(1.0) >= 0 else float(brentq(excess, temperature, 1.0))


class _Loss:
    """The NLL as a function of 1/T, in which it is convex. No pass copies more than a block."""

    def __init__(self, fitted_on: Predictions) -> None:
        self.fitted_on, values = fitted_on, fitted_on.values
        self.row_weights = fitted_on.fitting_weights()
        self.large = values.size > _SMALL
        self.as_given = (
            self.large and fitted_on.are_logits and values.ndim == 2 and values.itemsize >= 4
        )
        self.largest = np.empty(len(values), values.dtype if self.as_given else np.float64)
        self.possible = np.empty(len(values), bool)
        self.behind, self.any_masked = 0.0, False
        for block in fitted_on.blocks():
            logits = self._logits(block)
            self.largest[block] = by_class(logits).max(axis=0)
            own = logits[np.arange(len(logits)), fitted_on.labels[block]]
            behind = self.largest[block] - own.astype(np.float64)
            self.possible[block] = possible = behind < -_MASKED
            self.behind += float(behind[possible] @ self.row_weights[block][possible])
            self.any_masked |= float(logits.min()) - float(self.largest[block].max()) < _MASKED
        self.any_wrong = self.behind > 0

    def _logits(self, block: slice) -> Floats:
        return self.fitted_on.values[block] if self.as_given else self.fitted_on.logits(block)

    def derivatives(self, inverse: float) -> tuple[float, float]:
        """The mean logit under the softmax less the label's, and the logits' variance."""
        slope, curvature = self.behind, 0.0
        ones = np.ones(self.fitted_on.classes, self.largest.dtype)
        for block in self.fitted_on.blocks(cost=7 * self.largest.itemsize):
            logits = by_class(self._logits(block)) - self.largest[block]
            if self.any_masked:
                np.maximum(logits, _MASKED, out=logits)
            weights = logits * inverse
            np.exp(weights, out=weights)
            share = self.possible[block] / (ones @ weights).astype(np.float64)
            weights *= logits
            mean = (ones @ weights) * share
            weights *= logits
            slope += float(mean @ self.row_weights[block])
            curvature += float(((ones @ weights) * share - mean**2) @ self.row_weights[block])
        return slope, curvature

    def minimum(self) -> float:
        """Newton's method in log T, which bisects where a step would leave the known bounds."""
        low, high = lowest, highest = math.log(_LOWEST), math.log(_HIGHEST)
        at = 0.0
        if self.large and len(self.largest) > 1000:
            sample = _Loss(self.fitted_on.take(slice(None, None, 16)))
            at = math.log(sample.minimum()) if sample.any_wrong else at
        for _ in range(200):
            slope, curvature = self.derivatives(math.exp(-at))
            low, high = (at, high) if slope >= 0 else (low, at)
            step = slope * math.exp(at) / curvature if curvature > 0 else math.inf
            if abs(step) < _LAST_STEP or high - low < 1e-9:
                at = min(max(at + step, low), high)
                break
            step = math.copysign(min(abs(step), 1.5), slope)
            at = at + step if low < at + step < high else (low + high) / 2
        return _HIGHEST if at > highest - 1e-6 else math.exp(max(at, lowest))


def fit_temperature(labels: Any, *, probs: Any = None, logits: Any = None) -> Temperature:
    """Fit temperature scaling on held-out predictions.

    Parameters
    ----------
    labels : array-like
        Each row's true class.
    probs, logits : array-like
        Give one: samples × classes, or flat for class 1 of two.

    Returns
    -------
    Temperature
        It has `temperature`, and `apply(logits)`, which divides by that.

    Examples
    --------
    >>> round(fit_temperature([1, 1, 1, 0], probs=[0.9] * 4).temperature, 6)
    2.0
    """
    return Temperature.fit(predictions(labels, probs=probs, logits=logits), warn)


@dataclass(frozen=True)
class Vector(Stage):
    """log_softmax(logits) × scale + bias.

    Log-probabilities, because a model's logits and its probabilities must give the same result.
    """

    method: ClassVar[str] = "vector"
    scale: list[float]
    bias: list[float]

    def __post_init__(self) -> None:
        both = np.array([self.scale, self.bias], np.float64)
        if both.ndim != 2 or not np.isfinite(both).all() or both[0].min() <= 0:
            raise ValueError("each class needs a positive scale and a bias")

    def apply(self, logits: Floats) -> Floats:
        return np.asarray(log_softmax(logits.astype(np.float64)) * self.scale + self.bias)

    def apply_in_torch(self, logits: Any) -> Any:
        scale, bias = map(logits.new_tensor, (self.scale, self.bias))
        return logits.log_softmax(dim=1) * scale + bias

    @classmethod
    def fit(cls, fitted_on: Predictions, caution: Caution = unsaid) -> "Vector":
        from scipy.optimize import minimize

        classes, inverse = fitted_on.classes, 1 / Temperature.fit(fitted_on, caution).temperature
        if fitted_on.rows.correct.all():
            return cls([inverse] * classes, [0.0] * classes)

        weights = fitted_on.fitting_weights()

        def loss(parameters: Floats) -> tuple[float, Floats]:
            log_scale, bias = parameters.reshape(2, classes)
            total = _PRIOR / 2 * float(parameters @ parameters)
            gradient = _PRIOR * parameters.reshape(2, classes)
            for block in fitted_on.blocks():
                part = fitted_on.take(block)
                scaled = log_softmax(part.logits()) * (inverse * np.exp(log_scale))
                own = np.arange(len(scaled)), part.labels
                possible, logs = scaled[own] > -1e20, log_softmax(scaled + bias)
                total -= float(logs[own][possible] @ weights[block][possible])
                miss = np.exp(logs)
                miss[own] -= 1
                miss *= (weights[block] * possible)[:, None]
                gradient += np.einsum("ij,ij->j", miss, np.maximum(scaled, -1e20)), miss.sum(axis=0)
            return total, gradient.reshape(-1)

        bounds = [(-10.0, 10.0)] * classes + [(-50.0, 50.0)] * classes
        best = minimize(loss, np.zeros(2 * classes), jac=True, method="L-BFGS-B", bounds=bounds).x
        return cls((inverse * np.exp(best[:classes])).tolist(), best[classes:].tolist())

"""Vector scaling: a scale and a bias for each class."""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import numpy as np

from surefoot.arrays import Floats
from surefoot.calibration.odds import log_softmax
from surefoot.calibration.predictions import Predictions
from surefoot.calibration.temperature import Temperature

_PRIOR = 4.0
"""The precision of a normal prior around temperature scaling. It bounds a class with few rows."""


@dataclass(frozen=True)
class Vector:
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

    def to_dict(self) -> dict[str, Any]:
        return {"method": self.method, **asdict(self)}

    @classmethod
    def fit(cls, fitted_on: Predictions) -> "Vector":
        from scipy.optimize import minimize

        classes, inverse = fitted_on.classes, 1 / Temperature.fit(fitted_on).temperature
        if fitted_on.rows.correct.all():
            return cls([inverse] * classes, [0.0] * classes)

        def loss(parameters: Floats) -> tuple[float, Floats]:
            log_scale, bias = parameters.reshape(2, classes)
            total = _PRIOR / 2 * float(parameters @ parameters)
            gradient = _PRIOR * parameters.reshape(2, classes)
            for part in fitted_on.parts():
                scaled = log_softmax(part.logits()) * (inverse * np.exp(log_scale))
                own = np.arange(len(scaled)), part.labels
                possible, logs = scaled[own] > -1e20, log_softmax(scaled + bias)
                total -= float(logs[own].sum(where=possible))
                miss = np.exp(logs)
                miss[own] -= 1
                miss[~possible] = 0
                gradient += np.einsum("ij,ij->j", miss, np.maximum(scaled, -1e20)), miss.sum(axis=0)
            return total, gradient.reshape(-1)

        bounds = [(-10.0, 10.0)] * classes + [(-50.0, 50.0)] * classes
        best = minimize(loss, np.zeros(2 * classes), jac=True, method="L-BFGS-B", bounds=bounds).x
        return cls((inverse * np.exp(best[:classes])).tolist(), best[classes:].tolist())

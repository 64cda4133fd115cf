"""Temperature scaling: the one divisor of all logits that minimizes the NLL."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax

from surefoot.arrays import Floats
from surefoot.calibration.predictions import Predictions, predictions
from surefoot.errors import warn

_LOWEST, _HIGHEST = 1e-4, 1e6


@dataclass(frozen=True)
class Temperature:
    method: ClassVar[str] = "temperature"
    temperature: float

    def apply(self, logits: Floats) -> Floats:
        """Recalibrated logits."""
        return logits.astype(np.float64) / self.temperature

    def to_dict(self) -> dict[str, Any]:
        return {"method": self.method, "temperature": self.temperature}

    @classmethod
    def fit(cls, fitted_on: Predictions) -> "Temperature":
        logits = fitted_on.logits()
        logits = logits - logits.max(axis=1, keepdims=True)
        own = logits[np.arange(len(logits)), fitted_on.labels]
        possible = np.isfinite(own)
        if not possible.all():
            warn(
                f"{np.count_nonzero(~possible):,} rows give their label a probability of 0, which "
                "no temperature changes. The fit leaves them out."
            )
        logits, own = logits[possible], own[possible]
        if not own.any():
            warn(
                "No prediction is wrong, so nothing bounds the confidence. The temperature stays 1."
            )
            return cls(1.0)
        finite = np.where(np.isfinite(logits), logits, 0)

        def slope(log_temperature: float) -> float:
            """Of the NLL in 1/T, in which it is convex."""
            probs = softmax(logits * np.exp(-log_temperature), axis=1)
            return float(((probs * finite).sum(axis=1) - own).mean())

        low, high = np.log([_LOWEST, _HIGHEST])
        if slope(high) >= 0:
            warn("The logits carry no signal about the labels. The fit makes them all but uniform.")
            return cls(_HIGHEST)
        if slope(low) <= 0:
            return cls(_LOWEST)
        return cls(float(np.exp(brentq(slope, low, high, xtol=1e-10))))


def fit_temperature(labels: Any, *, probs: Any = None, logits: Any = None) -> Temperature:
    """Fit on held-out predictions.

    >>> round(fit_temperature([1, 1, 1, 0], probs=[0.9] * 4).temperature, 6)
    2.0
    """
    return Temperature.fit(predictions(labels, probs=probs, logits=logits))

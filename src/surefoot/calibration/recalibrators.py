"""The recalibrators by name, and what they have in common."""

from collections.abc import Mapping
from typing import Any, Protocol

from surefoot.arrays import Floats
from surefoot.calibration.predictions import Predictions
from surefoot.calibration.temperature import Temperature

_METHODS = {Temperature.method: Temperature}


class Recalibrator(Protocol):
    def apply(self, logits: Floats) -> Floats:
        """Recalibrated logits, samples × classes."""

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON, with the key `method`."""


def fit_recalibrator(method: str, fitted_on: Predictions) -> Recalibrator:
    return _METHODS[method].fit(fitted_on)


def recalibrator_from_dict(stored: Mapping[str, Any]) -> Recalibrator:
    return _METHODS[stored["method"]](**{k: v for k, v in stored.items() if k != "method"})

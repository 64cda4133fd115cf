"""The recalibrators by name, and what they have in common."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Protocol

from surefoot.arrays import Floats
from surefoot.calibration.noise import Noise
from surefoot.calibration.odds import sigmoid
from surefoot.calibration.odds_maps import Isotonic, Platt
from surefoot.calibration.predictions import Predictions
from surefoot.calibration.scaling import Temperature, Vector
from surefoot.errors import InputError, suggest


class Recalibrator(Protocol):
    def apply(self, logits: Floats) -> Floats:
        """Recalibrated logits, samples × classes."""

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON, with the key `method`."""


_METHODS: dict[str, Any] = {
    kind.method: kind for kind in (Temperature, Vector, Platt, Isotonic, Noise)
}
METHODS = tuple(_METHODS)


def chosen_method(method: str, predictions: Predictions) -> str:
    """`method` if it suits the predictions. "auto" is temperature for many classes, else Platt."""
    if method == "auto":
        return "temperature" if predictions.complete and predictions.classes > 2 else "platt"
    if method not in _METHODS:
        raise InputError(f"There is no recalibrator {method!r}. {suggest(method, METHODS)}")
    if not predictions.complete and method in ("temperature", "vector", "noise-aware"):
        raise InputError(
            f"{method.capitalize()} scaling needs every class's logit or probability, and there is "
            "only the confidence. Use platt or isotonic."
        )
    return method


def fit_recalibrator(method: str, fitted_on: Predictions) -> Recalibrator:
    """Where only the confidence is known, the recalibrator is of that alone."""
    kind = _METHODS[chosen_method(method, fitted_on)]
    fitted: Recalibrator = kind.fit(fitted_on if fitted_on.complete else fitted_on.right_or_wrong())
    return fitted


def recalibrated(predictions: Predictions, recalibrator: Recalibrator) -> Predictions:
    if predictions.complete:
        return replace(
            predictions, values=recalibrator.apply(predictions.logits()), are_logits=True
        )
    logits = recalibrator.apply(predictions.right_or_wrong().logits())
    return replace(predictions, values=sigmoid(logits[:, 1] - logits[:, 0]))


def recalibrator_from_dict(stored: Mapping[str, Any]) -> Recalibrator:
    try:
        parameters = {key: value for key, value in stored.items() if key != "method"}
        recalibrator: Recalibrator = _METHODS[stored["method"]](**parameters)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"The stored recalibrator is not usable ({error}). Fit it again."
        ) from error
    return recalibrator

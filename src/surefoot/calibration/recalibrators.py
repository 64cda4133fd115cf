"""The recalibrators by name, and what they have in common."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeAlias

from surefoot.calibration.noise import NoiseAware
from surefoot.calibration.odds import sigmoid
from surefoot.calibration.odds_maps import Isotonic, Platt
from surefoot.calibration.predictions import Predictions
from surefoot.calibration.scaling import Temperature, Vector
from surefoot.calibration.stage import Stage
from surefoot.errors import Caution, InputError, suggest, unsaid

Recalibrator: TypeAlias = Stage
"""A stage that changes the logits."""

RECALIBRATORS: dict[str, type[Stage]] = {
    kind.method: kind for kind in (Temperature, Vector, Platt, Isotonic, NoiseAware)
}
METHODS = tuple(RECALIBRATORS)


def chosen_method(method: str, predictions: Predictions) -> str:
    """`method` if it suits the predictions. "auto" is temperature for many classes, else Platt."""
    if method == "auto":
        return "temperature" if predictions.complete and predictions.classes > 2 else "platt"
    if method not in RECALIBRATORS:
        raise InputError(f"There is no recalibrator {method!r}. {suggest(method, METHODS)}")
    if not predictions.complete and method in ("temperature", "vector", "noise-aware"):
        raise InputError(
            f"{method.capitalize()} scaling needs every class's logit or probability, and there is "
            "only the confidence. Use platt or isotonic."
        )
    if method == NoiseAware.method and predictions.weights is not None:
        raise InputError("Noise-aware scaling takes no weights. Use another method, or drop them.")
    return method


def fit_recalibrator(
    method: str, fitted_on: Predictions, caution: Caution = unsaid
) -> Recalibrator:
    """Where only the confidence is known, the recalibrator is of that alone."""
    kind = RECALIBRATORS[chosen_method(method, fitted_on)]
    if fitted_on.weights is not None and not fitted_on.weights.all():
        fitted_on = fitted_on.take(fitted_on.weights > 0)
    return kind.fit(fitted_on if fitted_on.complete else fitted_on.right_or_wrong(), caution)


def recalibrated(predictions: Predictions, recalibrator: Recalibrator) -> Predictions:
    if predictions.complete:
        return replace(
            predictions, values=recalibrator.apply(predictions.logits()), are_logits=True
        )
    logits = recalibrator.apply(predictions.right_or_wrong().logits())
    return replace(predictions, values=sigmoid(logits[:, 1] - logits[:, 0]))


def recalibrator_from_dict(
    stored: Mapping[str, Any], kinds: Mapping[str, type[Stage]] = RECALIBRATORS
) -> Stage:
    try:
        return kinds[stored["method"]](**{k: v for k, v in stored.items() if k != "method"})
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"The stored recalibrator is not usable ({error}). Fit it again."
        ) from error

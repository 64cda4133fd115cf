"""What a finished run says of wrong labels: the `noise` of its result."""

from dataclasses import replace
from typing import Any

from surefoot.calibration.audit import audit_predictions
from surefoot.calibration.noise import Noise, quietly_fitted
from surefoot.calibration.predictions import Predictions, pick
from surefoot.calibration.recalibrators import Recalibrator
from surefoot.recipe.options import Options


def for_given_labels(recalibrator: Recalibrator | None) -> Recalibrator | None:
    """Noisy labels can judge probabilities of the true class only through the noise."""
    if isinstance(recalibrator, Noise):
        return replace(recalibrator, given_label=True)
    return recalibrator


def describe_noise(
    options: Options,
    recalibrator: Recalibrator | None,
    validation: Predictions,
    test: Predictions | None,
) -> dict[str, Any]:
    noise = recalibrator if isinstance(recalibrator, Noise) else quietly_fitted(validation)
    if isinstance(recalibrator, Noise):
        probabilities = options.probabilities
    else:
        probabilities = "true-class" if options.denoise and not recalibrator else "given-label"
    return {
        "wrong": noise.wrong,
        "rate": noise.rate,
        "matrix": noise.matrix,
        "p_value": noise.p_value,
        "probabilities": probabilities,
        "checked": None,
        "test": test and _of_test(test, noise if probabilities == "true-class" else None),
    }


def _of_test(test: Predictions, removed: Noise | None) -> dict[str, Any] | None:
    """This fit decides nothing but how the test figures are explained."""
    noise = quietly_fitted(test)
    if not noise.found:
        return None
    posterior = noise.posterior(test.logits() / noise.temperature, test.labels)
    through_noise = None
    if removed and removed.found:
        through_noise = audit_predictions(test, for_given_labels(removed)).recalibrated
    return {
        "wrong": noise.wrong,
        "true_accuracy": float(pick(posterior, test.top().predicted).mean()),
        "given_label": through_noise and through_noise.to_dict(),
    }

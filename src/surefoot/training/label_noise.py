"""What a finished run says of wrong labels: the `noise` of its result."""

from dataclasses import replace
from typing import Any

from surefoot.calibration.audit import audit_predictions
from surefoot.calibration.noise import NoiseAware, quietly_fitted
from surefoot.calibration.predictions import Predictions, pick
from surefoot.calibration.recalibrators import Recalibrator, recalibrated
from surefoot.recipe.options import Options


def for_given_labels(recalibrator: Recalibrator | None) -> Recalibrator | None:
    """Noisy labels can judge probabilities of the true class only through the noise."""
    if isinstance(recalibrator, NoiseAware):
        return replace(recalibrator, given_label=True)
    return recalibrator


def describe_noise(
    options: Options,
    recalibrator: Recalibrator | None,
    validation: Predictions,
    test: Predictions | None,
) -> dict[str, Any]:
    if isinstance(recalibrator, NoiseAware):
        noise, probabilities = recalibrator, options.probabilities
    else:
        noise = quietly_fitted(validation)
        probabilities = "true-class" if options.denoise and not recalibrator else "given-label"
    of_true_class = probabilities == "true-class" or not noise.found
    return {
        "wrong": noise.wrong,
        "rate": noise.rate,
        "matrix": noise.matrix,
        "p_value": noise.p_value,
        "probabilities": probabilities,
        "checked": None,
        "test": test and describe_test_noise(test, recalibrator, of_true_class),
    }


def describe_test_noise(
    test: Predictions, recalibrator: Recalibrator | None, of_true_class: bool
) -> dict[str, Any] | None:
    """This fit decides nothing but how the test figures are explained."""
    noise = quietly_fitted(test)
    if not noise.found:
        return None
    posterior = noise.posterior(test.logits() / noise.temperature, test.labels)
    with_noise = None
    if of_true_class:
        saved = recalibrated(test, recalibrator) if recalibrator else test
        with_noise = audit_predictions(
            recalibrated(saved, replace(noise, temperature=1.0, given_label=True))
        )
    return {
        "wrong": noise.wrong,
        "true_accuracy": float(pick(posterior, test.top().predicted).mean()),
        "given_label": with_noise and with_noise.to_dict(),
    }

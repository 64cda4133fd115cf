"""What a run makes of its labels: the targets to train on, and the calibration that they allow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from surefoot.arrays import Floats
from surefoot.calibration.audit import FEWEST_TO_CROSS_FIT, FOLDS, Audit, audit_predictions
from surefoot.calibration.noise import NoiseAware, quietly_fitted
from surefoot.calibration.predictions import Predictions, pick
from surefoot.calibration.recalibrators import Recalibrator, fit_recalibrator, recalibrated
from surefoot.calibration.stage import Stage
from surefoot.data.dataset import Samples
from surefoot.errors import quietly, warnings_as_notes
from surefoot.files.table_writer import write_table
from surefoot.learners.cross_prediction import Fold, cross_predict, make_folds
from surefoot.progress import Progress
from surefoot.recipe.options import Options
from surefoot.runs.job import Job
from surefoot.seeds import Stream, generator

_ROWS_TO_CHECK = 300
ANSWER = "true_label"


def labelled(job: Job, progress: Progress) -> Job:
    """The job, with the targets to train on. So far those are the labels as given."""
    return job


@dataclass(frozen=True)
class Calibration:
    stages: tuple[Stage, ...]
    figures: dict[str, Any]
    """The result's `validation`, `test` and `noise`."""
    notes: list[str]


def calibrate(job: Job, validation: Predictions, test: Predictions | None) -> Calibration:
    options, notes, recalibrator = job.options, list[str](), None
    if options.recalibrate != "none":
        with warnings_as_notes(notes, "Recalibration on the validation data: "):
            recalibrator = fit_recalibrator(options.recalibrate, validation)
    if options.probabilities == "given-label":
        recalibrator = _for_given_labels(recalibrator)
    audit = cross_fitted_audit(validation, recalibrator)
    figures = {
        "validation": audit.to_dict(),
        "test": test and audit_predictions(test, recalibrator).to_dict(),
        "noise": _describe_noise(options, recalibrator, validation, test),
    }
    stages = (recalibrator,) if recalibrator else ()
    return Calibration(stages, figures, [*notes, *_cautions(options, validation, audit)])


def cross_fitted_audit(fitted_on: Predictions, recalibrator: Recalibrator | None) -> Audit:
    """The recalibrated figures come from fits that did not see the row, where there are enough."""
    if recalibrator is None or len(fitted_on.labels) < FEWEST_TO_CROSS_FIT:
        return audit_predictions(fitted_on, _for_given_labels(recalibrator))

    def held_out_logits(fold: Fold) -> Floats:
        with quietly():
            fit = _for_given_labels(type(recalibrator).fit(fitted_on.take(~fold.is_held)))
        assert fit
        return fit.apply(fitted_on.take(fold.is_held).logits())

    logits = cross_predict(held_out_logits, make_folds(fitted_on.labels, FOLDS, seed=0))
    mended = replace(
        audit_predictions(replace(fitted_on, values=logits)),
        method=recalibrator.method,
        temperature=recalibrator.to_dict().get("temperature"),
        cross_fitted=True,
    )
    return replace(audit_predictions(fitted_on), recalibrated=mended)


def _cautions(options: Options, validation: Predictions, audit: Audit) -> Iterator[str]:
    if audit.accuracy <= np.bincount(validation.labels).max() / audit.n:
        fix = "more `epochs` or another `lr`" if options.is_network else "another `model`"
        yield (
            "On validation the model does no better than always naming the commonest class. "
            f"Try {fix}."
        )
    if options.fits_noise and options.label_noise and not options.noisy_validation:
        yield (
            "The noise is estimated on validation, which `label_noise` leaves clean. Add "
            "`noisy_validation` to let training find it."
        )


def _for_given_labels(recalibrator: Recalibrator | None) -> Recalibrator | None:
    """Noisy labels can judge probabilities of the true class only through the noise."""
    if isinstance(recalibrator, NoiseAware):
        return replace(recalibrator, given_label=True)
    return recalibrator


def _describe_noise(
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


def write_check_file(path: Path, samples: Samples, classes: Sequence[str], seed: int) -> None:
    """In random order, so that the rows above any line are a random sample too."""
    some = samples.take(generator(seed, Stream.CHECK).permutation(len(samples))[:_ROWS_TO_CHECK])
    columns = {
        "id": some.ids,
        "label": np.array(classes)[some.labels],
        ANSWER: np.full(len(some), ""),
    }
    cells = (some.part.cells or {}).items()
    inputs = {name: column[some.rows] for name, column in cells if name.lower() not in columns}
    write_table(path, [columns | inputs])

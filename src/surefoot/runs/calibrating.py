"""A run's recalibrator, and its figures before and after it."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from surefoot.calibration.audit import FEWEST_TO_CROSS_FIT, Audit, audit_predictions
from surefoot.calibration.noise import NoiseAware
from surefoot.calibration.predictions import Predictions
from surefoot.calibration.recalibrators import Recalibrator, fit_recalibrator
from surefoot.calibration.scaling import Temperature, cautious_temperature
from surefoot.calibration.stage import Stage
from surefoot.decisions.class_mix import ClassMix, class_shares
from surefoot.decisions.stages import passed_through
from surefoot.errors import Caution, unsaid
from surefoot.labels.estimate import LabelEstimate
from surefoot.labels.noise import Noise
from surefoot.labels.tempering import temperature_for
from surefoot.labels.unchecked import are_mistakes, noise_between
from surefoot.learners.learner import learner_class
from surefoot.recipe.options import Options
from surefoot.runs.held_out import HeldOut

_MOST_TO_FIT = 6000


@dataclass(frozen=True)
class Fitted:
    recalibrator: Recalibrator | None
    is_of_labels: bool = True
    """Whether it was fitted on the held-out labels, and not on the label estimate."""


@dataclass(frozen=True)
class Calibration:
    recalibrator: Fitted
    noise: Noise
    """What the held-out labels alone show."""
    are_mistakes: bool
    is_of_true_class: bool
    notes: list[str]


def calibrate(held: HeldOut, estimate: LabelEstimate | None, options: Options) -> Calibration:
    """For the true class where checks or plain mistakes show it, and else for the given label."""
    method, sample, notes = options.recalibrate, held.predictions, list[str]()
    has_checks, is_mended = bool(estimate and estimate.checks), bool(estimate and estimate.mended)
    noise, is_plain = NoiseAware(), False
    if estimate and is_mended:
        true = estimate.probabilities[held.rows[held.is_judged]]
        noise, is_plain = NoiseAware(**asdict(noise_between(true, sample.labels))), True
    elif not has_checks:
        noise = NoiseAware.fit(sample)
        is_plain = are_mistakes(noise, sample.logits(), sample.labels)

    fitted = Fitted(None)
    if estimate and (
        (has_checks and method == "temperature")
        or ((has_checks or is_mended) and method == "noise-aware")
    ):
        temperature = _temperature_for_true_classes(held, estimate)
        scaling: Recalibrator = replace(noise, temperature=temperature)
        if has_checks:
            # Through the slips, the checks can judge probabilities of the true class.
            slips, rate = estimate.slips, estimate.slips.redrawn(len(held.classes))[0]
            scaling = (
                NoiseAware(temperature, rate, wrong=slips.rate)
                if rate
                else Temperature(temperature)
            )
        fitted = Fitted(scaling, is_of_labels=False)
    elif method != "none":
        fitted = Fitted(fitted_for_run(method, sample, is_plain and not has_checks, notes.append))
        notes = [f"Recalibration on the validation data: {note}" for note in notes]
    if options.probabilities == "given-label":
        fitted = replace(fitted, recalibrator=_for_given_labels(fitted.recalibrator))

    if isinstance(own := fitted.recalibrator, NoiseAware) and not has_checks:
        is_true_class = own.found and not own.given_label
    else:
        is_true_class = has_checks or (is_plain and not own and (options.denoise or is_mended))
    notes += _cautions(options, sample)
    return Calibration(fitted, noise, is_plain, is_true_class, notes)


def _temperature_for_true_classes(held: HeldOut, estimate: LabelEstimate) -> float:
    is_checked = np.isin(held.rows, estimate.checks.rows)
    is_used = held.is_typical & (
        np.arange(len(held.rows)) % (1 + len(held.rows) // _MOST_TO_FIT) == 0
    )
    # The answers alone would not do: rows are chosen where the model contradicts a label.
    is_known = is_used | is_checked
    true = estimate.true_classes(held.rows[is_known], held.logits[is_known])
    return temperature_for(held.logits[is_used], true[is_used[is_known]])


def fitted_for_run(
    method: str, sample: Predictions, is_plain: bool, caution: Caution = unsaid
) -> Recalibrator:
    if method == "temperature":
        return Temperature(cautious_temperature(sample, caution))
    if method == "noise-aware" and not is_plain:
        return NoiseAware(cautious_temperature(sample, caution))
    return fit_recalibrator(method, sample, caution)


def figures_of(
    held: HeldOut,
    fitted: Fitted,
    test: Predictions | None,
    stated_shares: str | None,
    usual_mix: Predictions | None = None,
) -> tuple[tuple[Stage, ...], dict[str, Any]]:
    """The saved model's stages, and the audits of validation and test.

    Test data is taken to have the class shares in use. Validation is judged at its own, which are
    also those that the model assumes, unless `usual_mix` shows them better.
    """
    recalibrator = fitted.recalibrator
    stages: tuple[Stage, ...] = (recalibrator,) if recalibrator else ()
    on_test = test and audit_predictions(test, recalibrator)
    if stated_shares is not None:
        usual = usual_mix or held.predictions
        usual = replace(usual, values=passed_through(stages, usual.logits()))
        stages = (*stages, ClassMix.toward(class_shares(stated_shares, held.classes), usual))
        if test and on_test:
            saved = audit_predictions(replace(test, values=passed_through(stages, test.logits())))
            before = on_test.recalibrated or replace(saved, method=ClassMix.method)
            saved = replace(saved, method=before.method, temperature=before.temperature)
            on_test = replace(on_test, recalibrated=saved)
    validation = _validation_audit(held, fitted)
    return stages, {"validation": validation.to_dict(), "test": on_test and on_test.to_dict()}


def _validation_audit(held: HeldOut, fitted: Fitted) -> Audit:
    """The recalibrated figures come from fits that did not see the row's label."""
    sample, own = held.predictions, fitted.recalibrator
    if own is None or not fitted.is_of_labels or len(sample.labels) < FEWEST_TO_CROSS_FIT:
        audit = audit_predictions(sample, _for_given_labels(own))
    else:
        method, has_noise = own.method, isinstance(own, NoiseAware) and own.found

        def fit(others: Predictions) -> Any:
            return _for_given_labels(fitted_for_run(method, others, has_noise))

        audit = audit_predictions(sample, cross_fit=fit)
    is_plain = np.array_equal(sample.labels, held.strict_labels[held.in_sample])
    if is_plain and held.basis.folds_effect == 1:
        return audit
    share = held.accuracy()

    def widened(own: Audit) -> Audit:
        moved = own.accuracy - audit.accuracy  # by a recalibrator that changes predictions
        value, *interval = np.clip(np.add([share.value, *share.interval], moved), 0, 1).tolist()
        return replace(own, accuracy=value, intervals=own.intervals | {"accuracy": interval})

    return replace(widened(audit), recalibrated=audit.recalibrated and widened(audit.recalibrated))


def _cautions(options: Options, sample: Predictions) -> Iterator[str]:
    if sample.rows.correct.sum() <= np.bincount(sample.labels).max():
        yield (
            "On validation the model does no better than always naming the commonest class, "
            f"over {len(sample.labels):,} rows. " + learner_class(options.model).how_to_improve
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

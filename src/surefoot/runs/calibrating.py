"""A run's recalibrator, its audits, and what it can say of wrong labels."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.calibration.audit import FEWEST_TO_CROSS_FIT, FOLDS, Audit, audit_predictions
from surefoot.calibration.noise import NoiseAware, quietly_fitted
from surefoot.calibration.predictions import Predictions, pick
from surefoot.calibration.recalibrators import Recalibrator, fit_recalibrator, recalibrated
from surefoot.calibration.scaling import Temperature, cautious_temperature
from surefoot.calibration.stage import Stage
from surefoot.data.dataset import Samples
from surefoot.data.splits import Fold, make_folds
from surefoot.errors import quietly, warnings_as_notes
from surefoot.labels.checks import confusions, estimate_share
from surefoot.labels.correcting import Corrections, temperature_for
from surefoot.labels.targets import NO_LABEL
from surefoot.labels.unchecked import are_mistakes, noise_between
from surefoot.learners.cross_prediction import cross_predict
from surefoot.learners.learner import Fit
from surefoot.progress import Progress
from surefoot.recipe.options import Options
from surefoot.runs.job import Job
from surefoot.runs.labelling import HeldOut, Labelling, held_out_checks

_MOST_CONFUSIONS = 20


@dataclass(frozen=True)
class Calibration:
    stages: tuple[Stage, ...]
    validation: Predictions
    """The held-out predictions on which the run's validation figures rest."""
    rows: Integers
    """Where those samples are in their part."""
    figures: dict[str, Any]
    """The result's `validation`, `test` and `noise`."""
    notes: list[str]
    held_out: HeldOut | None = None
    """With checks: the held-out logits of the chosen ones too."""


def calibrate(
    job: Job,
    labelling: Labelling | None,
    held_out: Samples,
    logits: Floats,
    test: Predictions | None,
) -> Calibration:
    """On labels that nobody has checked."""
    options, notes, targets = job.options, list[str](), held_out.targets
    validation = Predictions(targets.given, logits, True, job.data.classes)
    noise = quietly_fitted(validation)
    is_plain = are_mistakes(noise, logits, validation.labels)
    recalibrator: Recalibrator | None = None
    mended = None if labelling else targets.soft
    if mended is not None:
        noise, is_plain = NoiseAware(**asdict(noise_between(mended, validation.labels))), True
    if options.recalibrate == "noise-aware" and mended is not None:
        recalibrator = replace(noise, temperature=temperature_for(logits, mended))
    elif options.recalibrate != "none":
        with warnings_as_notes(notes, "Recalibration on the validation data: "):
            recalibrator = fitted_for_run(options.recalibrate, validation, is_plain)
    if options.probabilities == "given-label":
        recalibrator = _for_given_labels(recalibrator)
    if mended is None:
        audit = cross_fitted_audit(validation, recalibrator)
    else:
        audit = audit_predictions(validation, _for_given_labels(recalibrator))
    if isinstance(recalibrator, NoiseAware):
        is_true_class = recalibrator.found and not recalibrator.given_label
    else:
        is_true_class = is_plain and not recalibrator and (options.denoise or mended is not None)
    changed = job.data.train.labels != job.data.train.targets.given
    about = {
        "basis": "model" if noise.found else "none",
        "wrong": noise.wrong,
        "interval": None,
        "rate": noise.rate,
        "matrix": noise.matrix,
        "p_value": noise.p_value,
        "mistakes": is_plain,
        "relabelled": 0 if labelling else int(changed.sum()),
        "probabilities": "true-class" if is_true_class else "given-label",
        "checked": None,
        "votes": labelling and _describe_votes(job, labelling),
        "test": test and describe_test_noise(test, recalibrator, is_true_class or not is_plain),
    }
    notes += _cautions(options, validation, audit)
    return _calibration(recalibrator, validation, held_out.rows, audit, test, about, notes)


def fitted_for_run(method: str, validation: Predictions, is_plain: bool) -> Recalibrator:
    if method == "temperature":
        return Temperature(cautious_temperature(validation))
    if method == "noise-aware" and not is_plain:
        return NoiseAware(cautious_temperature(validation))
    return fit_recalibrator(method, validation)


def calibrate_on_checks(
    job: Job, labelling: Labelling, fit: Fit, test: Predictions | None, progress: Progress
) -> Calibration:
    """The random checks are the validation data, where there are enough of them."""
    corrections, known, notes = labelling.corrections, job.annotations, list[str]()
    assert corrections and known
    checks, method = corrections.checks, job.options.recalibrate
    held, labels = held_out_checks(job, corrections, fit, progress), labelling.given.copy()
    labels[checks.rows] = checks.answers
    if checks.can_estimate:
        validates = np.isin(held.positions, checks.rows[checks.random])
    else:
        validates = held.is_typical & (labels[held.positions] != NO_LABEL)
    positions = held.positions[validates]
    validation = Predictions(labels[positions], held.logits[validates], True, job.data.classes)
    recalibrator: Recalibrator | None = None
    if method in ("noise-aware", "temperature") and corrections.weights is not None:
        true = corrections.true_classes(held.positions, held.logits)[held.is_typical]
        recalibrator = Temperature(temperature_for(held.logits[held.is_typical], true))
        audit = audit_predictions(validation, recalibrator)
    else:
        if method != "none":
            with warnings_as_notes(notes, "Recalibration on the validation data: "):
                recalibrator = fitted_for_run(method, validation, is_plain=False)
        audit = cross_fitted_audit(validation, recalibrator)
    about = _describe_checks(job, corrections, held) | {
        "votes": _describe_votes(job, labelling),
        "relabelled": int(
            (labelling.targets.labels != labelling.given)[labelling.given >= 0].sum()
        ),
        "test": test and describe_test_noise(test, recalibrator, of_true_class=True),
    }
    found = _calibration(recalibrator, validation, known.rows[positions], audit, test, about, notes)
    return replace(found, held_out=held)


def _calibration(
    recalibrator: Recalibrator | None,
    validation: Predictions,
    rows: Integers,
    audit: Audit,
    test: Predictions | None,
    noise: dict[str, Any],
    notes: list[str],
) -> Calibration:
    on_test = test and audit_predictions(test, recalibrator).to_dict()
    figures = {"validation": audit.to_dict(), "test": on_test, "noise": noise}
    return Calibration((recalibrator,) if recalibrator else (), validation, rows, figures, notes)


def _describe_checks(job: Job, corrections: Corrections, held: HeldOut) -> dict[str, Any]:
    checks, given, classes = corrections.checks, corrections.labels, job.data.classes
    assert job.annotations
    has_label, is_taught = given != NO_LABEL, corrections.weights is not None
    of_labels = checks.take(has_label[checks.rows])
    is_wrong = of_labels.answers != given[of_labels.rows]
    checked: dict[str, Any] = {
        "rows": len(checks),
        "random": int(checks.random.sum()),
        "changed": int(is_wrong.sum()),
        "dropped": job.annotations.dropped,
        "unlabelled": int((~has_label).sum()),
        "teaches": is_taught,
        **dict.fromkeys(("wrong", "accuracy", "confusions", "curve")),
    }
    if checks.can_estimate:
        tested = checks.take(np.isin(checks.rows, held.positions))
        guesses = held.logits.argmax(axis=1)[np.searchsorted(held.positions, tested.rows)]
        accuracy = estimate_share(tested, guesses == tested.answers, len(given), of_new=True)
        checked["accuracy"] = asdict(accuracy)
        checked["curve"] = [{"checks": n, **asdict(s)} for n, s in corrections.learning_curve()]
    about: dict[str, Any] = dict.fromkeys(("interval", "matrix", "p_value"))
    if of_labels.can_estimate:
        share = estimate_share(of_labels, is_wrong, int(has_label.sum()))
        counts = confusions(checks, given, len(classes))
        totals = counts.sum(axis=1, keepdims=True)
        matrix = np.where(totals > 0, counts / np.maximum(totals, 1), np.eye(len(classes)))
        about |= {"basis": "checked", "wrong": share.value, "interval": share.interval}
        about["matrix"] = matrix.tolist()
        checked |= {"wrong": share.value, "confusions": commonest_confusions(counts, classes)}
    elif is_taught:
        right = pick(corrections.probabilities()[has_label], given[has_label])
        about |= {"basis": "model", "wrong": float(1 - right.mean())}
    else:
        about |= {"basis": "none", "wrong": 0.0}
    return about | {
        "rate": min(1.0, about["wrong"] * len(classes) / (len(classes) - 1)),
        "mistakes": bool(is_wrong.any()),
        "probabilities": "true-class" if is_taught else "given-label",
        "checked": checked,
    }


def commonest_confusions(counts: Array, classes: tuple[str, ...]) -> list[dict[str, Any]]:
    cells = [(true, given) for true, given in np.argwhere(counts).tolist() if true != given]
    return [
        {
            "true": classes[true],
            "given": classes[given],
            "count": int(counts[true, given]),
            "of": int(counts[true].sum()),
        }
        for true, given in sorted(cells, key=lambda cell: -counts[cell])[:_MOST_CONFUSIONS]
    ]


def _describe_votes(job: Job, labelling: Labelling) -> dict[str, Any] | None:
    known, agreed = job.annotations, labelling.consensus
    if not (known and known.votes and agreed):
        return None
    votes, people = known.votes, len(known.annotators)
    cast = np.bincount(votes.annotators, minlength=people)
    is_voted = agreed.labels != NO_LABEL
    return {
        "votes": len(votes.rows),
        "samples": int(is_voted.sum()),
        "changed": int((agreed.labels != known.labels)[is_voted & (known.labels >= 0)].sum()),
        "annotators": [
            {
                "annotator": known.annotators[person],
                "votes": int(cast[person]),
                "accuracy": float(agreed.accuracy[person]),
            }
            for person in np.argsort(-cast, kind="stable")[: np.count_nonzero(cast)]
        ],
    }


def cross_fitted_audit(fitted_on: Predictions, recalibrator: Recalibrator | None) -> Audit:
    """The recalibrated figures come from fits that did not see the row, where there are enough."""
    if recalibrator is None or len(fitted_on.labels) < FEWEST_TO_CROSS_FIT:
        return audit_predictions(fitted_on, _for_given_labels(recalibrator))

    is_plain = isinstance(recalibrator, NoiseAware) and recalibrator.found

    def held_out_logits(fold: Fold) -> Floats:
        with quietly():
            others = fitted_on.take(~fold.is_held)
            fit = _for_given_labels(fitted_for_run(recalibrator.method, others, is_plain))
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


def describe_test_noise(
    test: Predictions, recalibrator: Recalibrator | None, of_true_class: bool
) -> dict[str, Any] | None:
    """This fit decides nothing but how the test figures are explained."""
    noise = quietly_fitted(test)
    if not are_mistakes(noise, test.logits(), test.labels):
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

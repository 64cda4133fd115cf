"""From a prepared job to a calibrated model, with or without a folder to keep it in."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from surefoot.arrays import Floats
from surefoot.calibration.audit import audit_predictions
from surefoot.calibration.metrics import point_metrics
from surefoot.calibration.predictions import Predictions
from surefoot.calibration.stage import Stage
from surefoot.data.readers.new_samples import Reader
from surefoot.data.splits import held_by, validation_folds
from surefoot.decisions.class_mix import ClassMix, class_shares
from surefoot.decisions.stages import passed_through
from surefoot.labels.targets import NO_LABEL
from surefoot.learners.cross_prediction import cross_fitted_logits
from surefoot.learners.learner import Context, Fit, logits_of
from surefoot.models.classifier import Classifier
from surefoot.progress import Progress
from surefoot.runs.calibrating import Calibration, calibrate, calibrate_on_checks
from surefoot.runs.job import Job
from surefoot.runs.labelling import Labelling, labelled, second_look


@dataclass(frozen=True)
class Learnt:
    job: Job
    """With the targets that were trained on, and the samples that were validated on."""
    labelling: Labelling | None
    fit: Fit
    test: Predictions | None
    calibration: Calibration

    @property
    def classifier(self) -> Classifier:
        job, corpus = self.job, self.job.data.corpus
        encoder, model = job.learner.for_saving(job.encoding.encoder, self.fit.model)
        reader = Reader(corpus.kind, corpus.columns, list(job.data.classes))
        return Classifier(reader, encoder, model, self.calibration.stages)


def learn(job: Job, context_for: Callable[[Job], Context], progress: Progress) -> Learnt:
    """labels → learner, with selection → calibration → decisions"""
    began = time.perf_counter()
    job, labelling = labelled(job, progress)
    if labelling and labelling.corrections:
        fit = job.learner.fit(job.data.train, context_for(job))
        test = _on_test(job, fit)
        calibration = calibrate_on_checks(job, labelling, fit, test, progress)
    else:
        job, fit, logits = _fit_and_validate(job, context_for(job))
        if mended := second_look(job, job.data.val.labels, logits, progress):
            job, fit, logits = _fit_and_validate(mended, context_for(mended))
        test = _on_test(job, fit)
        calibration = calibrate(job, labelling, job.data.val, logits, test)
    if not job.options.is_network:  # its one round is the whole fit
        fit.history[-1] |= {
            "validation": point_metrics(calibration.validation),
            "test": test and point_metrics(test),
            "seconds": time.perf_counter() - began,
        }
    stages, figures = with_class_shares(
        job.options.class_shares,
        calibration.stages,
        calibration.figures,
        calibration.validation,
        test,
    )
    return Learnt(job, labelling, fit, test, replace(calibration, stages=stages, figures=figures))


def _fit_and_validate(job: Job, context: Context) -> tuple[Job, Fit, Floats]:
    """The fit, and logits for the job's validation samples from models that did not see them."""
    learner, train, options = job.learner, job.data.train, job.options
    if not options.folds:
        fit = learner.fit(train, context)
        return job, fit, logits_of(fit.model, job.data.val)
    folds = validation_folds(train.labels, train.groups, options.folds, options.seed)
    fit = learner.fit(train, replace(context, folds=folds, validation=None))
    logits = fit.held_out
    if logits is None:
        logits = cross_fitted_logits(learner, train, folds, replace(context, chosen=fit.chosen))
    held = train.take(held_by(folds))
    has_label = held.targets.given != NO_LABEL
    return replace(job, data=replace(job.data, val=held.take(has_label))), fit, logits[has_label]


def _on_test(job: Job, fit: Fit) -> Predictions | None:
    test = job.data.test
    return (
        Predictions(test.labels, logits_of(fit.model, test), True, job.data.classes)
        if test
        else None
    )


def with_class_shares(
    stated: str | None,
    stages: tuple[Stage, ...],
    figures: dict[str, Any],
    held_out: Predictions,
    test: Predictions | None,
) -> tuple[tuple[Stage, ...], dict[str, Any]]:
    """Test data is taken to be like the data in use. Validation is not, and is judged as it was."""
    if stated is None:
        return stages, figures
    calibrated = replace(held_out, values=passed_through(stages, held_out.logits()))
    shares = class_shares(stated, held_out.class_names)
    stages = (*stages, ClassMix.fit(calibrated, shares=shares))
    if test:
        saved = audit_predictions(replace(test, values=passed_through(stages, test.logits())))
        before = figures["test"]["recalibrated"] or {"method": ClassMix.method, "temperature": None}
        named = replace(saved, method=before["method"], temperature=before["temperature"])
        figures = figures | {"test": figures["test"] | {"recalibrated": named.to_dict()}}
    return stages, figures

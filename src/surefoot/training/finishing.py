"""From a trained network to a finished run: recalibrate, audit, save, report."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from surefoot.calibration.audit import Audit, audit_predictions
from surefoot.calibration.predictions import Predictions
from surefoot.calibration.recalibrators import fit_recalibrator
from surefoot.data.check_files import write_check_file
from surefoot.data.dataset import Samples
from surefoot.data.readers.new_samples import Reader
from surefoot.errors import SurefootWarning
from surefoot.files.npz import write_npz
from surefoot.learners.network.machine import Machine
from surefoot.models.classifier import Classifier, save
from surefoot.reports.run_report import write_run_report
from surefoot.runs import layout
from surefoot.runs.folder import RunFolder
from surefoot.runs.identity import run_key
from surefoot.runs.recorded_scores import gather_rounds
from surefoot.runs.run import Run
from surefoot.training.cost import upfront_cost
from surefoot.training.job import Job
from surefoot.training.journal import Journal
from surefoot.training.label_noise import describe_noise, for_given_labels
from surefoot.training.trainer import Trainer


def finish(
    job: Job, folder: RunFolder, trainer: Trainer, journal: Journal, machine: Machine
) -> None:
    data, options, history, out = job.data, job.options, journal.history, folder.path

    def predict(samples: Samples, file: str) -> Predictions:
        logits = trainer.logits(samples, exact=True)
        classes = np.array(data.classes)
        write_npz(
            out / file, logits=logits, labels=samples.labels, ids=samples.ids, classes=classes
        )
        return Predictions(samples.labels, logits, True, data.classes)

    journal.restore_kept_weights()
    on_validation = predict(data.val, layout.VALIDATION)
    notes, recalibrator = list(job.notes), None
    if options.recalibrate != "none":
        with warnings_as_notes(notes, "Recalibration on the validation data: "):
            recalibrator = fit_recalibrator(options.recalibrate, on_validation)
    if options.probabilities == "given-label":
        recalibrator = for_given_labels(recalibrator)
    validation = audit_predictions(on_validation, for_given_labels(recalibrator))
    on_test = predict(data.test, layout.TEST) if data.test else None
    test = on_test and audit_predictions(on_test, recalibrator)
    write_check_file(out / layout.CHECK, data.val, data.classes, options.seed)

    reader = Reader(data.corpus.kind, data.corpus.columns, list(data.classes))
    classifier = Classifier(reader, job.encoding.encoder, trainer.network, recalibrator)
    save(classifier, options.model, out)
    if options.record_scores:
        gather_rounds(out, [entry["progress"] for entry in history], data.train.ids)
    result: dict[str, Any] = {
        "format_version": layout.FORMAT_VERSION,
        "key": run_key(job.identity),
        **job.describe(),
        "machine": machine.to_dict(),
        "rounds": len(history),
        "best_round": journal.kept_round,
        "validation": validation.to_dict(),
        "test": test.to_dict() if test else None,
        "noise": describe_noise(options, recalibrator, on_validation, on_test),
        "cost": {
            "steps": history[-1]["steps"],
            "epoch_equivalents": history[-1]["epoch_equivalents"],
            "upfront_epoch_equivalents": upfront_cost(options, len(data.train)),
            "seconds": sum(entry["seconds"] for entry in history),
        },
        "notes": [*notes, *_cautions(job, validation)],
    }
    folder.write_history(history)
    write_run_report(Run(out, result, history))
    folder.finish(result)


def _cautions(job: Job, validation: Audit) -> Iterator[str]:
    labels = job.data.val.labels
    if validation.accuracy <= np.bincount(labels).max() / len(labels):
        yield (
            "On validation the model does no better than always naming the commonest class. "
            "Try more `epochs` or another `lr`."
        )
    options = job.options
    if options.fits_noise and options.label_noise and not options.noisy_validation:
        yield (
            "The noise is estimated on validation, which `label_noise` leaves clean. Add "
            "`noisy_validation` to let training find it."
        )


@contextmanager
def warnings_as_notes(notes: list[str], prefix: str) -> Iterator[None]:
    """A note stays with the run; a warning would be gone when the finished run is read again."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", SurefootWarning)
        yield
    notes += [prefix + str(w.message) for w in caught if w.category is SurefootWarning]

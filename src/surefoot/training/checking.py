"""`surefoot.recalibrate`: a finished run, recalibrated on rows whose labels a person checked."""

import shutil
from pathlib import Path

from surefoot.calibration.audit import audit_predictions
from surefoot.calibration.predictions import Predictions
from surefoot.calibration.recalibrators import fit_recalibrator
from surefoot.data.check_files import read_check_file
from surefoot.errors import InputError, shown, warn
from surefoot.files.atomic import new_folder, write_json
from surefoot.files.cache import digest
from surefoot.files.npz import read_npz, write_npz
from surefoot.models.tensor_files import read_tensors, write_tensors
from surefoot.paths import user_path
from surefoot.reports.run_report import write_run_report
from surefoot.runs import layout
from surefoot.runs.run import Run, finished_file, read_run
from surefoot.training.finishing import warnings_as_notes
from surefoot.training.label_noise import describe_test_noise

_STORED = ("logits", "labels", "ids", "classes")


def recalibrate(
    run: str | Path | Run, checked: str | Path, *, out: str | Path, method: str = "auto"
) -> Run:
    """Copy a run to the new folder `out`, with a recalibrator fitted on checked labels.

    `checked` is the run's check.csv with `true_label` filled in. Those rows become the copy's
    validation data. Nothing is trained, and the data is not needed.
    """
    source = read_run(run.out if isinstance(run, Run) else user_path(run))
    out, result = user_path(out), source.to_dict()
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise InputError(f"{shown(out)} exists already. Give a new folder as `out`.")
    if source.noise.get("checked"):
        raise InputError(
            f"The run in {shown(source.out)} is recalibrated on checked labels already. Give the "
            "run that it was copied from."
        )
    if method == "noise-aware":
        raise InputError("`method=noise-aware` is for labels that are not checked. Drop it.")
    stored = read_npz(finished_file(source.out, layout.VALIDATION), _STORED)
    classes, notes = tuple(stored["classes"].tolist()), list[str]()
    with warnings_as_notes(notes, "Recalibration on the checked rows: "):
        rows, labels = read_check_file(user_path(checked), stored["ids"], stored["labels"], classes)
        fitted_on = Predictions(labels, stored["logits"][rows], True, classes)
        recalibrator = fit_recalibrator(method, fitted_on)

    del result["out"]
    result["key"] = digest(source.key, rows, labels, recalibrator.to_dict())
    result["data"]["validation"] = len(rows)
    result["validation"] = audit_predictions(fitted_on, recalibrator).to_dict()
    wrong = float((labels != stored["labels"][rows]).mean())
    noise = {"probabilities": "true-class", "checked": {"rows": len(rows), "wrong": wrong}}
    result["noise"] = {"test": None} | source.noise | noise
    if source.test:
        test = read_npz(finished_file(source.out, layout.TEST), _STORED)
        on_test = Predictions(test["labels"], test["logits"], True, classes)
        result["test"] = audit_predictions(on_test, recalibrator).to_dict()
        result["noise"]["test"] = describe_test_noise(on_test, recalibrator, of_true_class=True)
    result["notes"] += notes
    tensors, about = read_tensors(finished_file(source.out, layout.MODEL), "Copy the run again.")

    with new_folder(out) as folder:
        for name in (layout.RECIPE, layout.HISTORY, layout.TEST, layout.SCORES):
            if (source.out / name).is_file():
                shutil.copyfile(source.out / name, folder / name)
        kept = {"logits": fitted_on.values, "labels": labels, "ids": stored["ids"][rows]}
        write_npz(folder / layout.VALIDATION, **(stored | kept))
        about["recalibrator"] = recalibrator.to_dict()
        write_tensors(folder / layout.MODEL, tensors, about)
        write_run_report(Run(folder, result, source.history))
        write_json(folder / layout.RESULT, result)
    for note in notes:
        warn(note)
    return read_run(out)

"""`surefoot.recalibrate`: a finished run, recalibrated on rows whose labels a person checked."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from surefoot.arrays import Array, Integers
from surefoot.calibration.audit import audit_predictions
from surefoot.calibration.intervals import share_interval
from surefoot.calibration.recalibrators import fit_recalibrator
from surefoot.data.check_files import ANSWER
from surefoot.data.label_files import Names, id_positions
from surefoot.errors import InputError, shown, suggest, warn, warnings_as_notes
from surefoot.files.atomic import new_folder, write_json
from surefoot.files.cache import digest
from surefoot.files.tables import read_table
from surefoot.models.classifier import copy_with_stages
from surefoot.paths import user_path
from surefoot.reports.run_report import write_run_report
from surefoot.runs import layout
from surefoot.runs.calibrating import cross_fitted_audit, describe_test_noise
from surefoot.runs.learning import with_class_shares
from surefoot.runs.run import Run, finished_file, read_predictions, read_run, write_predictions

_FEWEST = 30


def recalibrate(
    run: str | Path | Run, checked: str | Path, *, out: str | Path, method: str = "auto"
) -> Run:
    """Copy a run to a new folder, with a recalibrator that is fitted on checked labels.

    The checked rows become the copy's validation data. Nothing is trained, and the data is not
    needed.

    Parameters
    ----------
    run : str, Path or Run
        A finished run, or its folder.
    checked : str or Path
        The run's check.csv, with `true_label` filled in from the top down.
    out : str or Path
        A new folder.
    method : str
        "temperature", "vector", "platt" or "isotonic". "auto" is Platt scaling for two classes,
        and temperature scaling for more.

    Returns
    -------
    Run

    Examples
    --------
    >>> import pandas
    >>> run = surefoot.train("digits", model="linear", progress=False)
    >>> checks = pandas.read_csv(run.out / "check.csv")
    >>> checks.assign(true_label=checks.label).to_csv("checked.csv", index=False)
    >>> surefoot.recalibrate(run, "checked.csv", out="runs/checked").noise["checked"]
    {'rows': 300, 'wrong': 0.0}
    """
    source = read_run(run.out if isinstance(run, Run) else user_path(run))
    out = user_path(out)
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise InputError(f"{shown(out)} exists already. Give a new folder as `out`.")
    if source.noise.get("checked"):
        raise InputError(
            f"The run in {shown(source.out)} is calibrated on checked labels already. Give the "
            "run that it was copied from, or train again with more checks in `checked`."
        )
    if method == "noise-aware":
        raise InputError("`method=noise-aware` is for labels that are not checked. Drop it.")
    validation, ids = read_predictions(source.out, layout.VALIDATION)
    test = read_predictions(source.out, layout.TEST)[0] if source.test else None
    notes = list[str]()
    with warnings_as_notes(notes, "Recalibration on the checked rows: "):
        rows, labels = _read_check_file(
            user_path(checked), ids, validation.labels, validation.class_names
        )
        fitted_on = replace(validation.take(rows), labels=labels)
        recalibrator = fit_recalibrator(method, fitted_on)
    old = {name: value for name, value in source.to_dict().items() if name != "out"}
    wrong = float((labels != validation.labels[rows]).mean())
    noise = {
        "basis": "checked",
        "wrong": wrong,
        "interval": share_interval(wrong * len(rows), len(rows)),
        "probabilities": "true-class",
        "checked": {"rows": len(rows), "wrong": wrong},
        "test": test and describe_test_noise(test, recalibrator, of_true_class=True),
    }
    result = old | {
        "key": digest(source.key, rows, labels, recalibrator.to_dict()),
        "data": old["data"] | {"validation": len(rows)},
        "validation": cross_fitted_audit(fitted_on, recalibrator).to_dict(),
        "test": test and audit_predictions(test, recalibrator).to_dict(),
        "noise": source.noise | noise,
        "notes": old["notes"] + notes,
    }
    shares = old["options"].get("class_shares")
    stages, result = with_class_shares(shares, (recalibrator,), result, validation, test)
    with new_folder(out) as folder:
        for name in (layout.RECIPE, layout.HISTORY, layout.TEST, layout.SCORES):
            if (source.out / name).is_file():
                shutil.copyfile(source.out / name, folder / name)
        write_predictions(folder / layout.VALIDATION, fitted_on, ids[rows])
        model = finished_file(source.out, layout.MODEL)
        copy_with_stages(model, folder / layout.MODEL, stages)
        write_run_report(Run(folder, result, source.history), folder / layout.REPORT)
        write_json(folder / layout.RESULT, result)
    for note in notes:
        warn(note)
    return read_run(out)


def _read_check_file(
    path: Path, ids: Array, given: Integers, classes: Sequence[str]
) -> tuple[Integers, Integers]:
    """The checked rows' positions among `ids`, and their true labels."""
    table = read_table(path)
    column = table.find(ANSWER) or ANSWER
    cells, names = table.text(column), Names(classes)
    fix = "Use the ids of the run's check.csv."
    positions = np.array(id_positions(table, ids.tolist(), "validation sample", fix))
    rows = np.flatnonzero(cells != "")
    if len(rows) < min(_FEWEST, len(ids)):
        raise InputError(
            f"{shown(path)} has {len(rows)} checked rows, and a fit needs "
            f"{min(_FEWEST, len(ids))}. Write each row's true class in the column {column!r}, "
            "from the top down, also where the label was right."
        )
    labels = np.empty(len(rows), np.int64)
    for index, row in enumerate(rows.tolist()):
        if (code := names.find(cells[row])) is None:
            raise InputError(
                f"{table.where(row)}: {cells[row]!r} is not a class of this run. "
                + suggest(cells[row], classes)
            )
        labels[index] = code
    if (labels != given[positions[rows]]).all():
        raise InputError(
            f"Every checked row of {shown(path)} changes its label, so they are no random sample. "
            f"Write the class in the column {column!r} also where the label was right."
        )
    if skipped := rows[-1] + 1 - len(rows):
        warn(
            f"{skipped:,} rows between the checked ones have no {column!r}. If they were left out "
            "for being hard, the recalibrated model will be too confident."
        )
    return positions[rows], labels

"""`surefoot.recalibrate`: a finished run, recalibrated on checked or on fresh labelled rows."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from surefoot.arrays import Array, Integers
from surefoot.calibration.noise import NoiseAware
from surefoot.calibration.predictions import Predictions
from surefoot.data.check_files import ANSWER, answers_in
from surefoot.data.row_ids import id_positions
from surefoot.decisions.evidence import FEWEST_TO_RECALIBRATE, LIKE_THE_DATA, TRUE_CLASSES, Basis
from surefoot.errors import InputError, shown, warn, warnings_as_notes
from surefoot.files.atomic import new_folder, write_json
from surefoot.files.cache import digest
from surefoot.files.tables import is_table, read_table, read_table_chunks
from surefoot.labels.check_sample import CheckSample
from surefoot.labels.checks import Checks
from surefoot.labels.unchecked import are_mistakes
from surefoot.models.classifier import copy_with_stages
from surefoot.models.reference import Reference, write_reference
from surefoot.names import Names
from surefoot.paths import user_path
from surefoot.reports.run_pages import write_run_report
from surefoot.runs import layout
from surefoot.runs.calibrating import Fitted, figures_of, fitted_for_run
from surefoot.runs.fresh_rows import read_fresh_rows
from surefoot.runs.held_out import HeldOut, with_unanswered
from surefoot.runs.label_findings import describe_hint, describe_test_noise
from surefoot.runs.predicting import load_classifier, reading
from surefoot.runs.run import (
    Run,
    finished_file,
    folder_of,
    read_evidence,
    read_predictions,
    read_reference,
    read_run,
    write_evidence,
    write_predictions,
)
from surefoot.runs.trained_rows import read_trained_rows, write_trained_rows


def recalibrate(
    run: str | Path | Run,
    checked: Any,
    *,
    out: str | Path,
    method: str = "auto",
    encoding: str | None = None,
    image_root: str | Path | None = None,
    model: str | Callable[..., Any] | None = None,
) -> Run:
    """Copy a run to a new folder, with a recalibrator that is fitted on other labelled rows.

    Those rows become the copy's validation data, and its promises rest on them. Nothing is
    trained, and the training data is not needed.

    Parameters
    ----------
    run : str, Path or Run
        A finished run, or its folder.
    checked
        The run's check.csv, with `true_label` filled in from the top down. Or fresh samples with
        labels, drawn at random from those in use: a path or a DataFrame, as for `predict`.
    out : str or Path
        A new folder.
    method : str
        "temperature", "vector", "platt" or "isotonic". "auto" is Platt scaling for two classes,
        and temperature scaling for more.
    encoding, image_root : optional
        Of a table of fresh samples, as for `train`.
    model : str or callable, optional
        For fresh samples, as for `load`.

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
    source = read_run(folder_of(run))
    out, notes = user_path(out), list[str]()
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise InputError(f"{shown(out)} exists already. Give a new folder as `out`.")
    if method == "noise-aware":
        raise InputError("`method=noise-aware` is for labels that are not checked. Drop it.")
    is_fresh = not _is_check_file(checked, source, encoding)
    with warnings_as_notes(notes):
        if is_fresh:
            root = None if image_root is None else Path(image_root)
            classifier = reading(load_classifier(source.out, model), encoding, root)
            group = source.to_dict()["data"]["columns"].get("group")
            held, reference, fresh = read_fresh_rows(classifier, checked, group)
            noise, usual_mix = _hint_of_fresh_rows(held.predictions), None
        elif image_root or model:
            name = "image_root" if image_root else "model"
            raise InputError(f"`{name}` has no effect with the run's check.csv. Drop it.")
        else:
            held, reference, noise = _on_check_file(source, user_path(checked), encoding)
            usual_mix = read_predictions(source.out, layout.VALIDATION)[0]
    recalibrator = fitted_for_run(method, held.predictions, True, notes.append)
    notes = [f"Recalibration on the {'fresh' if is_fresh else 'checked'} rows: {n}" for n in notes]
    # The test data is of the time of training, and says nothing of a fit on later rows.
    test = read_predictions(source.out, layout.TEST)[0] if source.test and not is_fresh else None
    old = {name: value for name, value in source.to_dict().items() if name != "out"}
    shares, sample = old["options"].get("class_shares"), held.predictions
    stages, figures = figures_of(held, Fitted(recalibrator), test, shares, usual_mix)
    on_test = test and describe_test_noise(test, recalibrator, of_true_class=True)
    result = (
        old
        | figures
        | {
            "key": digest(source.key, sample.values, sample.labels, recalibrator.to_dict()),
            "data": old["data"]
            | {"validation": len(sample.labels), "test": len(test.labels) if test else 0},
            "noise": source.noise | noise | {"test": on_test},
            "notes": old["notes"] + notes,
        }
    )
    with new_folder(out) as folder:
        for name in (layout.RECIPE, layout.HISTORY, layout.SCORES, *[layout.TEST] * bool(test)):
            if (source.out / name).is_file():
                shutil.copyfile(source.out / name, folder / name)
        write_predictions(folder / layout.VALIDATION, sample, held.ids[held.is_judged])
        write_evidence(folder, held.evidence(recalibrator))
        if reference:
            write_reference(folder / layout.REFERENCE, reference)
        if marks := read_trained_rows(source.out):
            write_trained_rows(folder, marks, fresh if is_fresh else marks)
        copy_with_stages(finished_file(source.out, layout.MODEL), folder / layout.MODEL, stages)
        write_run_report(Run(out, result, source.history), folder / layout.REPORT)
        write_json(folder / layout.RESULT, result)
    for note in notes:
        warn(note)
    return read_run(out)


def _is_check_file(given: Any, source: Run, encoding: str | None) -> bool:
    """Even without its column of answers, so that given labels never pass for fresh ones."""
    if not (isinstance(given, str | Path) and is_table(path := user_path(given))):
        return False
    first, blank = next(read_table_chunks(path, 1000, encoding)), source.out / layout.CHECK
    if not first.find("id"):
        return False
    if first.find(ANSWER) or not blank.is_file():
        return bool(first.find(ANSWER))
    return list(first.text("id")) == list(read_table(blank).text("id"))


def _hint_of_fresh_rows(rows: Predictions) -> dict[str, Any]:
    hint = NoiseAware.fit(rows)
    about = describe_hint(hint, are_mistakes(hint, rows.logits(), rows.labels))
    return about | {"probabilities": "given-label", "fresh": len(rows.labels)}


def _on_check_file(
    source: Run, path: Path, encoding: str | None
) -> tuple[HeldOut, Reference | None, dict[str, Any]]:
    """Also the reference for those rows, and what they show of the labels."""
    if source.noise.get("checked"):
        raise InputError(
            f"The run in {shown(source.out)} is calibrated on checked labels already. Give the "
            "run that it was copied from, or train again with more checks in `checked`."
        )
    validation, stored = read_predictions(source.out, layout.VALIDATION)
    ids, before = stored["ids"].astype(str), read_evidence(source.out, None)
    checks = _read_check_file(path, encoding, ids, validation.labels, validation.class_names)
    sample = CheckSample.of(checks, np.zeros(len(ids), int), np.ones(len(ids), bool))
    wrong = sample.share(validation.labels, of_new=True).complement()
    noise = {
        "basis": "checked",
        "wrong": wrong.value,
        "interval": wrong.interval,
        "probabilities": "true-class",
        "checked": {"rows": len(checks.answered), "wrong": wrong.value},
    }
    assert before.ids is not None
    places = Names(before.ids.astype(str).tolist()).codes(ids[checks.rows])
    checks, places = checks.take(places >= 0), places[places >= 0]
    if reference := read_reference(source.out):
        reference = replace(reference, evidence_scores=reference.evidence_scores[places])
    basis = with_unanswered(Basis("random checks", TRUE_CLASSES, (LIKE_THE_DATA,)), checks)
    rows = replace(validation.take(checks.rows), labels=checks.answers)
    return HeldOut.of(rows, ids[checks.rows], basis), reference, noise


def _read_check_file(
    path: Path, encoding: str | None, ids: Array, given: Integers, classes: Sequence[str]
) -> Checks:
    """Their rows are positions among `ids`. One that was passed over or dropped has no answer."""
    table = read_table(path, encoding)
    column, fix = table.find(ANSWER) or ANSWER, "Use the ids of the run's check.csv."
    rows = id_positions(table, ids.tolist(), "validation sample", fix)
    table.text(column)  # without that column, the given labels would pass for answers
    checks = answers_in(table, rows, tuple(classes)).checks
    checks = checks.take(checks.random)
    if len(answered := checks.answered) < (fewest := min(FEWEST_TO_RECALIBRATE, len(ids))):
        raise InputError(
            f"{shown(path)} has {len(answered)} checked rows, and a fit needs "
            f"{fewest}. Write each row's true class in the column {column!r}, "
            "from the top down, also where the label was right."
        )
    if (answered.answers != given[answered.rows]).all():
        raise InputError(
            f"Every checked row of {shown(path)} changes its label, so they are no random sample. "
            f"Write the class in the column {column!r} also where the label was right."
        )
    return checks

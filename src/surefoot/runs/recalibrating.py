"""`surefoot.recalibrate`: a finished run, recalibrated on checked or on fresh labelled rows."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from surefoot.arrays import Array, Integers
from surefoot.calibration.audit import audit_predictions
from surefoot.calibration.intervals import share_interval
from surefoot.calibration.noise import quietly_fitted
from surefoot.calibration.predictions import Predictions
from surefoot.data.check_files import ANSWER
from surefoot.data.label_files import Names, id_positions
from surefoot.decisions.evidence import (
    FEWEST_TO_RECALIBRATE,
    LIKE_THE_DATA,
    TRUE_CLASSES,
    Basis,
    Evidence,
    calibrated_apart,
)
from surefoot.errors import InputError, shown, suggest, warn, warnings_as_notes
from surefoot.files.atomic import new_folder, write_json
from surefoot.files.cache import digest
from surefoot.files.tables import is_table, read_table, read_table_chunks
from surefoot.labels.unchecked import are_mistakes
from surefoot.models.classifier import copy_with_stages
from surefoot.models.reference import Reference, read_reference, write_reference
from surefoot.paths import user_path
from surefoot.reports.run_report import write_run_report
from surefoot.runs import layout
from surefoot.runs.calibrating import cross_fitted_audit, describe_test_noise, fitted_for_run
from surefoot.runs.fresh_rows import read_fresh_rows
from surefoot.runs.learning import with_class_shares
from surefoot.runs.predicting import load_classifier, reading
from surefoot.runs.run import (
    Run,
    finished_file,
    read_evidence,
    read_predictions,
    read_run,
    write_evidence,
    write_predictions,
)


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
    source = read_run(run.out if isinstance(run, Run) else user_path(run))
    out, notes = user_path(out), list[str]()
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise InputError(f"{shown(out)} exists already. Give a new folder as `out`.")
    if method == "noise-aware":
        raise InputError("`method=noise-aware` is for labels that are not checked. Drop it.")
    is_fresh = not _is_check_file(checked, source, encoding)
    with warnings_as_notes(
        notes, f"Recalibration on the {'fresh' if is_fresh else 'checked'} rows: "
    ):
        if is_fresh:
            root = None if image_root is None else Path(image_root)
            classifier = reading(load_classifier(source.out, model), encoding, root)
            rows = _on_fresh_rows(*read_fresh_rows(classifier, checked, source))
        elif image_root or model:
            name = "image_root" if image_root else "model"
            raise InputError(f"`{name}` has no effect with the run's check.csv. Drop it.")
        else:
            rows = _on_check_file(source, user_path(checked), encoding)
        fitted_on = replace(rows.held_out.predictions, clusters=None)
        recalibrator = fitted_for_run(method, fitted_on, is_plain=True)
    # The test data is of the time of training, and says nothing of a fit on later rows.
    test = read_predictions(source.out, layout.TEST)[0] if source.test and not is_fresh else None
    old = {name: value for name, value in source.to_dict().items() if name != "out"}
    on_test = test and describe_test_noise(test, recalibrator, of_true_class=True)
    result = old | {
        "key": digest(source.key, *rows.identity, recalibrator.to_dict()),
        "data": old["data"]
        | {"validation": len(rows.held_out), "test": len(test.labels) if test else 0},
        "validation": cross_fitted_audit(fitted_on, recalibrator).to_dict(),
        "test": test and audit_predictions(test, recalibrator).to_dict(),
        "noise": source.noise | rows.noise | {"test": on_test},
        "notes": old["notes"] + notes,
    }
    shares = old["options"].get("class_shares")
    stages, result = with_class_shares(shares, (recalibrator,), result, rows.class_mix_of, test)
    held_out, promised = rows.held_out, rows.may_carry_promises
    assert held_out.ids is not None
    calibrated = calibrated_apart(held_out.predictions, recalibrator).take(promised)
    with new_folder(out) as folder:
        for name in (layout.RECIPE, layout.HISTORY, layout.SCORES, *[layout.TEST] * bool(test)):
            if (source.out / name).is_file():
                shutil.copyfile(source.out / name, folder / name)
        write_predictions(folder / layout.VALIDATION, fitted_on, held_out.ids)
        write_evidence(folder, Evidence(calibrated, held_out.basis, held_out.ids[promised]))
        if rows.reference:
            write_reference(folder / layout.REFERENCE, rows.reference)
        copy_with_stages(finished_file(source.out, layout.MODEL), folder / layout.MODEL, stages)
        write_run_report(Run(out, result, source.history), folder / layout.REPORT)
        write_json(folder / layout.RESULT, result)
    for note in notes:
        warn(note)
    return read_run(out)


@dataclass(frozen=True)
class _Rows:
    held_out: Evidence
    """With the logits before any stage."""
    may_carry_promises: Array
    reference: Reference | None
    noise: dict[str, Any]
    identity: tuple[Array, ...]
    class_mix_of: Predictions
    """The rows that show which class shares the recalibrated model assumes."""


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


def _on_fresh_rows(held_out: Evidence, reference: Reference | None) -> _Rows:
    rows = held_out.predictions
    hint = quietly_fitted(replace(rows, clusters=None))
    noise = {
        "basis": "model" if hint.found else "none",
        **{name: getattr(hint, name) for name in ("wrong", "rate", "matrix", "p_value")},
        "mistakes": are_mistakes(hint, rows.logits(), rows.labels),
        "probabilities": "given-label",
        "interval": None,
        "checked": None,
        "fresh": len(held_out),
    }
    everything = np.ones(len(held_out), bool)
    return _Rows(held_out, everything, reference, noise, (rows.values, rows.labels), rows)


def _on_check_file(source: Run, path: Path, encoding: str | None) -> _Rows:
    if source.noise.get("checked"):
        raise InputError(
            f"The run in {shown(source.out)} is calibrated on checked labels already. Give the "
            "run that it was copied from, or train again with more checks in `checked`."
        )
    validation, ids = read_predictions(source.out, layout.VALIDATION)
    rows, labels = _read_check_file(path, encoding, ids, validation.labels, validation.class_names)
    wrong = float((labels != validation.labels[rows]).mean())
    noise = {
        "basis": "checked",
        "wrong": wrong,
        "interval": share_interval(wrong * len(rows), len(rows)),
        "probabilities": "true-class",
        "checked": {"rows": len(rows), "wrong": wrong},
    }
    # The run's promises left out the copies of training rows, and counted dropped ones.
    before = read_evidence(source.out, None)
    assert before.ids is not None
    place_of = {id_: place for place, id_ in enumerate(before.ids.tolist())}
    places = np.array([place_of.get(id_, -1) for id_ in ids[rows].astype(str).tolist()])
    basis, clusters = (
        Basis("random checks", TRUE_CLASSES, (LIKE_THE_DATA,)),
        before.predictions.clusters,
    )
    if place_of.keys() - set(ids.astype(str).tolist()):
        basis = basis.assuming(
            "The checks lack the rows that were dropped. If a model chose those, the promise is "
            "too high: recalibrate on fresh rows."
        )
    if reference := read_reference(source.out / layout.REFERENCE):
        scores = reference.detector.held_out[places[places >= 0]]
        reference = replace(reference, detector=replace(reference.detector, held_out=scores))
    clusters = None if clusters is None else clusters[places]
    checked = Evidence(
        replace(validation.take(rows), labels=labels, clusters=clusters), basis, ids[rows]
    )
    return _Rows(checked, places >= 0, reference, noise, (rows, labels), validation)


def _read_check_file(
    path: Path, encoding: str | None, ids: Array, given: Integers, classes: Sequence[str]
) -> tuple[Integers, Integers]:
    """The checked rows' positions among `ids`, and their true labels."""
    table = read_table(path, encoding)
    column = table.find(ANSWER) or ANSWER
    cells, names = table.text(column), Names(classes)
    fix = "Use the ids of the run's check.csv."
    positions = np.array(id_positions(table, ids.tolist(), "validation sample", fix))
    rows = np.flatnonzero(cells != "")
    if len(rows) < (fewest := min(FEWEST_TO_RECALIBRATE, len(ids))):
        raise InputError(
            f"{shown(path)} has {len(rows)} checked rows, and a fit needs "
            f"{fewest}. Write each row's true class in the column {column!r}, "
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

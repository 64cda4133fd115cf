"""`surefoot decide`: a run's decisions for any model's predictions, with no run."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from surefoot.arrays import Array, Floats
from surefoot.calibration.audit import recalibrated_apart
from surefoot.calibration.predictions import Predictions
from surefoot.calibration.recalibrators import fit_recalibrator, recalibrated
from surefoot.calibration.stage import Stage
from surefoot.data.audit_columns import clustered
from surefoot.data.check_files import refuse_to_replace_checks
from surefoot.decisions.abstention import Abstention
from surefoot.decisions.evidence import GIVEN_LABELS, Basis, Evidence, probs_of
from surefoot.decisions.outcome import Outcome
from surefoot.decisions.settings import DecisionSettings
from surefoot.decisions.stages import decided
from surefoot.errors import InputError, listing, shown, warn
from surefoot.files.calibrator_files import Calibrator, rewrite_predictions
from surefoot.files.own_outputs import keeping
from surefoot.files.prediction_columns import Layout
from surefoot.files.prediction_files import PredictionFile, read_predictions
from surefoot.files.table import Table
from surefoot.models.deciding import corrected, fit_decisions
from surefoot.names import Names, name_of

_UNTOUCHED = (
    "New rows must be like these. If the model trained on any, or doubtful ones were deleted or "
    "relabelled, the promise is too high."
)


def decide_file(
    path: Path,
    fit_on: Path,
    out: Path,
    settings: DecisionSettings,
    layout: Layout,
    *,
    method: str | None,
    cluster_column: str | None,
) -> tuple[Outcome, Evidence, list[str]]:
    """Write `path`'s rows with their decisions. The last result is what reading them assumed."""
    refuse_to_replace_checks(out)
    held = read_predictions(fit_on, layout)
    rows, _ = clustered(held.predictions, held, None, cluster_column)
    classes = rows.class_names if rows.complete else None
    file = read_predictions(path, layout, labelled=False, usual_classes=classes)
    new = Calibrator(Stage(), classes, fit_on).fitting(file.predictions, path)
    basis = Basis(f"rows of {shown(fit_on)}", GIVEN_LABELS, (_UNTOUCHED,))
    if rows.complete:
        if method != "none":
            recalibrator = fit_recalibrator(method or "auto", rows)
            rows, new = recalibrated_apart(rows, recalibrator), recalibrated(new, recalibrator)
        evidence, probs = Evidence(rows, basis), probs_of(new)
        stages = fit_decisions(settings, evidence, probs, layout.encoding)
        probs = corrected(stages, probs)
        new = replace(new, values=probs, are_logits=False)
    else:
        _check_confidence_is_enough(settings, method, fit_on)
        assert settings.target_accuracy
        evidence, probs = Evidence(_right_or_wrong(rows), basis), _beside_nothing(new)
        stage = Abstention.shown_by(evidence, settings.target_accuracy, per_class=False)
        basis_alone = stage.basis | {"assumes": list(basis.assumes)}
        stages = (replace(stage, classes=[], basis=basis_alone),)  # its two classes are made up

    columns, names = decided(stages, probs), new.class_names
    outcome = Outcome(out, names, settings, stages, evidence if rows.complete else None)
    predicted = np.array(names)[new.top().predicted]
    outcome.count(
        columns
        | {"prediction": predicted, "label": _labels(file, held, names)}
        | {f"prob_{name}": column for name, column in zip(classes or (), probs.T, strict=False)}
    )
    _add_columns(file, columns)
    with keeping(out):
        rewrite_predictions(out, file, new)
    return outcome, evidence, list(dict.fromkeys(held.assumptions + file.assumptions))


def _check_confidence_is_enough(settings: DecisionSettings, method: str | None, path: Path) -> None:
    asked = {"method": method, **vars(settings), "target_accuracy": None}
    for name in (name for name, value in asked.items() if value):
        raise InputError(
            f"`{name}` needs every class's probability, and {shown(path)} has only the confidence. "
            "Give a column for each class, or ask for `target_accuracy` alone."
        )


def _beside_nothing(top: Predictions) -> Floats:
    """The confidence as the first of two columns, so that it is its row's largest."""
    return np.stack([top.top().confidence, np.zeros(len(top.labels))], axis=1)


def _right_or_wrong(top: Predictions) -> Predictions:
    is_wrong = (~top.top().correct).astype(np.int64)
    return Predictions(is_wrong, _beside_nothing(top), False, None, None, top.weights, top.clusters)


def _labels(file: PredictionFile, held: PredictionFile, classes: tuple[str, ...]) -> Array:
    """The file's labels as classes, or "". A cell means what it meant among the held-out rows."""
    rows = len(file.predictions.labels)
    if file.labels is None or held.labels is None or file.labels.size != rows:
        return np.full(rows, "")
    cells, names = [*map(name_of, file.labels.ravel().tolist())], Names(classes)
    spelled = {cell: names.spelled(cell) for cell in {*cells}}
    if held.labels.size == len(held.predictions.labels) and held.predictions.complete:
        pairs = zip(held.labels.ravel().tolist(), held.predictions.labels.tolist(), strict=True)
        spelled |= {name_of(cell): classes[code] for cell, code in set(pairs)}
    return np.array([spelled[cell] for cell in cells], object)


def _add_columns(file: PredictionFile, columns: dict[str, Array]) -> None:
    own = file.source.by_name if isinstance(file.source, Table) else file.source
    if replaced := [repr(name) for name in columns if name in own]:
        warn(f"{shown(file.path)} has its own {listing(replaced)}, which the output replaces.")
    own |= columns

"""`surefoot decide`: a run's decisions for any model's predictions, with no run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from surefoot.arrays import Array, Floats, as_array
from surefoot.calibration.audit import recalibrated_apart
from surefoot.calibration.predictions import Predictions
from surefoot.calibration.recalibrators import fit_recalibrator, recalibrated
from surefoot.calibration.stage import Stage
from surefoot.data.audit_columns import clustered
from surefoot.data.check_files import refuse_to_replace_checks
from surefoot.data.parts import row_ids
from surefoot.decisions.abstention import Abstention
from surefoot.decisions.evidence import GIVEN_LABELS, Basis, Evidence, probs_of
from surefoot.decisions.outcome import Outcome
from surefoot.decisions.settings import Decisions, DecisionSettings
from surefoot.decisions.shortfalls import limits_of
from surefoot.decisions.stages import decided
from surefoot.errors import InputError, listing, shown, warn
from surefoot.files.calibrator_files import Calibrator, rewrite_predictions
from surefoot.files.frames import are_records, as_table, is_frame
from surefoot.files.own_outputs import keeping
from surefoot.files.prediction_columns import Layout
from surefoot.files.prediction_files import PredictionFile, read_predictions
from surefoot.files.table import Table
from surefoot.models.deciding import corrected, fit_decisions
from surefoot.models.predictor import as_frame
from surefoot.names import Names, name_of
from surefoot.paths import user_path

if TYPE_CHECKING:
    import pandas

_UNTOUCHED = (
    "New rows must be like these. If the model trained on any, or doubtful ones were deleted or "
    "relabelled, the promise is too high."
)


def decide(
    predictions: Any,
    *,
    fit_on: Any,
    method: str | None = None,
    group_column: str | None = None,
    label_column: str | None = None,
    columns: Sequence[str] = (),
    classes: Sequence[Any] | None = None,
    positive: Any = None,
    logits: bool | None = None,
    **settings: Unpack[Decisions],
) -> "pandas.DataFrame":
    """Add guarantees, sets or the cheapest decisions to any model's predictions.

    Parameters
    ----------
    predictions
        A DataFrame or a file, as for `surefoot decide`; or an array of samples × classes.
    fit_on
        The same model's predictions for labelled rows that it did not train on, in the same form.
        Arrays go as a pair (labels, predictions).
    method : str, optional
        The recalibrator, or "none". Default: "temperature"; for two classes, "platt".
    group_column, label_column, columns, classes, positive, logits : optional
        As the flags of `surefoot decide`, where the columns' own names do not tell.
    **settings
        As for `Classifier.decide`, without `false_alarms`.

    Returns
    -------
    DataFrame
        As from `Classifier.decide`.

    Examples
    --------
    >>> held_out = [0, 1] * 100, [0.02, 0.98] * 100
    >>> found = decide([0.5, 0.99], fit_on=held_out, method="none", target_accuracy=0.9)
    >>> found.abstain.tolist()
    [True, False]
    """
    names = None if classes is None else tuple(map(name_of, classes))
    event = None if positive is None else name_of(positive)
    layout = Layout(label_column, tuple(columns), are_logits=logits, classes=names, positive=event)
    asked, new, held = DecisionSettings.named(settings), _source(predictions), _source(fit_on)
    found = decide_on(new, held, asked, layout, method=method, cluster_column=group_column)
    limits = (own for stage in found.outcome.stages for own in limits_of(stage))
    for note in (*found.outcome.notes(), *limits):
        warn(note)
    ids, count = found.file.ids, len(found.predictions.labels)
    table = {"id": row_ids(count) if ids is None else ids, **found.columns}
    return as_frame([table], predictions, found.outcome.stages)


def _source(given: Any) -> Path | Table | dict[str, Array]:
    if isinstance(given, str | Path):
        return user_path(given)
    if is_frame(given) or are_records(given):
        return as_table(given)
    if isinstance(given, tuple) and len(given) == 2:
        return {"labels": as_array(given[0], "labels"), "probs": as_array(given[1], "predictions")}
    return {"probs": as_array(given, "predictions")}


@dataclass(frozen=True)
class Decided:
    file: PredictionFile
    predictions: Predictions
    """Recalibrated."""
    columns: dict[str, Array]
    outcome: Outcome
    evidence: Evidence
    assumptions: list[str]
    """What reading the two files assumed."""


def decide_file(path: Path, fit_on: Path, out: Path, *asked: Any, **more: Any) -> Decided:
    """As `decide_on`, and write `path`'s rows with their decisions."""
    refuse_to_replace_checks(out)
    found = decide_on(path, fit_on, *asked, **more)
    found.outcome.out, file = out, found.file
    made = ("prediction", "confidence", "prob_")
    _add_columns(file, {n: own for n, own in found.columns.items() if not n.startswith(made)})
    with keeping(out):
        rewrite_predictions(out, file, found.predictions)
    return found


def decide_on(
    new_rows: Path | Table | dict[str, Array],
    held_rows: Path | Table | dict[str, Array],
    settings: DecisionSettings,
    layout: Layout,
    *,
    method: str | None,
    cluster_column: str | None,
) -> Decided:
    if settings.false_alarms is not None:
        raise InputError("`false_alarms` has no effect without a run's model. Drop it.")
    if not settings.asks_anything:
        raise InputError(
            "There is nothing to decide. Give `target_accuracy`, `coverage`, `costs` or `adapt`."
        )
    held = read_predictions(held_rows, layout)
    rows, _ = clustered(held.predictions, held, None, cluster_column)
    classes = rows.class_names if rows.complete else None
    file = read_predictions(new_rows, layout, labelled=False, usual_classes=classes)
    new = Calibrator(Stage(), classes, fit_on := held.path).fitting(file.predictions, file.path)
    source = f"rows of {shown(fit_on)}" if isinstance(held_rows, Path) else "held-out rows"
    basis = Basis(source, GIVEN_LABELS, (_UNTOUCHED,))
    if rows.complete:
        if method != "none":
            recalibrator = fit_recalibrator(method or "auto", rows, warn)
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

    top, names = new.top(), new.class_names
    columns = {"prediction": np.array(names)[top.predicted], "confidence": top.confidence}
    columns |= decided(stages, probs)
    columns |= {f"prob_{name}": own for name, own in zip(classes or (), probs.T, strict=False)}
    outcome = Outcome(None, names, settings, stages, evidence if rows.complete else None)
    outcome.count(columns | {"label": _labels(file, held, names)})
    assumptions = list(dict.fromkeys(held.assumptions + file.assumptions))
    return Decided(file, new, columns, outcome, evidence, assumptions)


def _check_confidence_is_enough(settings: DecisionSettings, method: str | None, path: Path) -> None:
    asked = {"method": method, **vars(settings), "target_accuracy": None}
    for name in (name for name, value in asked.items() if value is not None and value is not False):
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

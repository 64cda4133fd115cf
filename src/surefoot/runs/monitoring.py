"""`surefoot.monitor`: whether a finished run's model still holds on a batch of new samples."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.data.check_files import CHOSEN, DRAWN, RANDOM
from surefoot.data.readers.new_samples import Block
from surefoot.data.readers.times import find_date_column, read_days
from surefoot.decisions.monitoring import Batch, Drift, judge
from surefoot.decisions.settings import Decisions, DecisionSettings
from surefoot.errors import InputError, listing, quietly, warn, warnings_as_notes
from surefoot.labels.targets import NO_LABEL
from surefoot.models.classifier import Classifier, decision_stages, evidence_of
from surefoot.models.reference import NO_REFERENCE
from surefoot.names import folded
from surefoot.reports.monitor_report import monitor_report
from surefoot.runs import layout
from surefoot.runs.new_rows import cells_of_rows, group_column_in, read_new_rows
from surefoot.runs.predicting import load_classifier
from surefoot.runs.result_folder import by_column, result_file, write_results
from surefoot.runs.run import Run, folder_of, read_run
from surefoot.seeds import Stream, generator
from surefoot.shares import group_numbers, rows_a_draw

FORMAT_VERSION = 1
_RANDOM_ROWS, _ROWS_A_REASON = 100, 25


def monitor(
    run: str | Path | Run,
    samples: Any,
    *,
    out: str | Path | None = None,
    date_column: str | None = None,
    group_column: str | None = None,
    model: str | Callable[..., Any] | None = None,
    **settings: Unpack[Decisions],
) -> dict[str, Any]:
    """Tell whether a run's model still holds on a batch of new samples.

    Parameters
    ----------
    run : str, Path or Run
        A finished run, or its folder.
    samples
        As for `Classifier.predict`. Some or all may have labels, if chance picked those.
    out : str or Path, optional
        A folder for a page, the result as JSON, and the rows most worth checking.
    date_column : str, optional
        By which to follow the figures over time. Default: the run's time, or the first dates.
    group_column : str, optional
        Rows that share a value in it are not independent. Default: the run's. Each may be "none".
    model : str or callable, optional
        As for `load`.
    **settings
        The promises to check: `target_accuracy`, `coverage` and `per_class`; and `false_alarms`.

    Returns
    -------
    dict
        What `surefoot monitor --json` prints.

    Examples
    --------
    >>> run = surefoot.train("digits", model="linear", progress=False)
    >>> white_images = [[[255] * 8] * 8] * 50
    >>> result = surefoot.monitor(run, white_images)
    >>> result["alarm"], result["unfamiliar_share"]
    (True, 1.0)
    """
    folder, asked = folder_of(run), DecisionSettings.named(settings)
    classifier = load_classifier(folder, model)
    return monitor_batch(folder, classifier, samples, asked, out, date_column, group_column)


def monitor_batch(
    folder: Path,
    classifier: Classifier,
    samples: Any,
    settings: DecisionSettings,
    out: str | Path | None,
    date_column: str | None,
    group_column: str | None,
) -> dict[str, Any]:
    for name in ("costs", "adapt"):
        if getattr(settings, name) is not None and getattr(settings, name) is not False:
            raise InputError(f"`{name}` has no effect on what is monitored. Drop it.")
    file = result_file(out, "monitor", samples)
    roles = read_run(folder).to_dict()["data"]["columns"]
    notes = [] if classifier.reference else [f"{NO_REFERENCE} Nor are its columns checked."]
    with warnings_as_notes(notes):
        stages = decision_stages(classifier, settings)
        notes += filter(None, (stage.shortfall() for stage in stages))
        seen = _read(classifier, samples, settings, date_column, group_column, roles.get("group"))
    for note in notes:
        warn(note)
    result = {
        "format_version": FORMAT_VERSION,
        "run": str(folder),
        "input": str(samples) if isinstance(samples, str | Path) else None,
        **judge(seen.batch, evidence_of(classifier, settings), stages),
        "settings": {name: value for name, value in vars(settings).items() if value},
        "date_column": seen.date_column,
        "to_check": _worth_checking(seen),
        "notes": notes,
        "out": file and str(file.parent),
    }
    if file:
        _write(file, result, classifier, samples)
    return result


@dataclass(frozen=True)
class _Seen:
    batch: Batch
    classes: list[str]
    rows: Integers
    """The batch's places in the input."""
    ids: Array
    scores: Floats | None
    date_column: str | None


def _read(
    classifier: Classifier,
    samples: Any,
    settings: DecisionSettings,
    date_column: str | None,
    group_column: str | None,
    runs_group: str | None,
) -> _Seen:
    def columns_in(block: Block) -> dict[str, str | None]:
        return {
            "date": find_date_column(block.table, date_column, classifier.reader.columns.time),
            "group": group_column_in(block, group_column) if group_column else runs_group,
        }

    new, reference = read_new_rows(classifier, samples, columns_in), classifier.reference
    found, date_column = new.found, new.names["date"]
    flags, drifts = None, []
    if reference:
        flags = reference.detector.columns(found["score"], settings.false_alarm_rate)["unfamiliar"]
        draws = reference.rows_a_draw
        # Dates that the model took for plain numbers have a histogram, and always move on.
        pairs, dated = zip(reference.histograms, new.counts, strict=True), folded(date_column or "")
        drifts = [Drift(own, draws, now) for own, now in pairs if folded(own.column) != dated]
    columns = classifier.reader.columns
    known_order = date_column in columns.day_first if date_column in columns.dates else None
    batch = Batch(
        found["probabilities"],
        _codes(found["label"], classifier.classes),
        flags,
        drifts,
        rows_a_draw(group_numbers(found["group"])),
        read_days(found["date"], date_column, known_order) if date_column else None,
    )
    date_column = None if batch.days is None else date_column
    return _Seen(
        batch, classifier.classes, found["row"], found["id"], found.get("score"), date_column
    )


def _codes(labels: Array, classes: list[str]) -> Integers:
    code_of = {"": NO_LABEL} | {name: code for code, name in enumerate(classes)}
    if unknown := sorted(set(labels.tolist()) - set(code_of)):
        warn(
            f"The model knows no class {listing(map(repr, unknown))}, so those rows count as wrong."
        )
    return np.array([code_of.get(label, len(classes)) for label in labels.tolist()], np.int64)


def _worth_checking(seen: _Seen) -> list[dict[str, Any]]:
    """Of the rows without a label. The random ones are drawn first, so nothing steers them."""
    batch, confidence = seen.batch, seen.batch.probs.max(axis=1)
    rankings = {RANDOM: (generator(0, Stream.CHECK).permutation(len(batch)), _RANDOM_ROWS)}
    if seen.scores is not None and batch.unfamiliar is not None:
        flagged = np.argsort(-seen.scores, kind="stable")[: batch.unfamiliar.sum()]
        rankings["unfamiliar"] = flagged, _ROWS_A_REASON
    rankings["doubtful"] = np.argsort(confidence, kind="stable"), _ROWS_A_REASON
    is_open, found = ~batch.is_labelled, []
    for reason, (order, count) in rankings.items():
        rows = order[is_open[order]][:count]
        is_open[rows] = False
        found += [
            {
                "id": str(seen.ids[row]),
                "row": int(seen.rows[row]),
                "reason": reason,
                "prediction": seen.classes[batch.probs[row].argmax()],
                "confidence": float(confidence[row]),
            }
            for row in rows
        ]
    return found


def _write(file: Path, result: dict[str, Any], classifier: Classifier, samples: Any) -> None:
    from surefoot.reports.monitor_page import monitor_figures  # it imports matplotlib

    to_check, columns = result["to_check"], classifier.reader.columns
    with quietly():
        inputs, others = cells_of_rows(classifier, samples, {entry["row"] for entry in to_check})
    rows = [
        {
            "id": entry["id"],
            DRAWN: RANDOM if entry["reason"] == RANDOM else CHOSEN,
            columns.label or "label": "",
            "reason": entry["reason"],
        }
        | others[entry["row"]]
        | inputs[entry["row"]]
        for entry in to_check
    ]
    tables = {layout.CHECK: by_column(rows)}
    write_results(file, result, monitor_report(result, inputs), monitor_figures(result), tables)

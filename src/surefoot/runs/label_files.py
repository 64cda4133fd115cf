"""The tables of labels in a run's folder: the mended ones, and a sheet of rows to check."""

from pathlib import Path

import numpy as np

from surefoot.arrays import Array
from surefoot.data.check_files import ANSWER, GIVEN
from surefoot.data.row_ids import row_fingerprints
from surefoot.data.rows import Rows
from surefoot.files.own_outputs import keeping
from surefoot.files.table_writer import write_table
from surefoot.labels.estimate import LabelEstimate
from surefoot.labels.targets import NO_LABEL
from surefoot.runs import layout
from surefoot.runs.held_out import HeldOut
from surefoot.seeds import Stream, generator

_ROWS_TO_CHECK = 300


def write_labels(out: Path, rows: Rows, estimate: LabelEstimate) -> None:
    with keeping(out / layout.LABELS):
        write_table(out / layout.LABELS, [mended_labels(rows, estimate)])


def mended_labels(rows: Rows, estimate: LabelEstimate, **more: Array) -> dict[str, Array]:
    """Every sample's likeliest class. It is a label file for other runs."""
    labels, names = estimate.beliefs.argmax(axis=1), np.array([*rows.classes, ""])
    source = np.full(len(rows), "given", object)
    if estimate.consensus:
        source[estimate.consensus.labels != NO_LABEL] = "votes"
    source[labels != estimate.given] = "model"
    source[estimate.checks.rows] = "checked"
    columns = {
        "id": rows.ids,
        "label": names[labels],
        "probability": estimate.confidences.round(4),
        "source": source,
        GIVEN: names[rows.labels],
        **more,
    }
    is_listed = rows.is_kept & (estimate.targets().loss_weights > 0)
    return {name: cells[is_listed] for name, cells in columns.items()}


def write_check_files(out: Path, rows: Rows, held: HeldOut, seed: int) -> None:
    """In random order, so that the rows above any line are a random sample too.

    A table's own cells are only in a second copy, among the private files.
    """
    is_own = rows.validation.is_held[held.rows] | (not rows.corpus.val)
    is_offered = is_own & (held.labels != NO_LABEL) & (held.is_judged | rows.has_checks_or_votes)
    places = generator(seed, Stream.CHECK).permutation(np.flatnonzero(is_offered))[:_ROWS_TO_CHECK]
    some = held.rows[places]
    columns = {
        "id": held.ids[places],
        "label": np.array([*rows.classes, ""])[rows.uncorrected[some]],
        ANSWER: np.full(len(some), ""),
    }
    marks = {} if rows.corpus.val else row_fingerprints(rows.corpus, some)
    cells = rows.part.as_read.take(some).cells
    samples = {name: column for name, column in cells.items() if name.lower() not in columns}
    sheets = {out / layout.CHECK: columns | marks}
    if samples:
        (out / layout.PRIVATE).mkdir(exist_ok=True)
        sheets[out / layout.PRIVATE / layout.CHECK] = columns | samples | marks
    for path, sheet in sheets.items():
        with keeping(path):
            write_table(path, [sheet])

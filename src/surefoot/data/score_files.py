"""Difficulties from a file: a table of `id,difficulty`, or published c-scores."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from surefoot.arrays import Floats
from surefoot.data.row_ids import followed, refuse_repeats
from surefoot.data.rows import Rows
from surefoot.errors import InputError, listing
from surefoot.files.npz import read_npz
from surefoot.files.tables import read_table
from surefoot.names import Names


@dataclass(frozen=True)
class FileScores:
    difficulty: Floats
    know_clean_labels: bool


def read_score_file(path: Path, data: Rows, encoding: str | None) -> FileScores:
    is_published = path.suffix.lower() == ".npz"
    difficulty = _published(path, data) if is_published else _from_table(path, data, encoding)
    if difficulty.min() == difficulty.max():
        raise InputError(
            f"{path} gives every training sample the same difficulty, so it orders nothing. "
            "Check the file, or use `order=random`."
        )
    return FileScores(difficulty, know_clean_labels=is_published)


def _published(path: Path, data: Rows) -> Floats:
    """Jiang et al.'s layout: a score a row of the training data, where higher is easier."""
    stored = read_npz(path, ("scores", "labels"))
    original = data.corpus.codes(data.corpus.train)
    fix = "Give the scores of this data set, in the order of its rows."
    if not stored["scores"].shape == stored["labels"].shape == original.shape:
        raise InputError(
            f"{path} scores {stored['scores'].size:,} samples, and the data has "
            f"{len(original):,}. {fix}"
        )
    differ = np.flatnonzero(stored["labels"] != original)
    if len(differ):
        raise InputError(
            f"The labels in {path} differ from the data's in {len(differ):,} rows, first in row "
            f"{differ[0]}. {fix}"
        )
    if stored["scores"].dtype.kind not in "fiu" or not np.isfinite(stored["scores"]).all():
        raise InputError(f"The scores in {path} are not all finite numbers. {fix}")
    return -stored["scores"][data.train.rows].astype(np.float64)


def _from_table(path: Path, data: Rows, encoding: str | None) -> Floats:
    table = read_table(path, encoding)
    difficulty = table.numbers("difficulty")
    positions = Names(data.ids.tolist()).codes(table.text("id"))
    lines = np.flatnonzero(positions >= 0)
    positions = followed(table.take(lines), data.corpus, positions[lines])
    refuse_repeats(table.take(lines), positions)
    row_of, wanted = dict(zip(positions.tolist(), lines, strict=True)), data.train.rows.tolist()
    missing = [data.ids[position] for position in wanted if position not in row_of]
    if missing:
        raise InputError(
            f"{path} has no difficulty for {len(missing):,} training samples (ids "
            f"{listing(missing, 4)}). Give a row for every sample."
        )
    rows = np.array([row_of[position] for position in wanted])
    if len(empty := rows[np.isnan(difficulty[rows])]):
        raise InputError(
            f"{table.where(empty.min())}: the difficulty is missing. Fill it in; or, if the row is "
            "marked 'drop', give the file as `label_file` too."
        )
    if len(infinite := rows[np.isinf(difficulty[rows])]):
        raise InputError(
            f"{table.where(infinite.min())}: the difficulty is infinite. Give a finite number."
        )
    return np.asarray(difficulty[rows])

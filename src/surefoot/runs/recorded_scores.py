"""The scores that a run held round by round, kept so that it can be a teacher."""

from pathlib import Path

import numpy as np

from surefoot.arrays import Array, Floats
from surefoot.errors import InputError, shown
from surefoot.files.npz import read_npz, write_npz
from surefoot.runs import layout
from surefoot.selection.scores import ScoreTable


def record_round(out: Path, index: int, scores: Floats) -> None:
    (out / layout.ROUND_SCORES).mkdir(exist_ok=True)
    write_npz(_round_file(out, index), scores=scores)


def gather_rounds(out: Path, progress: list[float], ids: Array) -> None:
    rows = [read_npz(_round_file(out, index))["scores"] for index in range(len(progress))]
    write_npz(out / layout.SCORES, scores=np.stack(rows), progress=np.array(progress), ids=ids)


def read_recorded(out: Path) -> tuple[ScoreTable, Array]:
    """The table, and the sample id of each of its columns."""
    if not (out / layout.SCORES).is_file():
        raise InputError(
            f"The teacher in {shown(out)} did not keep its scores. Train it with `record_scores`, "
            "or use `teacher_scores=final`."
        )
    stored = read_npz(out / layout.SCORES, ("scores", "progress", "ids"))
    return ScoreTable(stored["progress"], stored["scores"]), stored["ids"]


def _round_file(out: Path, index: int) -> Path:
    return out / layout.ROUND_SCORES / f"{index}.npz"

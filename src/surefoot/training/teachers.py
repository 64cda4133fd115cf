"""Another run as the source of scores: whether it fits, and what it recorded."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from surefoot.data.dataset import Dataset
from surefoot.errors import InputError, listing, shown
from surefoot.recipe.options import Options, plain
from surefoot.runs.recorded_scores import read_recorded
from surefoot.runs.run import read_run
from surefoot.selection.scores import ScoreTable


def check_teacher(teacher: Path, data: Dataset) -> None:
    classes = read_run(teacher).to_dict()["data"]["classes"]
    if set(classes) != set(data.classes):
        raise InputError(
            f"The teacher in {shown(teacher)} knows the classes {listing(classes)}, and this data "
            f"has {listing(data.classes)}. Give a teacher that was trained on these classes."
        )


def notes_on_teacher(teacher: Path, options: Options, data: Dataset) -> Iterator[str]:
    result = read_run(teacher).to_dict()
    same_data = result["data"]["fingerprint"] == data.corpus.fingerprint
    same_noise = all(result["options"][n] == getattr(options, n) for n in ("label_noise", "seed"))
    if options.label_noise and same_data and not same_noise:
        yield (
            "The teacher learnt the right labels of samples that are wrong in this run, which "
            "no real teacher could. Train it with this run's `label_noise` and `seed`."
        )


def recorded_scores(teacher: Path, options: Options, data: Dataset) -> ScoreTable:
    table, ids = read_recorded(teacher)
    result = read_run(teacher).to_dict()
    recorded = result["options"]["score"]
    if recorded != plain(options.score):
        raise InputError(
            f"The teacher in {shown(teacher)} recorded the score {recorded}, and this run ranks by "
            f"{options.score}. Use `score={recorded}`, or `teacher_scores=final`."
        )
    same_data = result["data"]["fingerprint"] == data.corpus.fingerprint
    if not (same_data and np.array_equal(ids, data.train.ids)):
        raise InputError(
            f"The teacher in {shown(teacher)} was trained on another split, so its record does not "
            "cover these samples. Train both on the same data with the same `seed` and "
            "`val_fraction`, or use `teacher_scores=final`."
        )
    return table

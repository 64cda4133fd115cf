"""A finished run's model, and its predictions streamed into a table."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from surefoot.arrays import Array
from surefoot.decisions.abstention import Abstention
from surefoot.errors import InputError, listing, shown, warn
from surefoot.files.own_outputs import keeping
from surefoot.files.table_writer import write_table
from surefoot.models.classifier import Classifier, answers, read_classifier
from surefoot.paths import user_path
from surefoot.runs import layout
from surefoot.runs.run import Run, finished_file, read_predictions


def load(run: str | Path | Run, *, model: str | Callable[..., Any] | None = None) -> Classifier:
    """Load the model of a finished run, on the CPU.

    Parameters
    ----------
    run : str, Path or Run
        The run, or its folder.
    model : str or callable, optional
        A run that used your own model function needs it again, unless it is in a file that was
        trained with on this machine and has not changed since. A pretrained model whose folder has
        moved is given again as "hf:FOLDER".

    Returns
    -------
    Classifier

    Examples
    --------
    >>> run = surefoot.train("digits", model="linear", progress=False)
    >>> surefoot.load(run).classes[:3]
    ['0', '1', '2']
    """
    return load_classifier(run.out if isinstance(run, Run) else user_path(run), model)


def load_classifier(out: Path, model: Any = None, device: str = "cpu") -> Classifier:
    classifier = read_classifier(finished_file(out, layout.MODEL), model, device)
    folder = out.absolute()
    return replace(classifier, _held_out=lambda: read_predictions(folder, layout.VALIDATION)[0])


def reading(classifier: Classifier, encoding: str | None, image_root: Path | None) -> Classifier:
    """The same model, for a table in that encoding whose images are in that folder."""
    root = image_root and user_path(image_root)
    return replace(
        classifier, _reader=replace(classifier._reader, encoding=encoding, image_root=root)
    )


def write_predictions(
    classifier: Classifier, source: str, out: Path, id_column: str | None
) -> dict[str, Any]:
    """Returns what `predict --json` prints."""
    with suppress(OSError):  # either may not exist
        if out.samefile(user_path(source)):
            raise InputError(f"{shown(out)} is the input, and would be lost. Give another `out`.")
    counts, unknown = dict.fromkeys(("rows", "abstained", "labelled", "right"), 0), set[str]()

    def counted(chunk: dict[str, Array]) -> dict[str, Array]:
        rows = len(chunk["id"])
        answered, labels = ~chunk.get("abstain", np.zeros(rows, bool)), chunk.get("label")
        counts["rows"] += rows
        counts["abstained"] += rows - int(answered.sum())
        if labels is not None:
            unknown.update(set(labels.tolist()) - {"", *classifier.classes})
            counts["labelled"] += int(((labels != "") & answered).sum())
            counts["right"] += int(((labels == chunk["prediction"]) & answered).sum())
        return chunk

    with keeping(out):
        write_table(out, map(counted, answers(classifier, source, id_column)))
    if unknown:
        warn(f"The model knows no class {listing(sorted(unknown))}, so those rows count as wrong.")
    stage = next((stage for stage in classifier.stages if isinstance(stage, Abstention)), None)
    return {
        "out": str(out),
        "n": counts["rows"],
        "accuracy": counts["right"] / counts["labelled"] if counts["labelled"] else None,
        "abstention": stage and {**vars(stage), "abstained": counts["abstained"]},
    }

"""A finished run, as read from its folder."""

import copy
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from surefoot.arrays import Array
from surefoot.calibration.audit import Audit
from surefoot.calibration.predictions import Predictions
from surefoot.calibration.stage import Stage
from surefoot.decisions.evidence import (
    GIVEN_LABELS,
    LIKE_THE_DATA,
    TRUE_CLASSES,
    Basis,
    Evidence,
    calibrated_apart,
)
from surefoot.errors import InputError, shown, warn
from surefoot.files.npz import read_npz, write_npz
from surefoot.runs import layout

_OLD_LABEL_FILE = (
    "This run is from an earlier version, and its validation lacks the rows that `label_file` "
    "dropped or has them as corrected. If a model chose those rows, the promise is too high. "
    "Train again into a new folder."
)


@dataclass(frozen=True)
class Cost:
    steps: int
    epoch_equivalents: float
    upfront_epoch_equivalents: float
    seconds: float
    feature_seconds: float = 0.0
    """The part of `seconds` that went into a frozen model's features, cached or not."""


class Run:
    """A finished run, as `surefoot.train` returns it. `surefoot.load(run)` gives its model.

    Attributes
    ----------
    out : Path
        Its folder.
    validation, test : Audit
        Of the model as trained, with the figures after recalibration in `recalibrated`. `test` is
        None without test data.
    noise : dict
        What the run found of wrong labels.
    cost
        Its `steps`, `epoch_equivalents`, `upfront_epoch_equivalents` and `seconds`.
    history : list of dict
        An entry a round.
    rounds, best_round : int
        How many there were, and the one whose model was kept, counted from 0.
    key : str
        Equal for runs with the same data and options.

    Examples
    --------
    >>> run = surefoot.train("digits", model="linear", progress=False)
    >>> run.test.recalibrated.ece < 0.1, (run.out / "report.html").is_file()
    (True, True)
    """

    def __init__(self, out: Path, result: dict[str, Any], history: list[dict[str, Any]]) -> None:
        self.out = out
        self.history = history
        self.key: str = result["key"]
        self.rounds: int = result["rounds"]
        self.best_round: int = result["best_round"]
        self.cost = Cost(**result["cost"])
        self.validation = Audit.from_dict(result["validation"])
        self.test = Audit.from_dict(result["test"]) if result["test"] else None
        self.noise: dict[str, Any] = result.get("noise", {})
        self._result = result

    def to_dict(self) -> dict[str, Any]:
        """The content of result.json, with the folder as `out`."""
        return {**copy.deepcopy(self._result), "out": str(self.out)}

    def __repr__(self) -> str:
        name, audit = ("test", self.test) if self.test else ("validation", self.validation)
        return f"<Run {self.out}: {name} accuracy {audit.accuracy:.4f}, ECE {audit.ece:.4f}>"


def finished_file(out: Path, name: str) -> Path:
    """A file of the run at `out`, which must be finished."""
    if (out / layout.RESULT).is_file():
        if not (out / name).is_file():
            raise InputError(f"{shown(out / name)} is missing. Copy the whole run folder.")
        return out / name
    if (out / layout.DIVERGED).is_file():
        raise InputError(f"The run in {shown(out)} diverged. Train it again with a lower `lr`.")
    if (out / layout.CHECKPOINT).is_file():
        raise InputError(f"The run in {shown(out)} is unfinished. Repeat its command to finish it.")
    raise InputError(f"{shown(out)} holds no finished run. Give a folder that `train` wrote.")


def read_run(out: Path) -> Run:
    path = finished_file(out, layout.RESULT)
    try:
        result = json.loads(path.read_bytes())
        layout.check_format_version(result.get("format_version"), path)
        lines = finished_file(out, layout.HISTORY).read_bytes().splitlines()
        return Run(out, result, [json.loads(line) for line in lines])
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, AttributeError) as error:
        raise InputError(
            f"The run in {shown(out)} is damaged ({error!r}). Restore it, or train it anew."
        ) from error


def write_predictions(path: Path, predictions: Predictions, ids: Array) -> None:
    classes = np.array(predictions.class_names)
    write_npz(path, logits=predictions.values, labels=predictions.labels, ids=ids, classes=classes)


def read_predictions(out: Path, name: str) -> tuple[Predictions, Array]:
    """A split's logits before recalibration, and its samples' ids."""
    stored = read_npz(finished_file(out, name), ("logits", "labels", "ids", "classes"))
    classes = tuple(stored["classes"].tolist())
    return Predictions(stored["labels"], stored["logits"], True, classes), stored["ids"]


def write_evidence(out: Path, evidence: Evidence) -> None:
    rows = evidence.predictions
    assert evidence.ids is not None
    write_npz(
        out / layout.EVIDENCE,
        logits=rows.values,
        labels=rows.labels,
        ids=evidence.ids.astype(str),
        classes=np.array(rows.class_names),
        clusters=np.arange(len(evidence)) if rows.clusters is None else rows.clusters,
        basis=np.array(json.dumps(asdict(evidence.basis))),
    )


def read_evidence(out: Path, recalibrator: Stage | None) -> Evidence:
    if not (out / layout.EVIDENCE).is_file():
        return _evidence_from_validation(out, recalibrator)
    names = ("logits", "labels", "ids", "classes", "clusters", "basis")
    stored = read_npz(finished_file(out, layout.EVIDENCE), names)
    classes, basis = tuple(stored["classes"].tolist()), json.loads(stored["basis"].item())
    rows = Predictions(
        stored["labels"], stored["logits"], True, classes, clusters=stored["clusters"]
    )
    basis = Basis(basis["source"], basis["about"], tuple(basis["assumes"]))
    return Evidence(rows, basis, stored["ids"])


def _evidence_from_validation(out: Path, recalibrator: Stage | None) -> Evidence:
    """For a run from before evidence.npz."""
    run, (validation, ids) = read_run(out), read_predictions(out, layout.VALIDATION)
    is_checked = run.noise.get("checked") and run.noise.get("basis", "checked") == "checked"
    source = ("random checks", TRUE_CLASSES) if is_checked else ("validation rows", GIVEN_LABELS)
    basis = Basis(*source, (LIKE_THE_DATA,))
    if run.to_dict()["options"].get("label_file"):
        warn(_OLD_LABEL_FILE)
        basis = Basis(*source, ("No model chose the rows that `label_file` dropped or corrected.",))
    return Evidence(calibrated_apart(validation, recalibrator), basis, ids)

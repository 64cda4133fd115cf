"""A finished run, as read from its folder."""

import copy
import json
from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from surefoot.arrays import Array
from surefoot.calibration.audit import Audit
from surefoot.calibration.predictions import Predictions
from surefoot.calibration.stage import Stage
from surefoot.data.corpus import as_tuples
from surefoot.decisions.evidence import Basis, Evidence
from surefoot.errors import InputError, listing, shown
from surefoot.files.npz import read_npz, write_npz
from surefoot.files.tensor_files import read_tensors
from surefoot.models.reference import Reference
from surefoot.paths import user_path
from surefoot.reports.document import Report
from surefoot.reports.run_report import run_report
from surefoot.runs import layout, migration
from surefoot.showing import Shown

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Cost:
    steps: int
    epoch_equivalents: float
    upfront_epoch_equivalents: float
    seconds: float
    feature_seconds: float = 0.0
    """The part of `seconds` that went into a frozen model's features, cached or not."""


class Run(Shown):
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
        audit = audit.recalibrated or audit
        return f"<Run {self.out}: {name} accuracy {audit.accuracy:.4f}, ECE {audit.ece:.4f}>"

    def figures(self) -> "dict[str, Figure]":
        from surefoot.reports.run_pages import run_figures

        return run_figures(self)

    def _report(self) -> Report:
        return run_report(self)


def folder_of(run: str | Path | Run) -> Path:
    if not isinstance(run, str | PathLike | Run):
        raise InputError(
            f"A {type(run).__name__} is no run. Give what `train` returned, or its folder."
        )
    return run.out if isinstance(run, Run) else user_path(run)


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
        return Run(out, migration.result(result), [json.loads(line) for line in lines])
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, AttributeError) as error:
        raise InputError(
            f"The run in {shown(out)} is damaged ({error!r}). Restore it, or train it anew."
        ) from error


def write_predictions(path: Path, predictions: Predictions, ids: Array, **more: Array) -> None:
    sampling = {"weights": predictions.weights, "clusters": predictions.clusters}
    write_npz(
        path,
        logits=predictions.values,
        labels=predictions.labels,
        ids=ids.astype(str),
        classes=np.array(predictions.class_names),
        **{name: array for name, array in sampling.items() if array is not None},
        **more,
    )


def read_predictions(out: Path, name: str) -> tuple[Predictions, dict[str, Array]]:
    """A file's logits, and all its arrays, among which are the samples' `ids`."""
    stored = read_npz(finished_file(out, name))
    if missing := {"logits", "labels", "ids", "classes"} - stored.keys():
        raise InputError(
            f"{shown(out / name)} lacks {listing(missing)}. Copy the run folder again."
        )
    classes, sampling = tuple(stored["classes"].tolist()), map(stored.get, ("weights", "clusters"))
    return Predictions(stored["labels"], stored["logits"], True, classes, None, *sampling), stored


def write_evidence(out: Path, evidence: Evidence) -> None:
    assert evidence.ids is not None
    rows, basis = evidence.predictions, np.array(json.dumps(asdict(evidence.basis)))
    rows = rows if rows.clusters is not None else replace(rows, clusters=np.arange(len(evidence)))
    unanswered = {} if evidence.is_open is None else {"unanswered": evidence.is_open}
    write_predictions(out / layout.EVIDENCE, rows, evidence.ids, basis=basis, **unanswered)


def read_evidence(out: Path, recalibrator: Stage | None) -> Evidence:
    if not (out / layout.EVIDENCE).is_file():
        rows, stored = read_predictions(out, layout.VALIDATION)
        return migration.evidence(read_run(out).to_dict(), rows, stored["ids"], recalibrator)
    rows, stored = read_predictions(out, layout.EVIDENCE)
    basis = Basis(**as_tuples(json.loads(stored["basis"].item())))
    return Evidence(rows, basis, stored["ids"], is_open=stored.get("unanswered"))


def read_reference(out: Path) -> Reference | None:
    if not (path := out / layout.REFERENCE).is_file():
        return None
    arrays, about = read_tensors(path, "Copy it again, or delete it to do without the flag.")
    return Reference.from_stored(migration.reference(arrays | about))

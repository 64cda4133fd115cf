"""A fitted recalibrator as a JSON file, and a file of predictions written again through it."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from surefoot.calibration.classes import class_names
from surefoot.calibration.predictions import Predictions
from surefoot.calibration.recalibrators import (
    Recalibrator,
    fit_recalibrator,
    recalibrated,
    recalibrator_from_dict,
)
from surefoot.errors import InputError, check_format_version
from surefoot.files.atomic import write_json
from surefoot.files.matching import with_classes
from surefoot.files.npz import write_npz
from surefoot.files.prediction_columns import LABEL_NAMES
from surefoot.files.prediction_files import PredictionFile
from surefoot.files.table_writer import write_table
from surefoot.files.tables import Table

FORMAT_VERSION = 1
_ROWS_A_CHUNK = 1 << 12


@dataclass(frozen=True)
class Calibrator:
    recalibrator: Recalibrator
    classes: tuple[str, ...] | None
    """None for a recalibrator of the top class's confidence alone."""
    source: Path

    @classmethod
    def fit(cls, method: str, fitted_on: Predictions, source: Path) -> "Calibrator":
        classes = fitted_on.class_names if fitted_on.complete else None
        return cls(fit_recalibrator(method, fitted_on), classes, source)

    @classmethod
    def read(cls, path: Path) -> "Calibrator":
        try:
            stored = json.loads(path.read_bytes())
            version, classes = stored.pop("format_version"), stored.pop("classes")
        except (
            OSError,
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            RecursionError,
        ) as error:
            raise InputError(
                f"{path} is not a saved recalibrator ({error}). Make one with surefoot recalibrate "
                "and `save`."
            ) from error
        check_format_version(version, FORMAT_VERSION, str(path))
        recalibrator = recalibrator_from_dict(stored)
        if not isinstance(classes, list | None) or len(stored.get("scale", classes or ())) != len(
            classes or ()
        ):
            raise InputError(f"{path} does not list its classes rightly. Fit it again.")
        return cls(recalibrator, class_names(classes) if classes else None, path)

    def to_dict(self) -> dict[str, Any]:
        classes = self.classes and list(self.classes)
        return {"format_version": FORMAT_VERSION, **self.recalibrator.to_dict(), "classes": classes}

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_json(path, self.to_dict())

    def fitting(self, given: Predictions, path: Path) -> Predictions:
        """The predictions in the form and order of classes that this was fitted on."""
        if self.classes is None:
            top = given.top()
            names = given.class_names
            return Predictions(given.labels, top.confidence, False, names, top.predicted)
        if not given.complete:
            raise InputError(
                f"{self.source} is for every class's probability, and {path} has only the "
                "confidence. Give both in the same form."
            )
        moved = with_classes(given, self.classes, path, self.source)
        unnamed = self.classes == tuple(map(str, range(given.classes)))
        return (
            replace(moved, names=given.names)
            if unnamed and set(given.class_names) != set(self.classes)
            else moved
        )

    def apply(self, file: PredictionFile) -> Predictions:
        return recalibrated(self.fitting(file.predictions, file.path), self.recalibrator)


def rewrite_predictions(path: Path, file: PredictionFile, new: Predictions) -> None:
    """`file` with `new` in place of its own predictions. Its other columns are kept."""
    top, names, n = new.top(), np.array(new.class_names), len(new.labels)
    if isinstance(file.source, Table):
        kept = {c: file.source.cells(c) for c in file.source.columns if c not in file.used}
    else:
        kept = {key: values for key, values in file.source.items() if key not in file.used}
    if path.suffix.lower() == ".npz":
        arrays = {key: v.astype(str) if v.dtype.kind == "O" else v for key, v in kept.items()}
        if new.complete:
            arrays |= {"probs": new.probs(), "classes": names}
        else:
            arrays |= {"prediction": names[top.predicted].astype(str), "confidence": top.confidence}
        path.parent.mkdir(parents=True, exist_ok=True)
        write_npz(path, **arrays)
        return
    if not isinstance(file.source, Table):
        kept = {k: v for k, v in kept.items() if v.shape == (n,) and k not in (*LABEL_NAMES, "ids")}
        known = {"id": file.ids, "label": file.labels}
        kept = {key: v.reshape(n) for key, v in known.items() if v is not None} | kept
    made = {"prediction": names[top.predicted], "confidence": top.confidence}
    if new.complete:
        made |= {f"prob_{name}": p for name, p in zip(names, new.probs().T, strict=True)}
    columns = kept | made
    starts = range(0, n, _ROWS_A_CHUNK)
    write_table(path, ({c: v[s : s + _ROWS_A_CHUNK] for c, v in columns.items()} for s in starts))

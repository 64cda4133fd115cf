"""A fitted recalibrator as a JSON file, and a file of predictions written again through it."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from surefoot.arrays import Floats
from surefoot.calibration import recalibrators
from surefoot.calibration.audit import sampled
from surefoot.calibration.classes import class_names, headed_classes, positive_index
from surefoot.calibration.inputs import checked_values, refuse_probabilities
from surefoot.calibration.predictions import Predictions, predictions
from surefoot.calibration.recalibrators import (
    Recalibrator,
    recalibrated,
    recalibrator_from_dict,
)
from surefoot.errors import InputError, check_format_version, listing, warn
from surefoot.files.atomic import write_json
from surefoot.files.matching import with_classes
from surefoot.files.npz import write_npz
from surefoot.files.prediction_columns import LABEL_NAMES
from surefoot.files.prediction_files import PredictionFile
from surefoot.files.table import Table
from surefoot.files.table_writer import write_table
from surefoot.paths import user_path

FORMAT_VERSION = 1
_ROWS_A_CHUNK = 1 << 12


@dataclass(frozen=True)
class Calibrator:
    """A fitted recalibrator with its classes, from `fit_recalibrator` or `load_recalibrator`.

    Attributes
    ----------
    classes : tuple of str or None
        In the order of the columns. None for a recalibrator of the top class's confidence alone.

    Examples
    --------
    >>> fit_recalibrator(["no", "yes", "yes", "no"], probs=[0.2, 0.9, 0.4, 0.6]).classes
    ('no', 'yes')
    """

    recalibrator: Recalibrator
    classes: tuple[str, ...] | None
    source: Path | str
    """For messages."""

    @classmethod
    def fit(cls, method: str, fitted_on: Predictions, source: Path | str) -> "Calibrator":
        classes = fitted_on.class_names if fitted_on.complete else None
        return cls(recalibrators.fit_recalibrator(method, fitted_on, warn), classes, source)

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

    def save(self, path: str | Path) -> None:
        """Write it as JSON, for `load_recalibrator` or `surefoot recalibrate --using`.

        Parameters
        ----------
        path : str or Path
            A file that is there is replaced.
        """
        path = user_path(path)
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
        moved = with_classes(given, self.classes, path, Path(self.source))
        unnamed = self.classes == tuple(map(str, range(given.classes)))
        return (
            replace(moved, names=given.names)
            if unnamed and set(given.class_names) != set(self.classes)
            else moved
        )

    def apply(self, *, probs: Any = None, logits: Any = None) -> Floats:
        """Recalibrate new predictions.

        Parameters
        ----------
        probs, logits : array-like
            Give one: samples × `classes`, or flat for the second of two. A data frame's columns
            are matched by name. A recalibrator of the confidence alone takes that as `probs`.

        Returns
        -------
        numpy.ndarray
            Probabilities, in the shape and order of the input.
        """
        if (probs is None) == (logits is None):
            raise InputError("Give exactly one of probs= and logits=.")
        given = logits if probs is None else probs
        values = checked_values(given, are_logits=probs is None)
        if probs is None:
            refuse_probabilities(values)
        if self.classes is None and values.ndim != 1:
            raise InputError("This recalibrator is of the confidence alone. Give one value a row.")
        new = Predictions(np.zeros(len(values), np.intp), values, probs is None)
        if self.classes and new.classes != len(self.classes):
            raise InputError(
                f"The recalibrator is for {len(self.classes):,} classes ({listing(self.classes)}), "
                f"and these predictions have {new.classes:,}. Give a column for each."
            )
        if values.ndim == 1:
            return recalibrated(new, self.recalibrator).probs()[:, 1]
        headed = headed_classes(getattr(given, "columns", ()), self.classes or ())
        # A frame is headed 0, 1, … by default, which says nothing about the classes.
        order = np.arange(new.classes)
        if headed and headed != new.class_names:
            order = np.array([*map(headed.index, self.classes or ())])
        mended = recalibrated(replace(new, values=values[:, order]), self.recalibrator)
        return mended.probs()[:, np.argsort(order)]

    def apply_to_file(self, file: PredictionFile) -> Predictions:
        return recalibrated(self.fitting(file.predictions, file.path), self.recalibrator)


def fit_recalibrator(
    labels: Any,
    *,
    probs: Any = None,
    logits: Any = None,
    method: str = "auto",
    classes: Any = None,
    positive: Any = None,
    weights: Any = None,
) -> Calibrator:
    """Fit a recalibrator on held-out predictions.

    Parameters
    ----------
    labels : array-like
        Each row's true class.
    probs, logits : array-like
        Give one: samples × classes, or flat for the positive one of two classes.
    method : {"auto", "temperature", "vector", "platt", "isotonic", "noise-aware"}
        "auto" is Platt scaling for two classes, and temperature scaling for more.
    classes : list, optional
        The columns' classes, in order.
    positive : optional
        The class that a flat column is for. By default the one called 1, true or yes.
    weights : array-like, optional
        How many cases each row stands for.

    Returns
    -------
    Calibrator
        It has `apply(probs=...)` or `apply(logits=...)`, `save(path)` and `classes`.

    Examples
    --------
    >>> fitted = fit_recalibrator([1, 1, 1, 0], probs=[0.9] * 4, method="temperature")
    >>> fitted.apply(probs=[0.9, 0.5]).round(3).tolist()
    [0.75, 0.5]
    """
    held_out = predictions(labels, probs=probs, logits=logits, classes=classes, positive=positive)
    if held_out.values.ndim == 2 and positive is not None:
        raise InputError("`positive` names the class of a flat column, and has no effect here.")
    if (
        held_out.values.ndim == 1
        and held_out.names
        and not positive_index(held_out.names, positive)
    ):
        # The column's class goes second, where `apply` looks for it.
        values = -held_out.values if held_out.are_logits else 1 - held_out.values
        held_out = Predictions(
            1 - held_out.labels, values, held_out.are_logits, held_out.names[::-1]
        )
    return Calibrator.fit(method, sampled(held_out, weights), "The recalibrator")


def load_recalibrator(path: str | Path) -> Calibrator:
    """Read a recalibrator that `save`, `surefoot recalibrate --save` or `surefoot audit` wrote.

    Parameters
    ----------
    path : str or Path
        The JSON file.

    Returns
    -------
    Calibrator
        As from `fit_recalibrator`.

    Examples
    --------
    >>> mended = load_recalibrator("audit/recalibrator.json").apply(probs=risks)  # doctest: +SKIP
    """
    return Calibrator.read(user_path(path))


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

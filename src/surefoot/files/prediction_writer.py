"""A file of predictions written again, recalibrated, as a table or an npz file."""

from pathlib import Path

import numpy as np

from surefoot.calibration.predictions import Predictions
from surefoot.files.npz import write_npz
from surefoot.files.prediction_columns import LABEL_NAMES
from surefoot.files.prediction_files import PredictionFile
from surefoot.files.table_writer import write_table
from surefoot.files.tables import Table

_ROWS_A_CHUNK = 1 << 12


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

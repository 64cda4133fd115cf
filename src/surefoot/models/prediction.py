"""A finished run's predictions, streamed into a table."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax

from surefoot.arrays import Array
from surefoot.decisions.abstention import highest_target, lowest_threshold
from surefoot.errors import InputError, listing, shown, warn
from surefoot.files.npz import read_npz
from surefoot.files.table_writer import write_table
from surefoot.models.classifier import Classifier, predicted_blocks
from surefoot.paths import user_path
from surefoot.runs import layout
from surefoot.runs.run import finished_file


@dataclass
class _Counts:
    rows: int = 0
    abstained: int = 0
    labelled: int = 0
    """Of the rows that were answered."""
    right: int = 0


def write_predictions(
    classifier: Classifier,
    run: Path,
    source: str,
    out: Path,
    target_accuracy: float | None,
    id_column: str | None,
) -> dict[str, Any]:
    """Returns what `predict --json` prints."""
    with suppress(OSError):  # either may not exist
        if out.samefile(user_path(source)):
            raise InputError(f"{shown(out)} is the input, and would be lost. Give another `out`.")
    threshold, abstention = None, None
    if target_accuracy is not None:
        held_out = _on_validation(classifier, run)
        threshold = lowest_threshold(*held_out, target_accuracy)
        abstention = {
            "target_accuracy": target_accuracy,
            "validation": len(held_out[0]),
            "threshold": threshold and asdict(threshold),
            "highest_target": highest_target(*held_out),
        }
    classes, counts, unknown = np.array(classifier.classes), _Counts(), set[str]()

    def chunks() -> Iterator[dict[str, Array]]:
        has_labels = False
        for block, probs in predicted_blocks(classifier, source, id_column):
            has_labels |= counts.rows == 0 and block.labels is not None
            prediction, confidence = classes[probs.argmax(axis=1)], probs.max(axis=1)
            chunk = {"id": block.ids, "prediction": prediction, "confidence": confidence}
            abstain = np.zeros(len(probs), bool)
            if target_accuracy is not None:
                abstain = confidence < (threshold.confidence if threshold else math.inf)
                chunk["abstain"] = abstain
            chunk |= {f"prob_{name}": p for name, p in zip(classes, probs.T, strict=True)}
            if has_labels:
                # In JSON lines, a later block may lack the key.
                labels = np.full(len(probs), "") if block.labels is None else block.labels
                chunk["label"] = labels
                unknown.update(set(labels.tolist()) - {"", *classifier.classes})
                counts.labelled += int(((labels != "") & ~abstain).sum())
                counts.right += int(((labels == prediction) & ~abstain).sum())
            counts.rows += len(probs)
            counts.abstained += int(abstain.sum())
            yield chunk

    write_table(out, chunks())
    if unknown:
        warn(f"The model knows no class {listing(sorted(unknown))}, so those rows count as wrong.")
    return {
        "out": str(out),
        "n": counts.rows,
        "accuracy": counts.right / counts.labelled if counts.labelled else None,
        "abstention": abstention and {**abstention, "abstained": counts.abstained},
    }


def _on_validation(classifier: Classifier, run: Path) -> tuple[Array, Array]:
    """Each calibrated confidence, and whether its prediction is right."""
    stored = read_npz(finished_file(run, layout.VALIDATION), ("logits", "labels"))
    logits, recalibrator = stored["logits"].astype(np.float64), classifier._recalibrator
    probs = softmax(recalibrator.apply(logits) if recalibrator else logits, axis=1)
    return probs.max(axis=1), probs.argmax(axis=1) == stored["labels"]

"""The files of a run folder. docs/run-folder.md describes their content."""

from pathlib import Path
from typing import Any

from surefoot import errors
from surefoot.files.tensor_files import FORMAT_VERSION as FORMAT_VERSION

RECIPE = "recipe.toml"
HISTORY = "history.jsonl"
MODEL = "model.safetensors"
VALIDATION = "validation.npz"
EVIDENCE = "evidence.npz"
REFERENCE = "reference.safetensors"
TEST = "test.npz"
SCORES = "scores.npz"
CHECK = "check.csv"
CHANGED = "changed.csv"
LABELS = "labels.csv"
REPORT = "report.html"
RESULT = "result.json"
DIVERGED = "diverged.json"
CHECKPOINT = "checkpoint.safetensors"
ROUND_SCORES = "scores-in-progress"
VERSIONS = "pretrained-version.json"
PRIVATE = "private-samples"
"""A folder for the files that hold samples of the data."""
TRAINED_ROWS = f"{PRIVATE}/trained-rows.npz"
LOCK = ".lock"


def check_format_version(version: Any, path: Path) -> None:
    errors.check_format_version(version, FORMAT_VERSION, errors.shown(path))


def holds_training(run: Path) -> bool:
    return any((run / name).is_file() for name in (CHECKPOINT, RESULT))

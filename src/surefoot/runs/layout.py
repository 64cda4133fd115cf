"""The files of a run folder. docs/run-folder.md describes their content."""

from pathlib import Path
from typing import Any

from surefoot.errors import InputError, shown

FORMAT_VERSION = 1

RECIPE = "recipe.toml"
HISTORY = "history.jsonl"
MODEL = "model.safetensors"
VALIDATION = "validation.npz"
TEST = "test.npz"
SCORES = "scores.npz"
CHECK = "check.csv"
REPORT = "report.html"
RESULT = "result.json"
DIVERGED = "diverged.json"
CHECKPOINT = "checkpoint.safetensors"
ROUND_SCORES = "scores-in-progress"
LOCK = ".lock"


def check_format_version(version: Any, path: Path) -> None:
    if not isinstance(version, int):
        raise InputError(f"{shown(path)} has no format_version, so Surefoot did not write it.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{shown(path)} has format version {version}, and this Surefoot reads up to "
            f"{FORMAT_VERSION}. Upgrade Surefoot."
        )

"""What makes two runs the same run."""

from collections.abc import Mapping, Set
from pathlib import Path
from typing import Any

from surefoot.features.hub import model_folder_digest
from surefoot.files.cache import digest, file_digest
from surefoot.options.declaring import PRETRAINED
from surefoot.options.plugins import Plugin
from surefoot.recipe.options import Options, neutral
from surefoot.runs.run import read_run


def identity(options: Options, data: str, teacher_key: str | None = None) -> dict[str, Any]:
    """The data's fingerprint and the options that are not neutral, with contents for paths.

    `teacher_key` stands in for a teacher that is not trained yet.
    """
    identifying: dict[str, Any] = {"data": data}
    for name, value in options:
        if not Options.doc(name).in_key or value == neutral(name):
            continue
        if name == "teacher":
            value = f"run {teacher_key or read_run(value).key}"
        elif (
            value == f"{PRETRAINED}{options.pretrained}"
            and (folder := Path(options.pretrained or "")).is_absolute()
        ):
            value = f"folder {model_folder_digest(folder)}"
        elif isinstance(value, Path):
            value = f"file {file_digest(value)}"
        elif isinstance(value, Plugin):
            value = f"function {value.digest}"
        elif isinstance(value, float) and value.is_integer():
            value = int(value)
        identifying[name] = value
    return identifying


def at_seed(identifying: Mapping[str, Any], seed: int, teacher_key: str | None) -> dict[str, Any]:
    """The identity of the same options at another seed, without reading any file again."""
    moved = {name: value for name, value in identifying.items() if name != "seed"}
    if seed != neutral("seed"):
        moved["seed"] = seed
    if teacher_key is not None:
        moved["teacher"] = f"run {teacher_key}"
    return moved


def run_key(identifying: Mapping[str, Any]) -> str:
    return digest(dict(identifying))


def differences(
    stored: Mapping[str, Any], asked: Mapping[str, Any], idle_there: Set[str], idle_now: Set[str]
) -> list[str]:
    """A line for each way in which two identities differ."""

    def value(side: Mapping[str, Any], idle: Set[str], name: str) -> Any:
        found = side.get(name, neutral(name) if name in Options.model_fields else None)
        return "not set" if found is None or name in idle else found

    return [
        f"`{name}`: {value(stored, idle_there, name)} there, {value(asked, idle_now, name)} now"
        if name != "data"
        else "the data: its content has changed, or it is other data"
        for name in {**stored, **asked}
        if stored.get(name) != asked.get(name)
    ]

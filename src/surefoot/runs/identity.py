"""What makes two runs the same run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from surefoot.features.hub import model_folder_digest
from surefoot.files.cache import digest, file_digest
from surefoot.files.table import Table
from surefoot.options.declaring import PRETRAINED
from surefoot.options.plugins import Plugin
from surefoot.recipe.options import Options
from surefoot.recipe.resolve import read_toml
from surefoot.runs import layout, migration
from surefoot.runs.run import read_run


def identity(options: Options, data: str, teacher_key: str | None = None) -> dict[str, Any]:
    """The data's fingerprint and the options that take effect, with contents for paths.

    `teacher_key` stands in for a teacher that is not trained yet.
    """
    identifying: dict[str, Any] = {"data": data}
    for name, value in options.active.items():
        if not Options.doc(name).in_key:
            continue
        if name == "teacher":
            value = f"run {teacher_key or current_key(value)}"
        elif (
            value == f"{PRETRAINED}{options.pretrained}"
            and (folder := Path(options.pretrained or "")).is_absolute()
        ):
            value = f"folder {model_folder_digest(folder)}"
        identifying[name] = _by_content(value)
    return identifying


def _by_content(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_by_content, value)]
    if isinstance(value, Table):
        cells = [[name, *value.text(name)] for name in value.columns]
        return (
            f"table {digest(cells, value.unit, [[*map(str, own)] for own in value.about.values()])}"
        )
    if isinstance(value, Path):
        return f"file {file_digest(value)}"
    return f"function {value.digest}" if isinstance(value, Plugin) else value


def at_seed(identifying: Mapping[str, Any], seed: int, teacher_key: str | None) -> dict[str, Any]:
    """The identity of the same options at another seed, without reading any file again."""
    return {**identifying, "seed": seed} | (
        {"teacher": f"run {teacher_key}"} if teacher_key else {}
    )


def run_key(identifying: Mapping[str, Any]) -> str:
    """Equal for 1 and 1.0."""
    return digest({n: float(v) if type(v) is int else v for n, v in identifying.items()})


def stored_identity(run: Path) -> dict[str, Any]:
    """As this version names the run in that folder."""
    recipe = read_toml(run / layout.RECIPE)
    found = migration.identity(recipe)
    # In a study, the teacher is beside its student, in a folder that is named by its key.
    teachers = (
        [run.with_name(found["teacher"].split()[1]), Path(recipe["teacher"])]
        if "teacher" in found
        else []
    )
    for teacher in teachers:
        if (teacher / layout.RESULT).is_file() and f"run {read_run(teacher).key}" == found[
            "teacher"
        ]:
            return found | {"teacher": f"run {current_key(teacher)}"}
    return found


def current_key(run: Path) -> str:
    """Of a finished run. A recalibrated copy has a key of its own, beside its source's recipe."""
    key = read_run(run).key
    is_copy = (
        not (run / layout.RECIPE).is_file() or read_toml(run / layout.RECIPE)["run"]["key"] != key
    )
    return key if is_copy else run_key(stored_identity(run))


def runs_under_earlier_keys(folder: Path) -> dict[str, Path]:
    """The finished runs in a study's folder that an earlier version named, by their keys today."""
    recipes = (path.with_name(layout.RECIPE) for path in folder.glob(f"*/{layout.RESULT}"))
    runs = [path.parent for path in recipes if path.is_file() and migration.is_needed(path)]
    return {current_key(run): run for run in runs}


def differences(stored: Mapping[str, Any], asked: Mapping[str, Any]) -> list[str]:
    """A line for each way in which two identities differ."""
    return [
        f"`{name}`: {stored.get(name, 'not set')} there, {asked.get(name, 'not set')} now"
        if name != "data"
        else "the data: its content has changed, or it is other data, or it is read in another way"
        for name in {**stored, **asked}
        if stored.get(name) != asked.get(name)
    ]


def precision_differences(result: Mapping[str, Any], asked: Options) -> list[str]:
    """It is in no key, so that runs move between machines. But one that is asked for must hold."""
    if not asked.is_network or asked.precision == "auto":
        return []
    return differences(
        {"precision": result["machine"]["precision"]}, {"precision": asked.precision}
    )

"""The studies that come with Surefoot."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from surefoot.data.readers.published import home_of_named_data
from surefoot.errors import InputError, suggest, warn
from surefoot.paths import user_path
from surefoot.recipe.resolve import layered, read_toml

PRESETS = Path(__file__).parent / "presets"


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.toml"))


def with_preset(content: Mapping[str, Any], data: Any = None) -> dict[str, Any]:
    """A key replaces the preset's, but `options` add to the preset's."""
    name = content.get("preset")
    if name is None:
        return dict(content)
    if name not in preset_names():
        raise InputError(f"there is no preset {name!r}. {suggest(name, preset_names())}")
    preset = with_preset(read_toml(PRESETS / f"{name}.toml"))
    if preset.get("published"):
        preset["published"] = str(PRESETS / preset["published"])
    if "grid" in preset and "grid" not in content:
        preset["grid"] = {axis: _available(values, data) for axis, values in preset["grid"].items()}
    merged = {**preset, **content}
    if isinstance(content.get("options"), dict):
        merged["options"] = layered(preset.get("options", {}), content["options"])
    return merged


def _available(axis: list[Any], data: Any) -> list[Any]:
    """Surefoot ships no labels, so a preset's label file is the user's to supply."""
    folders = [Path.cwd()]
    if isinstance(data, str | Path):
        folders.append(user_path(data).absolute().parent)
    folders.append(home_of_named_data().absolute())
    values = []
    for value in axis:
        name = value.get("label_file") if isinstance(value, dict) else None
        if name is None:
            values.append(value)
        elif found := [folder / name for folder in folders if (folder / name).is_file()]:
            values.append(value | {"label_file": found[0]})
        else:
            warn(f"The runs on {name} are left out. Put that file here, or beside the data.")
    return values

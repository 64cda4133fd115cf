"""The kinds of value that options take beyond numbers, each with its check."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import GetCoreSchemaHandler, ValidationInfo
from pydantic_core import CoreSchema, core_schema

from surefoot.errors import suggest
from surefoot.paths import user_path
from surefoot.recipe import plugins

PRETRAINED = "hf:"


@dataclass(frozen=True, eq=False)
class Accepts:
    """What an option takes: built-in names, and perhaps a user's function, a path or arrays."""

    names: tuple[str, ...] = ()
    pattern: str | None = None
    function: bool = False
    path: bool = False
    arrays: bool = False
    pretrained: bool = False

    def __get_pydantic_core_schema__(self, _: Any, __: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.with_info_plain_validator_function(self._check)

    def _check(self, value: Any, info: ValidationInfo) -> Any:
        base: Path = (info.context or {}).get("base", Path())
        text = str(value) if self.pattern else value  # such as a torch.device
        if isinstance(text, str) and self._is_name(text):
            return text
        if self.pretrained and isinstance(value, str) and value.startswith(PRETRAINED):
            return PRETRAINED + _pretrained(value.removeprefix(PRETRAINED), base)
        if self.function:
            if isinstance(value, plugins.Plugin):
                return value
            if callable(value):
                return plugins.from_callable(value)
            if isinstance(value, str) and plugins.is_reference(value):
                return plugins.from_reference(value, base)
        if self.arrays and isinstance(value, tuple | list) and len(value) == 2:
            return tuple(value)
        if self.arrays and hasattr(value, "columns"):
            return value, None  # a DataFrame, whose labels are in a column
        value = getattr(value, "out", value)  # a finished run stands for its folder
        if self.path and isinstance(value, str | Path) and str(value):
            path = (base / user_path(value)).resolve()
            if path.exists():
                return path
            if not self.names or path.suffix:
                raise ValueError(f"there is nothing at {path}. Correct the path.")
        raise ValueError(self._refusal(value))

    def _is_name(self, text: str) -> bool:
        return text in self.names or bool(self.pattern and re.fullmatch(self.pattern, text))

    def _refusal(self, value: Any) -> str:
        if not self.names:
            return "it takes a path" + (
                ", a DataFrame or a pair of arrays (x, y)." if self.arrays else "."
            )
        if not isinstance(value, str | Path | int | float | None):
            kinds = [*self.names, *["a file"] * self.path, *["a function"] * self.function]
            return f"it takes no {type(value).__name__}. Give one of: {', '.join(kinds)}."
        fix = suggest("cuda" if str(value).lower().startswith("gpu") else value, self.names)
        if self.pretrained and "/" in str(value) and not plugins.is_reference(str(value)):
            fix = f"A pretrained model goes in as {PRETRAINED}{value}."
        if self.function and fix.startswith("Choose"):
            fix += " Your own function goes in as file.py:name."
        return f"{value!r} is not known. {fix}"


def _pretrained(name: str, base: Path) -> str:
    """A folder's absolute path, or a name on the hub with perhaps @revision."""
    folder = (base / user_path(name)).resolve()
    if name and folder.is_dir():
        return str(folder)
    if not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?(@[\w./-]+)?", name):
        raise ValueError(
            f"{name!r} is neither a folder nor a name on Hugging Face. Give one such as "
            "hf:facebook/dinov2-small."
        )
    return name

"""What a component needs to declare its options. `recipe.options` joins all groups into one.

A field's default holds wherever `recipe/builtin.toml` has none for the recipe or the data.
"""

import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    ValidationError,
    ValidationInfo,
)
from pydantic_core import CoreSchema, ErrorDetails, core_schema

from surefoot.errors import InputError, suggest
from surefoot.options import plugins
from surefoot.paths import user_path

PRETRAINED = "hf:"
DATA, MODEL, SELECTION = "Data", "Model and budget", "Selection"
CALIBRATION, MACHINE = "Calibration", "Machine"

BUDGETS = ("epochs", "rounds", "total_cost")
PARAM = "param."
"""Each parameter of a policy is an option of its own, whose name begins with this."""

NUMBERS = (int, float, int | None, float | None)

IdleRule = tuple[tuple[str, ...], str]
"""Options that have no effect, with the end of the sentence "It has no effect ..." and the fix."""


@dataclass(frozen=True)
class Doc:
    heading: str
    text: str
    is_switch: bool = False
    """Whether its default, which switches it off, is accepted where it has no effect."""
    in_key: bool = True
    """False for an option that changes no result, or that the data's fingerprint stands for."""
    is_repeatable: bool = False
    """Whether it takes a list, which the command line gives by repeating the flag."""


class OptionGroup(BaseModel):
    """Once resolved, the options that take effect are `active`. The rest have their defaults."""

    model_config = ConfigDict(
        frozen=True,
        extra="allow",
        allow_inf_nan=False,
        arbitrary_types_allowed=True,
        defer_build=True,
    )

    @classmethod
    def doc(cls, name: str) -> Doc:
        name = name.partition(".")[0]
        return next(part for part in cls.model_fields[name].metadata if isinstance(part, Doc))

    @classmethod
    def parse(
        cls, values: Mapping[str, Any], base: Path = Path(), where: str = ""
    ) -> dict[str, Any]:
        """`values` in their types, with paths taken from `base`; or every mistake at once."""
        known = cls.model_fields
        values = {
            name: value
            for name, value in values.items()
            if not (value is None and name in known and known[name].default is None)
        }
        own: dict[str, Any] = {}
        if "param" in known:
            values = spread_parameters(values, where)
            own = {name: values.pop(name) for name in list(values) if name.startswith(PARAM)}
        mistakes = [_unknown(name, known) for name in values if name not in known]
        mistakes += [
            f"`{name}` takes a number, not {value}."
            for name, value in values.items()
            if isinstance(value, bool) and name in known and known[name].annotation in NUMBERS
        ]
        try:
            options = cls.model_validate(values, context={"base": base})
        except ValidationError as error:
            found = sorted(
                error.errors(), key=lambda mistake: list(values).index(str(mistake["loc"][0]))
            )
            mistakes += map(_explain, found)
        if len(given := [f"`{name}`" for name in BUDGETS if name in values]) > 1:
            mistakes.append(f"{given[0]} and {given[1]} are two kinds of budget. Give one of them.")
        if mistakes:
            raise InputError(where + "\n".join(mistakes))
        return options.active | own

    @property
    def active(self) -> dict[str, Any]:
        return {n: v for n, v in self if n in self.model_fields_set} | self.parameters

    @property
    def parameters(self) -> dict[str, Any]:
        """The policy's, by their names as options."""
        return {n: v for n, v in (self.model_extra or {}).items() if n.startswith(PARAM)}

    def idle_rules(self) -> Iterator[IdleRule]:
        """The rules of this class alone. Those of the classes that it extends apply as well."""
        yield from ()


class Seeded(OptionGroup):
    seed: Annotated[
        int, Field(ge=0, lt=2**32), Doc(MODEL, "Decides split, noise, weights and batches.")
    ] = 0


@dataclass(frozen=True, eq=False)
class Accepts:
    """What an option takes: built-in names, and perhaps a user's function, a path or arrays."""

    names: Collection[str] = ()
    pattern: str | None = None
    function: bool = False
    path: bool = False
    arrays: bool = False
    pretrained: bool = False
    estimator: bool = False
    check: Callable[[Any], None] | None = None
    """Raises a ValueError for a user's object that will not do."""
    convert: Callable[[Any], Any] | None = None
    """Makes the value from an object that is no path, such as a DataFrame."""
    several: bool = False
    """Whether it also takes a list of paths or frames."""

    def __get_pydantic_core_schema__(self, _: Any, __: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.with_info_plain_validator_function(self._check)

    def _check(self, value: Any, info: ValidationInfo) -> Any:
        base: Path = (info.context or {}).get("base", Path())
        if self.several and are_several(value):
            each = [self._check(own, info) for own in value]
            return each if len(each) > 1 else each[0]
        if self.convert and not isinstance(value, str | Path):
            return self.convert(value)
        text = str(value) if self.pattern else value  # such as a torch.device
        if isinstance(text, str) and self._is_name(text):
            return text
        if self.pretrained and isinstance(value, str) and value.startswith(PRETRAINED):
            return PRETRAINED + _pretrained(value.removeprefix(PRETRAINED), base)
        if self.function:
            if isinstance(value, plugins.Plugin):
                return value
            if self.check and not isinstance(value, str):
                self.check(value)
                return plugins.from_class(value)
            if self.estimator and hasattr(value, "get_params"):
                return plugins.from_estimator(value)
            if callable(value):
                return plugins.from_callable(value)
            if isinstance(value, str) and plugins.is_reference(value):
                plugin = plugins.from_reference(value, base)
                if self.check:
                    self.check(plugin.function)
                return plugin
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
            fix += f" Your own {'class' if self.check else 'function'} goes in as file.py:name."
        return f"{value!r} is not known. {fix}"


def are_several(value: Any) -> bool:
    """Whether this is a list of paths and tables."""
    if not (isinstance(value, list | tuple) and value):
        return False
    return all(isinstance(own, str | Path) or hasattr(own, "columns") for own in value)


def each_of(value: Any) -> list[Any]:
    """Of an option that takes one value or several."""
    return [] if value is None else value if isinstance(value, list) else [value]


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


def spread_parameters(values: Mapping[str, Any], where: str = "") -> dict[str, Any]:
    """`param`, a dict or the command line's NAME=VALUE, as one option for each parameter.

    >>> spread_parameters({"keep": 0.5, "param": ["strata=20", "mode=soft"]})
    {'keep': 0.5, 'param.strata': 20, 'param.mode': 'soft'}
    """
    values = dict(values)
    given = values.pop("param", None) or {}
    if not isinstance(given, Mapping):
        pairs = [str(pair) for pair in (given if isinstance(given, list | tuple) else [given])]
        if wrong := [pair for pair in pairs if "=" not in pair]:
            raise InputError(f"{where}`param` takes NAME=VALUE, or a dict, not {wrong[0]!r}.")
        given = {name: typed(text) for name, _, text in (pair.partition("=") for pair in pairs)}
    values |= {f"{PARAM}{name}": value for name, value in given.items()}
    for name in [name for name in values if name.startswith(PARAM)]:
        if isinstance(values[name], np.generic):
            values[name] = values[name].item()
        if not is_plain_value(values[name]):
            raise InputError(
                f"{where}`{name}` takes a finite number, true, false or text, not {values[name]!r}."
            )
    return values


def is_plain_value(value: Any) -> bool:
    return isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value))


def typed(text: str) -> Any:
    for read in (int, float, lambda text: {"true": True, "false": False}[text.lower()]):
        with suppress(ValueError, KeyError):
            return read(text)
    return text


def _unknown(name: str, known: Iterable[str]) -> str:
    fix = suggest(name, known)
    if fix.startswith("Choose"):
        fix = "For a list of them, run surefoot train --help."
    return f"There is no option {name!r}. {fix}"


def _explain(mistake: ErrorDetails) -> str:
    name = str(mistake["loc"][0])
    if mistake["type"] == "value_error":
        return f"`{name}`: {mistake['ctx']['error']}"
    demand = mistake["msg"].removeprefix("Input should be ").partition(",")[0]
    return f"`{name}` must be {demand}, not {mistake['input']}."

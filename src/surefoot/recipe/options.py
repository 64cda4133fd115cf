"""All components' options as one flat set, from which flags, help and recipe files follow."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from surefoot.calibration.options import CalibrationOptions
from surefoot.data.options import DataOptions
from surefoot.errors import InputError, suggest
from surefoot.learners.options import LearnerOptions
from surefoot.options.declaring import CALIBRATION, DATA, MACHINE, MODEL, SELECTION, Accepts, Doc
from surefoot.options.plugins import Plugin
from surefoot.selection.options import TeacherOptions


class Options(CalibrationOptions, TeacherOptions, LearnerOptions, DataOptions):
    @property
    def idle(self) -> dict[str, str]:
        """Each option that has no effect beside the others, and why."""
        reasons: dict[str, str] = {}
        for group in reversed(Options.__mro__):
            if rules := vars(group).get("idle_rules"):
                for names, reason in rules(self):
                    reasons = dict.fromkeys(names, reason) | reasons
        return reasons


def doc(name: str) -> Doc:
    return next(part for part in Options.model_fields[name].metadata if isinstance(part, Doc))


def accepts(name: str) -> Accepts | None:
    return next((p for p in Options.model_fields[name].metadata if isinstance(p, Accepts)), None)


def neutral(name: str) -> Any:
    return Options.model_fields[name].default


def under(*headings: str) -> list[str]:
    return [n for heading in headings for n in Options.model_fields if doc(n).heading == heading]


def plain(value: Any) -> Any:
    """An option's value as TOML and JSON can hold it."""
    if isinstance(value, Path | Plugin):
        return str(value)
    return "arrays" if isinstance(value, tuple) else value


def parse_options(
    values: Mapping[str, Any], base: Path = Path(), where: str = ""
) -> dict[str, Any]:
    """`values` converted to their types, with paths taken from `base`; or every mistake at once."""
    known = Options.model_fields
    values = {
        name: value
        for name, value in values.items()
        if not (value is None and name in known and neutral(name) is None)
    }
    mistakes = [
        f"`{name}` takes a number, not {value}."
        for name, value in values.items()
        if isinstance(value, bool) and name in known and is_numeric(name)
    ]
    try:
        options = Options.model_validate(values, context={"base": base})
    except ValidationError as error:
        mistakes += [_explain(mistake) for mistake in sorted(error.errors(), key=_place)]
    if values.keys() >= {"epochs", "rounds"}:
        mistakes.append("`epochs` and `rounds` are two kinds of budget. Give one of them.")
    if mistakes:
        raise InputError(where + "\n".join(mistakes))
    return options.active


def is_numeric(name: str) -> bool:
    return Options.model_fields[name].annotation in (int, float, int | None, float | None)


def _place(mistake: ErrorDetails) -> int:
    return [*ALL_OPTIONS, mistake["loc"][0]].index(mistake["loc"][0])


def _explain(mistake: ErrorDetails) -> str:
    name = str(mistake["loc"][0])
    if mistake["type"] == "extra_forbidden":
        fix = suggest(name, Options.model_fields)
        if fix.startswith("Choose"):
            fix = "For a list of them, run surefoot train --help."
        return f"There is no option {name!r}. {fix}"
    if mistake["type"] == "value_error":
        return f"`{name}`: {mistake['ctx']['error']}"
    demand = mistake["msg"].removeprefix("Input should be ").partition(",")[0]
    return f"`{name}` must be {demand}, not {mistake['input']}."


ALL_OPTIONS = under(DATA, MODEL, SELECTION, CALIBRATION, MACHINE)

"""All components' options as one flat set, from which flags, help and recipe files follow."""

from pathlib import Path
from typing import Any

from surefoot.calibration.options import CalibrationOptions
from surefoot.data.options import DataOptions
from surefoot.decisions.options import DecisionOptions
from surefoot.files.table import Table
from surefoot.learners.options import LearnerOptions
from surefoot.options.declaring import (
    CALIBRATION,
    DATA,
    MACHINE,
    MODEL,
    NUMBERS,
    SELECTION,
    Accepts,
    each_of,
)
from surefoot.options.plugins import Plugin
from surefoot.selection.options import TeacherOptions


class Options(DecisionOptions, CalibrationOptions, TeacherOptions, LearnerOptions, DataOptions):
    @property
    def idle(self) -> dict[str, str]:
        """Each option that has no effect beside the others, and why."""
        reasons: dict[str, str] = {}
        for group in reversed(Options.__mro__):
            if rules := vars(group).get("idle_rules"):
                for names, reason in rules(self):
                    reasons = dict.fromkeys(names, reason) | reasons
        return reasons


def accepts(name: str) -> Accepts | None:
    return next((p for p in Options.model_fields[name].metadata if isinstance(p, Accepts)), None)


def declared_default(name: str) -> Any:
    return Options.model_fields[name.partition(".")[0]].default


def under(*headings: str) -> list[str]:
    return [
        n for heading in headings for n in Options.model_fields if Options.doc(n).heading == heading
    ]


def plain(value: Any) -> Any:
    """An option's value as TOML and JSON can hold it."""
    if isinstance(value, Path | Plugin):
        return str(value)
    if isinstance(value, list):
        return [*map(plain, value)]
    return "arrays" if is_in_memory(value) else value


def is_in_memory(value: Any) -> bool:
    """Whether no recipe file could name it."""
    return any(isinstance(own, tuple | Table) for own in each_of(value))


def is_numeric(name: str) -> bool:
    return Options.model_fields[name].annotation in NUMBERS


ALL_OPTIONS = under(DATA, MODEL, SELECTION, CALIBRATION, MACHINE)

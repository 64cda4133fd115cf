"""What a user can ask of a model's decisions, declared once for every command and for Python."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from pathlib import Path
from typing import Any, TypedDict

from surefoot.errors import InputError, suggest
from surefoot.paths import user_path

_FALSE_ALARMS = 0.05


def _about(help: str, placeholder: str | None = None) -> dict[str, Any]:
    return {"help": help, "placeholder": placeholder}


_TARGET = _about(
    "Add the column abstain, so that the other rows are at least this accurate, as 0.98.", "A"
)
_COVERAGE = _about("Add the column set, which holds the row's class this often, as 0.95.", "C")
_PER_CLASS = _about("Meet the target accuracy or the coverage in every class.")
_COSTS = _about("Add the column decision, the cheapest under this table of costs.", "FILE")
_ADAPT = _about("Estimate the input's class shares, and correct the probabilities.")
_UNFAMILIAR = _about(
    f"The share of usual rows to flag as unfamiliar. Default: {_FALSE_ALARMS}.", "R"
)


class Decisions(TypedDict, total=False):
    """`DecisionSettings` as keywords, for editors."""

    target_accuracy: float | None
    coverage: float | None
    per_class: bool
    costs: Any
    adapt: bool
    false_alarms: float | None


@dataclass(frozen=True)
class DecisionSettings:
    target_accuracy: float | None = field(default=None, metadata=_TARGET)
    coverage: float | None = field(default=None, metadata=_COVERAGE)
    per_class: bool = field(default=False, metadata=_PER_CLASS)
    costs: Any = field(default=None, metadata=_COSTS)
    adapt: bool = field(default=False, metadata=_ADAPT)
    false_alarms: float | None = field(default=None, metadata=_UNFAMILIAR)

    def __post_init__(self) -> None:
        for name in ("target_accuracy", "coverage"):
            share = getattr(self, name)
            if share is not None and not (isinstance(share, Real) and 0 < float(share) < 1):
                given = f"{share:g}" if isinstance(share, Real) else repr(share)
                raise InputError(f"`{name}` must lie between 0 and 1, as 0.98 does, not {given}.")
        if not isinstance(self.false_alarms, Real | None) or not 0 <= self.false_alarm_rate < 1:
            raise InputError(
                f"`false_alarms` is a share below 1, such as 0.01, not {self.false_alarms!r}."
            )
        for name in ("per_class", "adapt"):
            if (value := getattr(self, name)) not in (True, False, None):
                raise InputError(f"`{name}` is True or False, not {value!r}.")
        if self.per_class and not self.promises:
            raise InputError(
                "`per_class` has no effect without `target_accuracy` or `coverage`. Give one."
            )

    @classmethod
    def named(cls, given: Mapping[str, Any]) -> "DecisionSettings":
        names = [setting.name for setting in fields(cls)]
        for name in given.keys() - set(names):
            raise InputError(f"There is no setting {name!r}. {suggest(name, names)}")
        return cls(**given)

    @property
    def false_alarm_rate(self) -> float:
        return _FALSE_ALARMS if self.false_alarms is None else self.false_alarms

    @property
    def promises(self) -> bool:
        return self.target_accuracy is not None or self.coverage is not None

    @property
    def asks_anything(self) -> bool:
        return self.promises or self.adapt or self.costs is not None

    def version(self) -> tuple[Any, ...]:
        """Equal for equal settings, until the table of costs is edited. Nothing is unpickled."""
        path = user_path(self.costs) if isinstance(self.costs, str | Path) else None
        costs = path.read_bytes() if path and path.is_file() else pickle.dumps(self.costs)
        return replace(self, costs=None), costs

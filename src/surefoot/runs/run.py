"""A finished run, as read from its folder."""

import copy
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from surefoot.calibration.audit import Audit
from surefoot.errors import InputError, shown
from surefoot.runs import layout


@dataclass(frozen=True)
class Cost:
    steps: int
    epoch_equivalents: float
    upfront_epoch_equivalents: float
    seconds: float


class Run:
    """What `surefoot.train` returns. `surefoot.load(run.out)` gives its model."""

    def __init__(self, out: Path, result: dict[str, Any], history: list[dict[str, Any]]) -> None:
        self.out = out
        self.history = history
        self.key: str = result["key"]
        self.rounds: int = result["rounds"]
        self.best_round: int = result["best_round"]
        self.cost = Cost(**result["cost"])
        self.validation = Audit.from_dict(result["validation"])
        self.test = Audit.from_dict(result["test"]) if result["test"] else None
        self.noise: dict[str, Any] = result.get("noise", {})
        self._result = result

    def to_dict(self) -> dict[str, Any]:
        """The content of result.json."""
        return {**copy.deepcopy(self._result), "out": str(self.out)}

    def __repr__(self) -> str:
        name, audit = ("test", self.test) if self.test else ("validation", self.validation)
        return f"<Run {self.out}: {name} accuracy {audit.accuracy:.4f}, ECE {audit.ece:.4f}>"


def finished_file(out: Path, name: str) -> Path:
    """A file of the run at `out`, which must be finished."""
    if (out / layout.RESULT).is_file():
        if not (out / name).is_file():
            raise InputError(f"{shown(out / name)} is missing. Copy the whole run folder.")
        return out / name
    if (out / layout.DIVERGED).is_file():
        raise InputError(f"The run in {shown(out)} diverged. Train it again with a lower `lr`.")
    if (out / layout.CHECKPOINT).is_file():
        raise InputError(f"The run in {shown(out)} is unfinished. Repeat its command to finish it.")
    raise InputError(f"{shown(out)} holds no finished run. Give a folder that `train` wrote.")


def read_run(out: Path) -> Run:
    path = finished_file(out, layout.RESULT)
    try:
        result = json.loads(path.read_bytes())
        layout.check_format_version(result.get("format_version"), path)
        lines = finished_file(out, layout.HISTORY).read_bytes().splitlines()
        return Run(out, result, [json.loads(line) for line in lines])
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, AttributeError) as error:
        raise InputError(
            f"The run in {shown(out)} is damaged ({error!r}). Restore it, or train it anew."
        ) from error

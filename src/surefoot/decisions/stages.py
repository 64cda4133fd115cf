"""Every stage that a model can hold, by the `method` that its JSON names."""

from collections.abc import Iterable, Mapping
from typing import Any

from surefoot.arrays import Floats
from surefoot.calibration.recalibrators import RECALIBRATORS, recalibrator_from_dict
from surefoot.calibration.stage import Stage
from surefoot.decisions.abstention import Abstention
from surefoot.decisions.class_mix import ClassMix

STAGES: dict[str, type[Stage]] = {
    **RECALIBRATORS,
    **{kind.method: kind for kind in (ClassMix, Abstention)},
}


def stage_from_dict(stored: Mapping[str, Any]) -> Stage:
    return recalibrator_from_dict(stored, STAGES)


def passed_through(stages: Iterable[Stage], logits: Floats) -> Floats:
    for stage in stages:
        logits = stage.apply(logits)
    return logits

"""Every stage that a model can hold, by the `method` that its JSON names."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from surefoot.arrays import Array, Floats
from surefoot.calibration.recalibrators import RECALIBRATORS, recalibrator_from_dict
from surefoot.calibration.stage import Stage
from surefoot.decisions.abstention import Abstention
from surefoot.decisions.class_mix import ClassMix
from surefoot.decisions.costs import Costs
from surefoot.decisions.sets import Sets

STAGES: dict[str, type[Stage]] = {
    **RECALIBRATORS,
    **{kind.method: kind for kind in (ClassMix, Abstention, Sets, Costs)},
}


def stage_from_dict(stored: Mapping[str, Any]) -> Stage:
    return recalibrator_from_dict(stored, STAGES)


def recalibrator_among(stages: Sequence[Stage]) -> Stage | None:
    return next((stage for stage in stages if stage.method in RECALIBRATORS), None)


def passed_through(stages: Iterable[Stage], logits: Floats) -> Floats:
    for stage in stages:
        logits = stage.apply(logits)
    return logits


def decided(
    stages: Iterable[Stage], probs: Floats, unfamiliar: Array | None = None
) -> dict[str, Array]:
    """The columns that the stages add. Under a target accuracy, unfamiliar rows abstain."""
    columns = {name: cells for stage in stages for name, cells in stage.decide(probs).items()}
    if unfamiliar is not None and "abstain" in columns:
        columns["abstain"] |= unfamiliar
    return columns

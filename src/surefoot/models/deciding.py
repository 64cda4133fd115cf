"""From what a user asks of the decisions to the stages that make them."""

from collections.abc import Iterable

import numpy as np
from scipy.special import softmax

from surefoot.arrays import Floats
from surefoot.calibration.stage import Stage
from surefoot.data.cost_files import cost_table, read_costs
from surefoot.decisions.abstention import Abstention
from surefoot.decisions.class_mix import ClassMix, changed_mix
from surefoot.decisions.costs import Costs
from surefoot.decisions.evidence import Evidence
from surefoot.decisions.sets import SEPARATOR, Sets
from surefoot.decisions.settings import DecisionSettings
from surefoot.errors import InputError, listing, warn


def fit_decisions(
    settings: DecisionSettings,
    evidence: Evidence,
    batch: Floats | None = None,
    encoding: str | None = None,
) -> tuple[Stage, ...]:
    """The stages that follow a model's own. `adapt` needs the probabilities of the `batch`."""
    stages, classes = list[Stage](), evidence.predictions.class_names
    if settings.adapt and (mix := _adapted(evidence, batch)):
        stages, evidence = [mix], evidence.under(mix)
    per_class = settings.per_class
    if settings.target_accuracy is not None:
        stages.append(Abstention.shown_by(evidence, settings.target_accuracy, per_class=per_class))
    if settings.coverage is not None:
        if parted := [repr(name) for name in classes if SEPARATOR in name]:
            warn(f"{SEPARATOR!r} parts the classes of a set, and is also in {listing(parted)}.")
        stages.append(Sets.shown_by(evidence, settings.coverage, per_class=per_class))
    if settings.costs is not None:
        table = cost_table(settings.costs, classes, encoding)
        stages.append(Costs.shown_by(evidence, *read_costs(table, classes)))
    return tuple(stages)


def corrected(stages: Iterable[Stage], probs: Floats) -> Floats:
    """The probabilities under the class mix that is among the stages of `fit_decisions`, if any."""
    for mix in (stage for stage in stages if isinstance(stage, ClassMix)):
        with np.errstate(divide="ignore"):
            probs = np.asarray(softmax(mix.apply(np.log(probs)), axis=1))
    return probs


def _adapted(evidence: Evidence, batch: Floats | None) -> ClassMix | None:
    if batch is None:
        raise InputError("`adapt` has no effect without a batch of samples. Drop it.")
    before = np.average(evidence.probs, axis=0, weights=evidence.weights)
    return changed_mix(batch, before, len(evidence) / evidence.design_effect)

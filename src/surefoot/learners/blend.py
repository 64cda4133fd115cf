"""A few learners whose logits are added, weighted by how well they predict held-out samples."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod
from typing import Any, ClassVar

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from surefoot.arrays import Array, Floats
from surefoot.data.dataset import Samples
from surefoot.data.splits import Fold, held_by, make_folds, validation_folds
from surefoot.features.encoding import Encoder, Wanted, as_pretrained, encoder_of, in_view
from surefoot.features.terms import Terms
from surefoot.features.views import TableViews, TextViews
from surefoot.labels.targets import Targets
from surefoot.learners.boosting import Boosting, ExtraTrees
from surefoot.learners.cross_prediction import (
    cross_fitted_logits,
    cross_predict,
)
from surefoot.learners.learner import Context, Fit, Learner, Model, Stored, logits_of, one_round
from surefoot.learners.linear import Linear
from surefoot.learners.network.learner import NetworkLearner
from surefoot.learners.options import LearnerOptions

_KINDS: dict[str, type[Learner]] = {
    "boosting": Boosting,
    "extra trees": ExtraTrees,
    "linear": Linear,
    "network": NetworkLearner,
}
_MOST_CLASSES_FOR_TREES = 30
_MOST_COLUMNS_FOR_TREES = 256
_ROWS_FOR_A_NETWORK = range(400, 200_001)
_ROWS_FOR_EXTRA_TREES = range(100_001)
_SMALLEST_GAIN = 0.002
"""A member stays if the held-out loss would be higher by this share without it."""
_PULL_TO_EQUAL = 4.0
"""The precision of a normal prior around equal weights, which matters on few samples."""


@dataclass(frozen=True)
class Member:
    kind: str
    view: str | None = None
    """The part of the inputs that it reads; None for all."""

    @property
    def name(self) -> str:
        on = {"terms": " on terms", "features": " on pretrained features"}
        return self.kind + on.get(self.view or "", "")


def members_for(train: Samples) -> list[Member]:
    encoder, rows = encoder_of(train), len(train)
    if isinstance(encoder, TextViews):
        return [Member("linear", "terms"), Member("linear", "features")]
    if isinstance(encoder, Terms):
        return [Member("linear", "terms")]
    is_table = isinstance(encoder, TableViews)
    is_narrow = prod(train.part.inputs.shape[1:]) <= _MOST_COLUMNS_FOR_TREES
    suits_trees = train.targets.classes <= _MOST_CLASSES_FOR_TREES and (
        is_table or (is_narrow and not as_pretrained(encoder))
    )
    candidates = [
        ("boosting", None, suits_trees),
        ("extra trees", "numbers", suits_trees and rows in _ROWS_FOR_EXTRA_TREES),
        ("linear", "smooth", True),
        ("network", "smooth", rows in _ROWS_FOR_A_NETWORK),
    ]
    return [Member(kind, view if is_table else None) for kind, view, suits in candidates if suits]


@dataclass(frozen=True)
class Weighted:
    """A fitted member, with the columns that it reads and the factor of its logits."""

    kind: str
    model: Model
    columns: tuple[int | None, int | None]
    takes_terms: bool
    factor: float


@dataclass(frozen=True)
class BlendModel:
    block: ClassVar[int] = 512
    sample_shape: tuple[int, ...]
    members: list[Weighted]

    def logits(self, inputs: Array) -> Floats:
        total: Any = 0.0
        for member in self.members:
            own = inputs[:, slice(*member.columns)]
            own = own.astype(np.int32) if member.takes_terms else own
            total = total + np.float32(member.factor) * member.model.logits(own)
        return np.asarray(total)

    def stored(self) -> tuple[dict[str, Array], dict[str, Any]]:
        arrays, members = dict[str, Array](), []
        for index, member in enumerate(self.members):
            own, about = member.model.stored()
            arrays |= {f"{index}/{name}": array for name, array in own.items()}
            about |= {"model": "mlp", "sample_shape": member.model.sample_shape}
            members.append(vars(member) | {"model": about})
        return arrays, {"members": members}

    def statistics(self) -> tuple[Floats, Floats]:
        return self.members[0].model.statistics()

    def in_torch(self) -> Callable[[Any], Any]:
        import torch

        members, functions = self.members, [member.model.in_torch() for member in self.members]

        class Sum(torch.nn.Module):
            def __init__(self) -> None:
                super().__init__()
                modules = [f for f in functions if isinstance(f, torch.nn.Module)]
                self.networks = torch.nn.ModuleList(modules)

            def forward(self, inputs: torch.Tensor) -> Any:
                total: Any = 0.0
                for member, function in zip(members, functions, strict=True):
                    own = inputs[:, slice(*member.columns)]
                    total = total + member.factor * function(
                        own.int() if member.takes_terms else own
                    )
                return total

        return Sum()


class Blend(Learner):
    kinds: ClassVar[tuple[str, ...]] = tuple(_KINDS)

    def wanted(self, kind: str) -> Wanted:
        return Wanted(self.options.pretrained, terms=kind == "text", views=True)

    def fit(self, train: Samples, context: Context) -> Fit:
        began, fits, held_out = time.perf_counter(), dict[str, Fit](), None
        members = [member for member in members_for(train) if member.kind in self.kinds]
        if context.chosen:
            entries = context.chosen["members"]
        elif len(members) == 1 and not context.folds:
            entries = [_unjudged(members[0], 1)]
        else:
            entries, held_out = self._weigh(members, train, context, fits)
        kept, by_name = [], {member.name: member for member in members}
        for entry in entries:
            if entry["factor"] and (member := by_name.get(entry["name"])):
                if member.name not in fits:
                    own = self._context(member, context, entry["chosen"])
                    fits[member.name] = self._learner(member, train).fit(
                        in_view(train, member.view), own
                    )
                    entry["chosen"] = fits[member.name].chosen
                views = getattr(encoder_of(train), "views", {})
                columns = views.get(member.view, slice(None))
                model, takes_terms = fits[member.name].model, member.view == "terms"
                kept.append(
                    Weighted(
                        member.kind,
                        model,
                        (columns.start, columns.stop),
                        takes_terms,
                        entry["factor"],
                    )
                )
        steps, cost = (
            sum(fit.history[-1][key] for fit in fits.values())
            for key in ("steps", "epoch_equivalents")
        )
        return Fit(
            BlendModel(train.part.inputs.shape[1:], kept),
            one_round(train, steps, cost, began),
            chosen={"members": entries},
            held_out=held_out,
        )

    @classmethod
    def load(cls, stored: Stored) -> BlendModel:
        members = []
        for index, member in enumerate(stored.about["members"]):
            prefix = f"{index}/"
            arrays = {
                n.removeprefix(prefix): a for n, a in stored.arrays.items() if n.startswith(prefix)
            }
            about = member["model"] | {"classes": stored.about["classes"], "model_is_users": False}
            model = _KINDS[member["kind"]].load(Stored(stored.path, arrays, about, None))
            members.append(
                Weighted(**member | {"model": model, "columns": tuple(member["columns"])})
            )
        return BlendModel(tuple(stored.about["sample_shape"]), members)

    def for_saving(self, encoder: Encoder | None, model: Model) -> tuple[Encoder | None, Model]:
        """A text model with one member needs only that member's encoder."""
        assert isinstance(model, BlendModel)
        if not isinstance(encoder, TextViews) or len(model.members) > 1:
            return encoder, model
        alone = replace(model.members[0], columns=(None, None))
        own = encoder.terms if alone.takes_terms else encoder.pretrained
        return own, BlendModel(alone.model.sample_shape, [alone])

    def _weigh(
        self, members: list[Member], train: Samples, context: Context, fits: dict[str, Fit]
    ) -> tuple[list[dict[str, Any]], Floats | None]:
        """Each member's entry in `chosen`, and the blend's logits on the context's folds."""
        validation, seed = context.validation, self.options.seed
        if context.folds or not validation or _overlap(train, validation):
            validation = None
        folds = (
            []
            if validation
            else context.folds or validation_folds(train.labels, train.groups, 5, seed)
        )
        if not (validation or folds):
            return [_unjudged(member, len(members)) for member in members], None
        judging = (validation or train.take(held_by(folds))).targets
        logits, choices = [], []
        for member in members:
            learner, own = self._learner(member, train), in_view(train, member.view)
            plain = self._context(member, context, {})
            if validation:
                fit = fits[member.name] = learner.fit(own, plain)
                choices.append(fit.chosen)
                logits.append(logits_of(fit.model, in_view(validation, member.view)))
            else:
                choices.append(learner.tune(own, plain))
                logits.append(
                    cross_fitted_logits(learner, own, folds, replace(plain, chosen=choices[-1]))
                )
        stacked = np.stack([log_softmax(own.astype(np.float64), axis=1) for own in logits])
        alone = [_fit_factors(own[None], judging, np.ones(1)) for own in stacked]
        scales = np.array([factors[0] for factors, _ in alone])
        factors = _useful_factors(stacked, judging, scales)
        weights = factors / scales / (factors / scales).sum()
        entries = [
            {
                "name": member.name,
                "weight": float(weights[index]),
                "factor": float(factors[index]),
                "nll": alone[index][1],
                "accuracy": float((stacked[index].argmax(axis=1) == judging.labels).mean()),
                "chosen": choices[index],
            }
            for index, member in enumerate(members)
        ]
        if not context.folds:
            return entries, None
        stacked, scales = stacked[factors > 0], scales[factors > 0]

        def without_its_rows(fold: Fold) -> Floats:
            own, _ = _fit_factors(stacked[:, ~fold.is_held], judging.take(~fold.is_held), scales)
            return np.tensordot(own, stacked[:, fold.is_held], 1)

        if len(stacked) == 1 or len(judging) < 20:
            return entries, np.tensordot(factors[factors > 0], stacked, 1)
        return entries, cross_predict(without_its_rows, make_folds(judging.labels, 5, seed))

    def _learner(self, member: Member, train: Samples) -> Learner:
        shared = {n: getattr(self.options, n) for n in ("seed", "threads", "label_smoothing")}
        own: dict[str, Any] = {"model": member.kind}
        if member.kind == "network":
            epochs = float(np.clip(round(60_000 / len(train)), 4, 40))
            own = {"model": "mlp", "epochs": epochs, "batch_size": 64 if epochs > 4 else 256}
            own |= {"optimizer": "adamw", "lr": 2e-3, "weight_decay": 0.01}
            own |= {"device": "cpu", "precision": "fp32"}
        return _KINDS[member.kind](LearnerOptions.model_construct(**shared | own))

    def _context(self, member: Member, context: Context, chosen: dict[str, Any]) -> Context:
        return Context(context.progress, f"{context.title}: {member.name}", chosen=chosen)


class LinearBlend(Blend):
    """The linear members alone: a quick model of any learner's inputs."""

    kinds = ("linear",)


def _unjudged(member: Member, count: int) -> dict[str, Any]:
    return {"name": member.name, "weight": 1 / count, "factor": 1 / count, "chosen": {}}


def _overlap(one: Samples, other: Samples) -> bool:
    return one.part is other.part and bool(np.isin(other.rows, one.rows).any())


def _useful_factors(logits: Floats, targets: Targets, scales: Floats) -> Floats:
    """With 0 for the members that add nothing, which are dropped one at a time."""

    def fitted(kept: list[int]) -> tuple[float, list[int], Floats]:
        factors, loss = _fit_factors(logits[kept], targets, scales[kept])
        return loss, kept, factors

    lowest, kept, factors = fitted(list(range(len(logits))))
    while len(kept) > 1:
        trials = (fitted([m for m in kept if m != dropped]) for dropped in kept)
        loss, fewer, theirs = min(trials, key=lambda trial: trial[0])
        if loss > lowest * (1 + _SMALLEST_GAIN):
            break
        lowest, kept, factors = min(loss, lowest), fewer, theirs
    found = np.zeros(len(logits))
    found[kept] = factors
    return found


def _fit_factors(logits: Floats, targets: Targets, scales: Floats) -> tuple[Floats, float]:
    """The positive factors of members × samples × classes with the least loss, and that loss.

    `scales` are the factors that suit each member alone.
    """
    weights = np.ones(len(targets)) if targets.weights is None else targets.weights
    weighted = targets.distributions() * weights[:, None]
    count = max(float(weights.sum()), 1e-12)

    def loss(shares: Floats, pull: float = _PULL_TO_EQUAL) -> tuple[float, Floats]:
        log_probs = log_softmax(np.tensordot(shares * scales, logits, 1), axis=1)
        slopes = np.tensordot(logits, np.exp(log_probs) * weights[:, None] - weighted, 2) * scales
        uneven = shares - shares.mean()
        value = -(weighted * log_probs).sum() + pull / 2 * uneven @ uneven
        return float(value) / count, (slopes + pull * uneven) / count

    start, bounds = np.full(len(scales), 1 / len(scales)), [(1e-3, 30.0)] * len(scales)
    shares = minimize(loss, start, jac=True, bounds=bounds, tol=1e-6).x
    # Where no held-out sample is missed, nothing bounds the confidence, so it is left as it is.
    if (np.tensordot(shares * scales, logits, 1).argmax(axis=1) == targets.labels).all():
        shares = start
    return shares * scales, loss(shares, pull=0)[0]

"""A few learners whose logits are added, weighted by how well they predict held-out samples."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod
from typing import Any, ClassVar, NamedTuple

import numpy as np

from surefoot.arrays import Array, Floats
from surefoot.data.corpus import Corpus
from surefoot.data.encoder import Encoder
from surefoot.data.samples import Samples, Split
from surefoot.features.encoding import Wanted, in_view
from surefoot.labels.targets import Targets
from surefoot.learners.blend_weights import MemberWeights
from surefoot.learners.boosting import Boosting, ExtraTrees
from surefoot.learners.cross_prediction import cross_predict, tuned, tuning_folds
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
_NETWORK = "mlp"
_MOST_CLASSES_FOR_TREES = 30
_MOST_COLUMNS_FOR_TREES = 256
_MOST_WORK_OF_QUICK_TREES = 400
"""In columns times classes, since each round searches the columns once a class."""
_ROWS_FOR_A_NETWORK = range(400, 200_001)
_ROWS_FOR_EXTRA_TREES = range(100_001)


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
    encoder, rows = train.part.encoder, len(train)
    if "terms" in encoder.views:
        return [Member("linear", "terms"), Member("linear", "features")]
    if encoder.are_pieces is not None:
        return [Member("linear", "terms")]
    is_table = "codes" in encoder.views
    is_narrow = prod(train.part.inputs.shape[1:]) <= _MOST_COLUMNS_FOR_TREES
    suits_trees = train.targets.classes <= _MOST_CLASSES_FOR_TREES and (
        is_table or (is_narrow and not encoder.pretrained_part)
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
            about |= {"sample_shape": member.model.sample_shape}
            if member.kind == "network":
                about["model"] = _NETWORK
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


class _Weighing(NamedTuple):
    entries: list[dict[str, Any]]
    """Each member's, in the fit's `chosen`."""
    fits: dict[str, Fit]
    """Of the members that had to be fitted on all samples to be weighed."""
    held_out: list[Floats] | None = None


class Blend(Learner):
    def wanted(self, kind: str) -> Wanted:
        return Wanted(self.options.pretrained, terms=kind == "text", views=True)

    def judge(self, corpus: Corpus) -> Learner:
        return QuickBlend.like(self.options)

    def tune(self, train: Samples, context: Context) -> dict[str, Any]:
        return {"members": self._weigh(self._members(train), train, context).entries}

    def fit(self, train: Samples, context: Context) -> Fit:
        began, members = time.perf_counter(), {m.name: m for m in self._members(train)}
        entries, fits, held_out = self._weigh(list(members.values()), train, context)
        kept = []
        for entry in entries:
            if not (entry["factor"] and (member := members.get(entry["name"]))):
                continue
            if member.name not in fits:
                fits[member.name] = self._fit_member(member, train, context, entry["chosen"])
                entry["chosen"] = fits[member.name].chosen
            kept.append(_weighted(member, fits[member.name].model, entry["factor"], train))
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
            model = _KINDS[member["kind"]].load(Stored(stored.path, arrays, about, Encoder()))
            members.append(
                Weighted(**member | {"model": model, "columns": tuple(member["columns"])})
            )
        return BlendModel(tuple(stored.about["sample_shape"]), members)

    def for_saving(self, encoder: Encoder, model: Model) -> tuple[Encoder, Model]:
        """A text model with one member needs only that member's encoder."""
        assert isinstance(model, BlendModel)
        if "terms" not in encoder.views or len(model.members) > 1:
            return encoder, model
        alone = replace(model.members[0], columns=(None, None))
        own = encoder.view("terms" if alone.takes_terms else "features", np.empty((0, 0)))[0]
        return own, BlendModel(alone.model.sample_shape, [alone])

    def _members(self, train: Samples) -> list[Member]:
        return members_for(train)

    def _weigh(self, members: list[Member], train: Samples, context: Context) -> _Weighing:
        if context.chosen:
            return _Weighing([dict(entry) for entry in context.chosen["members"]], {})
        if context.splits:
            return self._weigh_on_splits(members, train, context, context.splits)
        if len(members) > 1 and context.validation:
            return self._weigh_on_validation(members, train, context, context.validation)
        if len(members) > 1 and (folds := tuning_folds(train, self.options.seed)):
            return self._weigh_on_splits(members, train, context, [*map(train.split, folds)])
        alone = [self._tuned(member, train, context) for member in members]
        share = dict.fromkeys(("weight", "factor"), 1 / len(members))
        pairs = zip(members, alone, strict=True)
        return _Weighing([{"name": m.name, **share, "chosen": own} for m, own in pairs], {})

    def _weigh_on_validation(
        self, members: list[Member], train: Samples, context: Context, validation: Samples
    ) -> _Weighing:
        fits = {m.name: self._fit_member(m, train, context, {}) for m in members}
        logits = [logits_of(fits[m.name].model, in_view(validation, m.view)) for m in members]
        weights = MemberWeights.fit(logits, validation.targets)
        return _Weighing(_entries(weights, members, [fit.chosen for fit in fits.values()]), fits)

    def _weigh_on_splits(
        self, members: list[Member], train: Samples, context: Context, splits: list[Split]
    ) -> _Weighing:
        logits, choices = [], [self._tuned(member, train, context) for member in members]
        for member, chosen in zip(members, choices, strict=True):
            part, own = in_view(train, member.view).part, self._context(member, context, chosen)
            found = cross_predict(self._learner(member, train), [s.on(part) for s in splits], own)
            logits.append(np.concatenate(found))
        weights = MemberWeights.fit(logits, Targets.joined([s.held.targets for s in splits]))
        if not context.splits:
            return _Weighing(_entries(weights, members, choices), {})
        ties, rows = train.part.tied_groups, np.concatenate([split.held.rows for split in splits])
        held_out = weights.cross_fitted(self.options.seed, None if ties is None else ties[rows])
        ends = np.cumsum([len(split.held) for split in splits[:-1]], dtype=int)
        return _Weighing(_entries(weights, members, choices), {}, np.split(held_out, ends))

    def _tuned(self, member: Member, train: Samples, context: Context) -> dict[str, Any]:
        own = self._context(member, context, {})
        return tuned(self._learner(member, train), in_view(train, member.view), own)

    def _fit_member(
        self, member: Member, train: Samples, context: Context, chosen: dict[str, Any]
    ) -> Fit:
        own = self._context(member, context, chosen)
        return self._learner(member, train).fit(in_view(train, member.view), own)

    def _learner(self, member: Member, train: Samples) -> Learner:
        shared = {n: getattr(self.options, n) for n in ("seed", "threads", "label_smoothing")}
        own: dict[str, Any] = {"model": member.kind}
        if member.kind == "network":
            epochs = float(np.clip(round(60_000 / len(train)), 4, 40))
            own = {"model": _NETWORK, "epochs": epochs, "batch_size": 64 if epochs > 4 else 256}
            own |= {"optimizer": "adamw", "lr": 2e-3, "weight_decay": 0.01}
            own |= {"device": "cpu", "precision": "fp32"}
        return _KINDS[member.kind](LearnerOptions.model_construct(**shared | own))

    def _context(self, member: Member, context: Context, chosen: dict[str, Any]) -> Context:
        return context.for_step(f"{context.title}: {member.name}", chosen)


class QuickBlend(Blend):
    """The members that fit fastest: a quick model of any learner's inputs."""

    def _members(self, train: Samples) -> list[Member]:
        def is_quick(member: Member) -> bool:
            if member.kind != "boosting":
                return member.kind == "linear"
            columns = prod(in_view(train, "codes").part.inputs.shape[1:])
            return columns * train.targets.classes <= _MOST_WORK_OF_QUICK_TREES

        return [*filter(is_quick, members_for(train))]

    @classmethod
    def like(cls, options: LearnerOptions) -> "QuickBlend":
        shared = {name: getattr(options, name) for name in ("seed", "threads")}
        return cls(LearnerOptions.model_construct(model="blend", **shared))


def _weighted(member: Member, model: Model, factor: float, train: Samples) -> Weighted:
    columns = train.part.encoder.views.get(member.view or "", slice(None))
    takes_terms = member.view == "terms"
    return Weighted(member.kind, model, (columns.start, columns.stop), takes_terms, factor)


def _entries(
    weights: MemberWeights, members: list[Member], choices: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    return [
        {"name": member.name, **weights.describe(index), "chosen": choices[index]}
        for index, member in enumerate(members)
    ]

"""A few learners whose logits are added, weighted by how well they predict held-out samples."""

import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from surefoot.arrays import Array, Floats
from surefoot.data.corpus import Corpus
from surefoot.data.encoder import Encoder
from surefoot.data.samples import Samples, Split
from surefoot.features.encoding import Wanted, in_view
from surefoot.files.array_cache import gather
from surefoot.labels.targets import Targets
from surefoot.learners.blend_model import FINE_TUNED, BlendModel, Weighted
from surefoot.learners.blend_weights import MemberWeights
from surefoot.learners.boosting import Boosting, ExtraTrees
from surefoot.learners.cascade import Cascade
from surefoot.learners.cross_prediction import cross_predict, tuned, tuning_folds
from surefoot.learners.fine_tuning import FineTuning
from surefoot.learners.learner import Context, Fit, Learner, Model, Stored, logits_of, one_round
from surefoot.learners.linear import Linear, RoughLinear
from surefoot.learners.network.learner import NetworkLearner
from surefoot.learners.options import LearnerOptions

_KINDS: dict[str, type[Learner]] = {
    "boosting": Boosting,
    "extra trees": ExtraTrees,
    "linear": Linear,
    "network": NetworkLearner,
    FINE_TUNED: NetworkLearner,
}
_NETWORK = "mlp"
_MOST_CLASSES_FOR_TREES = 30
_MOST_COLUMNS_FOR_TREES = 256
_MOST_WORK_OF_QUICK_TREES = 400
"""In columns times classes, since each round searches the columns once a class."""
_ROWS_FOR_A_NETWORK = range(400, 200_001)
_FEWEST_FOR_THREADS = 15_000
"""On smaller batches, a second thread only waits."""
_ON_TRIAL, _ROWS_OF_A_TRIAL = ("extra trees", "network"), 900
"""These are slow, and often add nothing. Where one fold can show that, they train on no other."""
_ROWS_FOR_EXTRA_TREES = range(100_001)


@dataclass(frozen=True)
class Member:
    kind: str
    view: str | None = None
    """The part of the inputs that it reads; None for all."""

    @property
    def name(self) -> str:
        on = {"terms": " on terms", "features": " on pretrained features", "tokens": " encoder"}
        return self.kind + on.get(self.view or "", "")


def members_for(train: Samples) -> list[Member]:
    encoder, rows = train.part.encoder, len(train)
    if "terms" in encoder.views:
        tuned = [Member(FINE_TUNED, "tokens")] * ("tokens" in encoder.views)
        return [Member("linear", "terms"), Member("linear", "features"), *tuned]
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
        ("network", "dense", rows in _ROWS_FOR_A_NETWORK),
    ]
    return [Member(kind, view if is_table else None) for kind, view, suits in candidates if suits]


class _Weighing(NamedTuple):
    entries: list[dict[str, Any]]
    """Each member's, in the fit's `chosen`."""
    fits: dict[str, Fit]
    """Of the members that had to be fitted on all samples to be weighed."""
    held_out: list[Floats] | None = None
    cascade: Cascade | None = None
    skipped: list[Array] | None = None


class Blend(Learner):
    _kinds = _KINDS

    def wanted(self, kind: str) -> Wanted:
        pretrained, is_tuned = self.options.pretrained, bool(self.options.finetune_epochs)
        return Wanted(pretrained, terms=kind == "text", views=True, tokens=is_tuned)

    def can_be_cross_fitted(self, corpus: Corpus) -> bool:
        return not self.options.finetune_epochs

    def judge(self, corpus: Corpus) -> Learner:
        return QuickBlend.like(self.options)

    def tune(self, train: Samples, context: Context) -> dict[str, Any]:
        return {"members": self._weigh(self._members(train), train, context).entries}

    def fit(self, train: Samples, context: Context) -> Fit:
        began, members = time.perf_counter(), {m.name: m for m in self._members(train)}
        entries, fits, held_out, cascade, skipped = self._weigh(
            list(members.values()), train, context
        )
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
            BlendModel(train.part.inputs.shape[1:], kept, cascade),
            one_round(train, steps, cost, began),
            chosen={"members": entries} | ({"cascade": asdict(cascade)} if cascade else {}),
            held_out=held_out,
            skipped=skipped,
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
            own = Stored(stored.path, arrays, about, Encoder())
            if member["kind"] == FINE_TUNED:
                tokens = stored.encoder.view("tokens", np.empty((0, 0)))[0]
                own = replace(own, encoder=tokens, device=stored.device)
            model = _KINDS[member["kind"]].load(own)
            members.append(
                Weighted(**member | {"model": model, "columns": tuple(member["columns"])})
            )
        return BlendModel(tuple(stored.about["sample_shape"]), members, _cascade_in(stored.about))

    def for_saving(self, encoder: Encoder, model: Model) -> tuple[Encoder, Model]:
        """A text model with one member needs only that member's encoder."""
        assert isinstance(model, BlendModel)
        if "terms" not in encoder.views or model.members[1:] or model.members[0].kind == FINE_TUNED:
            return encoder, model
        alone = replace(model.members[0], columns=(None, None))
        own = encoder.view("terms" if alone.takes_terms else "features", np.empty((0, 0)))[0]
        return own, BlendModel(alone.model.sample_shape, [alone])

    def _members(self, train: Samples) -> list[Member]:
        return members_for(train)

    def _weigh(self, members: list[Member], train: Samples, context: Context) -> _Weighing:
        if context.chosen:
            entries = [dict(entry) for entry in context.chosen["members"]]
            return _Weighing(entries, {}, cascade=_cascade_in(context.chosen))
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
        entries = _entries(weights, members, [fit.chosen for fit in fits.values()])
        return _Weighing(entries, fits, cascade=self._cascade(weights, validation)[0])

    def _weigh_on_splits(
        self, members: list[Member], train: Samples, context: Context, splits: list[Split]
    ) -> _Weighing:
        choices = {member: self._tuned(member, train, context) for member in members}
        found = dict[Member, list[Floats]]()

        def predicted(member: Member, some: list[Split]) -> list[Floats]:
            part, own = (
                in_view(train, member.view).part,
                self._context(member, context, choices[member]),
            )
            return cross_predict(self._learner(member, train), [s.on(part) for s in some], own)

        first = splits[0].held
        for member in sorted(members, key=lambda own: own.kind in _ON_TRIAL):
            if member.kind in _ON_TRIAL and found and splits[1:] and len(first) >= _ROWS_OF_A_TRIAL:
                so_far = [own[0] for own in (*found.values(), predicted(member, splits[:1]))]
                if not MemberWeights.fit(so_far, first.targets).needs_the_last():
                    continue
            found[member] = predicted(member, splits)
        dropped = [
            {"name": m.name, "weight": 0.0, "factor": 0.0} for m in members if m not in found
        ]
        members = [member for member in members if member in found]
        logits = [np.concatenate(found[member]) for member in members]
        rows = np.concatenate([split.held.rows for split in splits])
        held = Samples(train.part, rows, Targets.joined([split.held.targets for split in splits]))
        weights = MemberWeights.fit(logits, held.targets)
        entries = _entries(weights, members, [choices[member] for member in members]) + dropped
        if not context.splits:
            return _Weighing(entries, {})
        held_out = weights.cross_fitted(self.options.seed, held.groups)
        cascade, is_sure = self._cascade(weights, held)
        held_out[is_sure] = weights.scales[0] * logits[0][is_sure]
        ends = np.cumsum([len(split.held) for split in splits[:-1]], dtype=int)
        return _Weighing(entries, {}, np.split(held_out, ends), cascade, np.split(is_sure, ends))

    def _cascade(self, weights: MemberWeights, held: Samples) -> tuple[Cascade | None, Array]:
        """Also the held-out rows that it would answer by their terms."""
        nowhere, factors = np.zeros(len(held), bool), weights.factors
        if "terms" not in held.part.encoder.views or not (factors[0] and factors[1:].any()):
            return None, nowhere
        part, of_terms = in_view(held, "terms").part, weights.log_probs[0]
        terms, of_all = gather(part.inputs, held.rows), np.tensordot(factors, weights.log_probs, 1)
        scale = float(weights.scales[0])
        cascade = Cascade.fit(terms, part.encoder.spelled_out, of_terms, scale, of_all)
        return cascade, cascade.is_sure(terms, of_terms) if cascade else nowhere

    def _tuned(self, member: Member, train: Samples, context: Context) -> dict[str, Any]:
        own = self._context(member, context, {})
        return tuned(self._learner(member, train), in_view(train, member.view), own)

    def _fit_member(
        self, member: Member, train: Samples, context: Context, chosen: dict[str, Any]
    ) -> Fit:
        own = self._context(member, context, chosen)
        if member.kind == FINE_TUNED:  # the only one that takes long enough
            own = replace(own, checkpoint=context.checkpoint)
        return self._learner(member, train).fit(in_view(train, member.view), own)

    def _learner(self, member: Member, train: Samples) -> Learner:
        shared = {n: getattr(self.options, n) for n in ("seed", "threads", "label_smoothing")}
        own: dict[str, Any] = {"model": member.kind}
        if member.kind == FINE_TUNED:
            return FineTuning(self.options, in_view(train, "features"))
        if member.kind == "network":
            epochs = float(np.clip(round(60_000 / len(train)), 4, 40))
            batch, rate = (128, 4e-3) if epochs > 4 else (256, 2e-3)
            own = {"model": _NETWORK, "epochs": epochs, "batch_size": batch, "lr": rate}
            own |= {"optimizer": "adamw", "weight_decay": 0.01}
            own |= {"device": "cpu", "precision": "fp32"}
            own |= {"threads": 1} if len(train) < _FEWEST_FOR_THREADS else {}
        return self._kinds[member.kind](LearnerOptions.model_construct(**shared | own))

    def _context(self, member: Member, context: Context, chosen: dict[str, Any]) -> Context:
        return context.for_step(f"{context.title}: {member.name}", chosen)


class QuickBlend(Blend):
    """The members that fit fastest: a quick model of any learner's inputs."""

    is_thread_safe = True
    _kinds = _KINDS | {"linear": RoughLinear}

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


def _cascade_in(about: Mapping[str, Any]) -> Cascade | None:
    return Cascade(**about["cascade"]) if about.get("cascade") else None


def _weighted(member: Member, model: Model, factor: float, train: Samples) -> Weighted:
    columns = train.part.encoder.views.get(member.view or "", slice(None))
    takes_terms = member.view in ("terms", "tokens")
    return Weighted(member.kind, model, (columns.start, columns.stop), takes_terms, factor)


def _entries(
    weights: MemberWeights, members: list[Member], choices: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    return [
        {"name": member.name, **weights.describe(index), "chosen": choices[index]}
        for index, member in enumerate(members)
    ]

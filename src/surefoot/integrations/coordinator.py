"""The state that a Sampler shares with the Lightning callback or the Transformers Trainer."""

import copy
import functools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import nn
from torch.utils.data import IterableDataset

from surefoot.arrays import Integers
from surefoot.errors import InputError, check_format_version, listing, warn
from surefoot.extras import install_hint
from surefoot.files.cache import digest
from surefoot.integrations.ranks import Layout, process_group
from surefoot.integrations.settings import OPTIONS, Predict, Settings
from surefoot.integrations.tracker import RoundTracker
from surefoot.options.plugins import Plugin

FORMAT_VERSION = 1


class Coordinator:
    """Owns the `RoundTracker`: advances it, saves it, and rebuilds it once the ranks are known."""

    def __init__(
        self,
        labels: Integers,
        settings: Settings,
        layout: Layout,
        stated_ranks: int | None,
        stated_rank: int | None,
    ) -> None:
        self.settings = settings
        self.stated_length: int | None = None
        """Set by a framework's integration, which then also keeps the position in the round."""
        self._labels, self._layout = labels, layout
        self._stated_ranks, self._stated_rank = stated_ranks, stated_rank
        self._totals_were_read = False
        self._join()
        self.restart()

    def promised_tracker(self) -> RoundTracker:
        """The tracker, for reading the run's totals. After that the number of ranks is fixed."""
        tracker = self.tracker
        self._totals_were_read = True
        return tracker

    @property
    def tracker(self) -> RoundTracker:
        """The current tracker. It is rebuilt if torch.distributed was set up after the Sampler."""
        if not self._has_joined and process_group():
            before, used = self._layout, self._current
            self._join()
            if self._layout.ranks != before.ranks and (self._totals_were_read or used.is_open):
                raise InputError(
                    "The Sampler was used as for one rank, before torch.distributed was set up "
                    f"for {self._layout.ranks}. Read `total_steps` and `total_rounds` later, or "
                    f"give the Sampler `num_replicas={self._layout.ranks}`."
                )
            if self._layout != before:
                self.restart()
                if used.is_open:
                    self._current.load_state_dict(used.state_dict())
        return self._current

    def go_to(
        self, epoch: int, predict: Predict | None = None, embed: Predict | None = None
    ) -> None:
        """Open this round. The functions serve where the user gave none."""
        tracker = self.tracker
        predict, embed = self.settings.predict or predict, self.settings.embed or embed
        if epoch >= len(tracker.rounds):
            raise InputError(
                f"The budget ends after {len(tracker.rounds)} rounds, so there is no round "
                f"{epoch}. Loop over `sampler.rounds()`, or raise the budget."
            )
        if predict is None and tracker.options.refresh == "fresh":
            raise InputError(
                "`refresh=fresh` rescores every sample before a round. Give the Sampler "
                "`predict=`, a function from sample indices to their logits; or "
                "`refresh=stale`, to rank by what you pass to `observe`."
            )
        if embed is None and "embeddings" in tracker.options.policy.needs:
            raise InputError(
                "The policy needs embeddings. Give the Sampler `embed=`, a function from sample "
                "indices to their embeddings."
            )
        if not self._ranks_agree:
            self._agree()
        if epoch != tracker.index:
            tracker.move_to(epoch)
        if not tracker.is_open:
            tracker.open(predict, self.settings.teacher, embed)

    def restart(self) -> None:
        self._current = RoundTracker(self._labels, self.settings, self._layout)
        self._ranks_agree = False

    @property
    def setup(self) -> dict[str, Any]:
        """What decides the pools and batches, in plain values."""
        layout, active = self.tracker.layout, self.settings.options.active
        options = {
            n: v.name if isinstance(v, Plugin) else v for n, v in active.items() if n in OPTIONS
        } | self.settings.options.parameters
        if self.settings.fixed_scores is not None and not self.settings.options.needs_reference:
            options["score"] = "given"
        if self.settings.teacher:
            options |= {"teacher": True}
            del options["refresh"]
        return {
            "samples": len(self._labels),
            "labels": self._labels_digest,
            **options,
            "accumulation": layout.accumulation,
            "drop_last": layout.drop_last,
            "num_replicas": layout.ranks,
        }

    def check_dataset(self, dataset: Any) -> None:
        if isinstance(dataset, Mapping) and isinstance(next(iter(dataset), 0), str):
            raise InputError(
                f"The data set is a dictionary of {listing(dataset)}. Give one that is read by "
                "position, such as the training split."
            )
        if isinstance(dataset, IterableDataset) or not hasattr(dataset, "__len__"):
            raise InputError(
                f"This {type(dataset).__name__} cannot be read by index, so samples cannot be "
                "chosen from it. Give a map-style data set."
            )
        if len(dataset) != len(self._labels):
            raise InputError(
                f"The data set has {len(dataset):,} samples, and the Sampler {len(self._labels):,} "
                "labels. Give it the labels of this data set, in its order."
            )

    def state_dict(self) -> dict[str, Any]:
        tracker = self.tracker
        if tracker.layout.ranks > 1 and not tracker.observations.is_merged:
            warn(
                "This state lacks the scores that the other ranks saw in this round. Within a "
                "round, call `sampler.synchronize()` on every rank first."
            )
        state = {"format_version": FORMAT_VERSION, "setup": self.setup, **tracker.state_dict()}
        return {k: v if isinstance(v, torch.Tensor) else copy.deepcopy(v) for k, v in state.items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if not state.keys() >= {"format_version", "setup"}:
            raise InputError("This is not a Sampler's state. Give what `state_dict()` returned.")
        check_format_version(state["format_version"], FORMAT_VERSION, "The Sampler's state")
        if differences := _differences(state["setup"], self.setup, "in the state", "here"):
            raise InputError(
                f"The state is from another Sampler: {differences}. Make this one the same way."
            )
        self.restart()
        self.tracker.load_state_dict(state)

    def _join(self) -> None:
        group, ranks, rank = process_group(), self._stated_ranks, self._stated_rank
        self._has_joined = group is not None
        own, size = group or (0, 1)
        ranks = ranks or size
        if rank is None:
            if group and ranks not in (1, size):
                raise InputError(
                    f"`num_replicas={ranks}`, and torch.distributed has {size} ranks. Correct it, "
                    "or say which replica this is with `rank`."
                )
            rank = own if ranks > 1 else 0
        if rank >= ranks:
            raise InputError(f"`rank={rank}` is not below `num_replicas={ranks}`. Correct one.")
        self._layout = replace(self._layout, rank=rank, ranks=ranks)

    def _agree(self) -> None:
        """Check that the ranks are set up alike, and give all of them rank 0's fixed scores."""
        tracker = self.tracker
        if tracker.layout.ranks > 1 and process_group():
            scores = tracker.fixed_scores if tracker.layout.rank == 0 else None
            everyone = tracker.layout.gather(({**self.setup, "round": tracker.index}, scores))
            (first, scores), *others = everyone
            for rank, (other, _) in enumerate(others, 1):
                if differences := _differences(first, other, "on rank 0", f"on rank {rank}"):
                    raise InputError(
                        f"The ranks' Samplers differ: {differences}. Make them alike, and load a "
                        "state on every rank."
                    )
            if scores is not None:
                tracker.use_scores(scores)
        self._ranks_agree = True

    @functools.cached_property
    def _labels_digest(self) -> str:
        return digest(self._labels)


def _differences(one: Mapping[str, Any], other: Mapping[str, Any], here: str, there: str) -> str:
    return "; ".join(
        f"`{name}` is {one.get(name, 'not set')} {here} and {other.get(name, 'not set')} {there}"
        for name in {**one, **other}
        if one.get(name) != other.get(name)
    )


def missing_extra(extra: str, error: ModuleNotFoundError) -> ModuleNotFoundError:
    message = f"This integration needs the extra {extra!r}. {install_hint(extra)}"
    return ModuleNotFoundError(message, name=error.name)


def refuse(conflicts: list[str]) -> None:
    if conflicts:
        raise InputError("\n".join(conflicts))


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        yield
    finally:
        for module, mode in modes:
            module.training = mode


def begin_round(
    coordinator: Coordinator, index: int, model: nn.Module, *functions: Predict
) -> None:
    """Choose the pool with the model in evaluation mode; from here the framework keeps count."""
    with evaluating(model):
        coordinator.go_to(index, *functions)
    tracker = coordinator.tracker
    tracker.trained = tracker.first_batch
    coordinator.stated_length = tracker.batches(tracker.round)

"""The selector as a batch sampler for a stock DataLoader."""

import copy
import functools
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch.utils.data
from torch.utils.data import DataLoader, IterableDataset

from surefoot.arrays import as_array
from surefoot.errors import InputError, warn
from surefoot.files.cache import digest
from surefoot.integrations import logbook
from surefoot.integrations.course import Course
from surefoot.integrations.indexed import Indexed, IndexedCollate
from surefoot.integrations.ranks import Layout, process_group
from surefoot.integrations.settings import OPTIONS, Predict, checked_labels, settle, whole_number
from surefoot.recipe.plugins import Plugin

FORMAT_VERSION = 1


class Sampler(torch.utils.data.Sampler[list[int]]):
    """Yields each round's pool in batches, under any recipe. Give it as `batch_sampler`.

    `batch_size` is one forward pass of one rank. An optimizer step takes `accumulation` of them
    on every rank, and `epochs` and `total_steps` count such steps.

    `options` are the budget, `batch_size`, `seed` and those of selection, where `score` may also
    be an array of difficulties. `predict` (for `refresh="fresh"`) and `teacher` are functions
    from a tensor of sample indices to their logits. `num_replicas` and `rank` default to
    torch.distributed's.

    >>> sampler = Sampler([0, 1] * 50, recipe="random-subset", rounds=3, warmup=1, batch_size=10)
    >>> [len(list(sampler)) for _ in sampler.rounds()], sampler.total_steps
    ([10, 3, 3], 16)
    """

    def __init__(
        self,
        labels: Any,
        *,
        recipe: str | Path | None = None,
        predict: Predict | None = None,
        teacher: Predict | None = None,
        accumulation: int = 1,
        drop_last: bool = False,
        num_replicas: int | None = None,
        rank: int | None = None,
        **options: Any,
    ) -> None:
        self._labels = checked_labels(labels)
        self._settings = settle(len(self._labels), recipe, options, predict, teacher)
        self._predict, self._teacher = predict, teacher
        self._stated_ranks = (
            None if num_replicas is None else whole_number("num_replicas", num_replicas, 1)
        )
        self._stated_rank = None if rank is None else whole_number("rank", rank, 0)
        self._layout = Layout(
            self._settings.options.batch_size,
            whole_number("accumulation", accumulation, 1),
            bool(drop_last),
            ranks=self._stated_ranks or 1,
        )
        self._has_joined = False
        self._totals_were_read = False
        self._stated_length: int | None = None
        """Set by a framework's integration, which then also keeps the position in the round."""
        self._join()
        self._restart()

    @property
    def total_rounds(self) -> int:
        course = self._course
        self._totals_were_read = True
        return len(course.rounds)

    @property
    def total_steps(self) -> int:
        """The optimizer steps of the whole run, for a learning-rate schedule."""
        course = self._course
        self._totals_were_read = True
        return sum(map(course.steps, course.rounds))

    @property
    def history(self) -> list[dict[str, Any]]:
        """An entry a round so far, as in a run's history.jsonl."""
        return copy.deepcopy(self._course.history())

    def indexed(self, dataset: Any) -> Indexed:
        """`dataset` with item i as `(i, dataset[i])`, so that a batch is `indices, batch`."""
        dataset = dataset.dataset if isinstance(dataset, Indexed) else dataset
        self._check_dataset(dataset)
        return Indexed(dataset)

    def loader(self, dataset: Any, **settings: Any) -> DataLoader[Any]:
        """A stock DataLoader over `indexed(dataset)`. A `collate_fn` sees no indices."""
        if settings.get("collate_fn"):
            settings["collate_fn"] = IndexedCollate(settings["collate_fn"])
        return DataLoader(self.indexed(dataset), batch_sampler=self, **settings)

    def rounds(self) -> Iterator[int]:
        """The rounds that are left, each after `set_epoch`."""
        for index in range(self._course.next_index, self.total_rounds):
            self.set_epoch(index)
            yield index

    def set_epoch(self, epoch: int) -> None:
        """Choose the pool of this round, counted from 0. Every rank must call it."""
        epoch = whole_number("epoch", epoch, 0)
        # A loader that Accelerate prepared counts its passes from 0, in a resumed run too.
        if not (_called_by_accelerate() and epoch < self._course.index):
            self._go_to(epoch, self._predict)

    def observe(self, indices: Any, logits: Any) -> None:
        """Take a training batch's logits. A recipe that needs none only counts the batch."""
        course = self._course
        wanted = course.selector.wants_training_logits
        if wanted:
            course.observations.add(indices, logits)
        course.observed += len(indices)
        if self._stated_length is None and course.share is not None:
            is_last = course.observed >= len(course.share)
            was_last = course.trained == course.batches(course.round)
            course.trained = course.observed // course.layout.batch_size
            if is_last:
                course.trained = course.batches(course.round)
            # Merging now lets one rank alone save a checkpoint between rounds.
            if is_last and not was_last and process_group():
                self.synchronize()

    def synchronize(self) -> None:
        """Merge the ranks' scores, for a checkpoint within a round. Every rank must call it."""
        course = self._course
        if course.selector.wants_training_logits:
            course.observations.merge(course.layout)

    def record(
        self,
        *,
        validation: Any = None,
        test: Any = None,
        loss: float | None = None,
        lr: float | None = None,
    ) -> None:
        """Add to this round's history. `validation` and `test` are `surefoot.Accumulator`s.

        Those of all ranks are merged, so every rank must call it.
        """
        course = self._course
        for name, own in (("validation", validation), ("test", test)):
            if own is not None:
                logbook.note_audit(course, name, logbook.merged(name, own, course.layout).result())
        numbers = {"loss": loss, "lr": lr}
        course.facts |= {n: float(as_array(v, n)) for n, v in numbers.items() if v is not None}

    def write_report(self, out: str | Path, classes: Sequence[str] | None = None) -> None:
        """Write history.jsonl and report.html into the folder `out`, on rank 0."""
        if self._course.layout.rank == 0:
            logbook.write(Path(out), self._course, self._settings.recipe, self._setup, classes)

    def state_dict(self) -> dict[str, Any]:
        """Tensors and plain values, which `torch.load` reads with `weights_only`."""
        course = self._course
        if course.layout.ranks > 1 and not course.observations.is_merged:
            warn(
                "This state lacks the scores that the other ranks saw in this round. Within a "
                "round, call `sampler.synchronize()` on every rank first."
            )
        state = {"format_version": FORMAT_VERSION, "setup": self._setup, **course.state_dict()}
        return {k: v if isinstance(v, torch.Tensor) else copy.deepcopy(v) for k, v in state.items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        version = state.get("format_version")
        if not isinstance(version, int) or "setup" not in state:
            raise InputError("This is not a Sampler's state. Give what `state_dict()` returned.")
        if version > FORMAT_VERSION:
            raise InputError(
                f"The Sampler's state has format version {version}, and this Surefoot reads up to "
                f"{FORMAT_VERSION}. Upgrade Surefoot."
            )
        if differences := _differences(state["setup"], self._setup, "in the state", "here"):
            raise InputError(
                f"The state is from another Sampler: {differences}. Make this one the same way."
            )
        self._restart()
        self._course.load_state_dict(state)

    def __len__(self) -> int:
        course = self._course
        return self._stated_length or course.batches(course.round) - course.first_batch

    def __iter__(self) -> Iterator[list[int]]:
        course = self._course
        if course.layout.ranks > 1 and _called_by_accelerate():
            raise InputError(
                "The Sampler gives each rank its share already, and Accelerate would split that "
                "again. Leave this DataLoader out of `accelerator.prepare`."
            )
        if not course.is_open:
            if self._stated_length is not None:
                return  # The framework is only looking, and will ask again.
            self.set_epoch(course.index)
        share, size, batches = course.share, course.layout.batch_size, course.batches(course.round)
        assert share is not None
        if course.drawn == batches and self._stated_length is None:
            warn(
                f"Round {course.index} is being drawn again, with the same pool in the same order. "
                "Loop over `sampler.rounds()`, or call `sampler.set_epoch(epoch)` before each "
                "pass. Under Lightning, add the callback surefoot.integrations.lightning.Selection."
            )
        for batch in range(course.first_batch, batches):
            course.drawn = max(course.drawn, batch + 1)
            yield share[batch * size : (batch + 1) * size].tolist()

    @property
    def _course(self) -> Course:
        """Frameworks set up torch.distributed after the user's script has made the sampler."""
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
                self._restart()
                if used.is_open:
                    self._current.load_state_dict(used.state_dict())
        return self._current

    def _go_to(self, epoch: int, predict: Predict | None) -> None:
        course = self._course
        if epoch >= len(course.rounds):
            raise InputError(
                f"The budget ends after {len(course.rounds)} rounds, so there is no round {epoch}. "
                "Loop over `sampler.rounds()`, or raise the budget."
            )
        if predict is None and course.options.refresh == "fresh":
            raise InputError(
                "`refresh=fresh` rescores every sample before a round. Give the Sampler "
                "`predict=`, a function from sample indices to their logits."
            )
        if not self._ranks_agree:
            self._agree()
        if epoch != course.index:
            course.move_to(epoch)
        if not course.is_open:
            course.open(predict, self._teacher)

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

    def _restart(self) -> None:
        self._current = Course(self._labels, self._settings, self._layout)
        self._ranks_agree = False

    def _agree(self) -> None:
        """The ranks must be set up alike. Scores that each computed for itself may differ a bit."""
        course = self._course
        if course.layout.ranks > 1 and process_group():
            scores = course.fixed_scores if course.layout.rank == 0 else None
            everyone = course.layout.gather(({**self._setup, "round": course.index}, scores))
            (first, scores), *others = everyone
            for rank, (other, _) in enumerate(others, 1):
                if differences := _differences(first, other, "on rank 0", f"on rank {rank}"):
                    raise InputError(
                        f"The ranks' Samplers differ: {differences}. Make them alike, and load a "
                        "state on every rank."
                    )
            if scores is not None:
                course.use_scores(scores)
        self._ranks_agree = True

    @functools.cached_property
    def _labels_digest(self) -> str:
        return digest(self._labels)

    @property
    def _setup(self) -> dict[str, Any]:
        """What decides the pools and batches, in plain values."""
        layout, active = self._course.layout, self._settings.options.active
        options = {
            n: v.name if isinstance(v, Plugin) else v for n, v in active.items() if n in OPTIONS
        }
        if self._settings.fixed_scores is not None:
            options["score"] = "given"
        if self._teacher:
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

    def _check_dataset(self, dataset: Any) -> None:
        if isinstance(dataset, IterableDataset) or not hasattr(dataset, "__len__"):
            raise InputError(
                f"A {type(dataset).__name__} cannot be read by index, so samples cannot be chosen "
                "from it. Give a map-style data set."
            )
        if len(dataset) != len(self._labels):
            raise InputError(
                f"The data set has {len(dataset):,} samples, and the Sampler {len(self._labels):,} "
                "labels. Give it the labels of this data set, in its order."
            )


def _called_by_accelerate() -> bool:
    """Whether the caller's caller is one of its wrappers, which leave no other trace."""
    return bool(sys._getframe(2).f_globals.get("__name__") == "accelerate.data_loader")


def _differences(one: Mapping[str, Any], other: Mapping[str, Any], here: str, there: str) -> str:
    return "; ".join(
        f"`{name}` is {one.get(name, 'not set')} {here} and {other.get(name, 'not set')} {there}"
        for name in {**one, **other}
        if one.get(name) != other.get(name)
    )

"""The selector as a batch sampler for a stock DataLoader."""

import copy
import itertools
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torch.utils.data
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from surefoot.arrays import as_array
from surefoot.calibration.noise import quietly_fitted
from surefoot.calibration.predictions import predictions
from surefoot.errors import InputError, warn
from surefoot.integrations import history
from surefoot.integrations.coordinator import Coordinator
from surefoot.integrations.ranks import Layout, process_group
from surefoot.integrations.settings import Predict, checked_labels, settle, whole_number
from surefoot.labels.noise import Noise


class Indexed(Dataset[tuple[int, Any]]):
    """Item i is `(i, dataset[i])`."""

    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> tuple[int, Any]:
        if isinstance(index, list):
            raise InputError(
                "The Sampler yields whole batches. Give it to the DataLoader as "
                "`batch_sampler=sampler`, in place of `sampler` and `batch_size`."
            )
        return index, self.dataset[index]

    def __getitems__(self, indices: list[int]) -> list[tuple[int, Any]]:
        at_once = getattr(self.dataset, "__getitems__", None)
        if at_once and not isinstance(indices[0], list):
            return list(zip(indices, at_once(indices), strict=True))
        return [self[index] for index in indices]


@dataclass(frozen=True)
class IndexedCollate:
    """Lets a collate function that knows nothing of indices serve an `Indexed` data set."""

    collate: Callable[[list[Any]], Any]

    def __call__(self, items: Sequence[tuple[int, Any]]) -> list[Tensor | Any]:
        indices, samples = zip(*items, strict=True)
        return [torch.tensor(indices), self.collate(list(samples))]


class Sampler(torch.utils.data.Sampler[list[int]]):
    """Yields each round's pool in batches, under any recipe. Give it as `batch_sampler`.

    `batch_size` is one forward pass of one rank. An optimizer step takes `accumulation` of them
    on every rank, and `epochs` and `total_steps` count such steps.

    `options` are the budget, `batch_size`, `seed`, `denoise` and those of selection; `score` may
    also be an array of difficulties. `predict` (for `refresh="fresh"`) and `teacher` are
    functions from a tensor of sample indices to their logits. `num_replicas` and `rank` default
    to torch.distributed's.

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
        labels = checked_labels(labels)
        settings = settle(len(labels), recipe, options, predict, teacher)
        accumulation = whole_number("accumulation", accumulation, 1)
        self._coordinator = Coordinator(
            labels,
            settings,
            Layout(settings.options.batch_size, accumulation, bool(drop_last)),
            None if num_replicas is None else whole_number("num_replicas", num_replicas, 1),
            None if rank is None else whole_number("rank", rank, 0),
        )

    @property
    def total_rounds(self) -> int:
        """Under `pacing=trusted` it grows as noise is found, and a budget in steps stays."""
        return len(self._coordinator.promised_tracker().rounds)

    @property
    def total_steps(self) -> int:
        """The optimizer steps of the whole run, for a learning-rate schedule."""
        tracker = self._coordinator.promised_tracker()
        return sum(map(tracker.steps, tracker.rounds))

    @property
    def history(self) -> list[dict[str, Any]]:
        """An entry a round so far, as in a run's history.jsonl."""
        return copy.deepcopy(self._coordinator.tracker.history())

    def indexed(self, dataset: Any) -> Indexed:
        """`dataset` with item i as `(i, dataset[i])`, so that a batch is `indices, batch`."""
        dataset = dataset.dataset if isinstance(dataset, Indexed) else dataset
        self._coordinator.check_dataset(dataset)
        return Indexed(dataset)

    def loader(self, dataset: Any, **settings: Any) -> DataLoader[Any]:
        """A stock DataLoader over `indexed(dataset)`. A `collate_fn` sees no indices."""
        if settings.get("collate_fn"):
            settings["collate_fn"] = IndexedCollate(settings["collate_fn"])
        return DataLoader(self.indexed(dataset), batch_sampler=self, **settings)

    def rounds(self) -> Iterator[int]:
        """The rounds that are left, each after `set_epoch`."""
        if self._coordinator.tracker.has_run_out:
            warn("The Sampler's budget is spent. To train again, make a new Sampler.")
        for index in itertools.count(self._coordinator.tracker.next_index):
            if index >= self.total_rounds:
                break
            self.set_epoch(index)
            yield index
            if not self._coordinator.tracker.drawn:
                warn(
                    "A round passed without a batch from the Sampler, so nothing was selected. "
                    "Make the DataLoader with `batch_sampler=sampler`."
                )
        self._coordinator.tracker.has_run_out = True

    def set_epoch(self, epoch: int) -> None:
        """Choose the pool of this round, counted from 0. Every rank must call it."""
        epoch = whole_number("epoch", epoch, 0)
        # A loader that Accelerate prepared counts its passes from 0, in a resumed run too.
        if not (_called_by_accelerate() and epoch < self._coordinator.tracker.index):
            self._coordinator.go_to(epoch)

    def observe(self, indices: Any, logits: Any) -> None:
        """Take a training batch's logits. A recipe that needs none only counts the batch."""
        tracker = self._coordinator.tracker
        tracker.observe(indices, logits)
        if self._coordinator.stated_length is None and tracker.share is not None:
            is_last = tracker.observed >= len(tracker.share)
            was_last = tracker.trained == tracker.batches(tracker.round)
            tracker.trained = tracker.observed // tracker.layout.batch_size
            if is_last:
                tracker.trained = tracker.batches(tracker.round)
            # Merging now lets one rank alone save a checkpoint between rounds.
            if is_last and not was_last and process_group():
                self.synchronize()

    def weights(self, indices: Any) -> torch.Tensor:
        """The factor for each of these samples' losses: 1, unless `order=weighted`."""
        tracker, rows = self._coordinator.tracker, as_array(indices, "indices")
        if rows.dtype.kind not in "iu" or ((rows < 0) | (rows >= len(tracker.labels))).any():
            raise InputError("Give the batch's indices, as `sampler.indexed(dataset)` yields them.")
        tracker.was_weighed = True
        if tracker.weights is None:
            return torch.ones(rows.shape)
        return torch.tensor(tracker.weights[rows], dtype=torch.float32)

    @property
    def noise(self) -> Noise | None:
        """What `Loss` is to correct for in this round; None without `denoise`."""
        tracker = self._coordinator.tracker
        tracker.was_denoised = True
        return tracker.noise if tracker.options.denoise else None

    def estimate_noise(self, labels: Any, logits: Any) -> Noise:
        """Fit the label noise on validation predictions, for the rounds after this one.

        Every rank must call it, and all take rank 0's estimate.
        """
        tracker = self._coordinator.tracker
        if not tracker.options.fits_noise:
            raise InputError(
                "This Sampler has no use for an estimate of the noise. Give it `denoise=True` or "
                "`pacing=trusted`, or call `surefoot.fit_noise`."
            )
        own = quietly_fitted(predictions(labels, logits=logits), uniform=True)
        noise: Noise = tracker.layout.gather(own)[0]
        tracker.selector.expect(noise)
        tracker.was_estimated = True
        if tracker.is_open:
            tracker.facts["scored"] += len(labels)
        return noise

    def synchronize(self) -> None:
        """Merge the ranks' scores, for a checkpoint within a round. Every rank must call it."""
        tracker = self._coordinator.tracker
        if tracker.selector.wants_training_logits:
            tracker.observations.merge(tracker.layout)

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
        tracker = self._coordinator.tracker
        for name, own in (("validation", validation), ("test", test)):
            if own is not None:
                history.note_audit(
                    tracker, name, history.merged(name, own, tracker.layout).result()
                )
        numbers = {"loss": loss, "lr": lr}
        tracker.facts |= {n: _one_number(n, v) for n, v in numbers.items() if v is not None}

    def write_report(self, out: str | Path, classes: Sequence[str] | None = None) -> None:
        """Write history.jsonl and report.html into the folder `out`, on rank 0."""
        coordinator = self._coordinator
        if coordinator.tracker.layout.rank == 0:
            history.write(
                Path(out),
                coordinator.tracker,
                coordinator.settings.recipe,
                coordinator.setup,
                classes,
            )

    def state_dict(self) -> dict[str, Any]:
        """Tensors and plain values, which `torch.load` reads with `weights_only`."""
        return self._coordinator.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._coordinator.load_state_dict(state)

    def __len__(self) -> int:
        tracker = self._coordinator.tracker
        return (
            self._coordinator.stated_length or tracker.batches(tracker.round) - tracker.first_batch
        )

    def __iter__(self) -> Iterator[list[int]]:
        tracker = self._coordinator.tracker
        if tracker.layout.ranks > 1 and _called_by_accelerate():
            raise InputError(
                "The Sampler gives each rank its share already, and Accelerate would split that "
                "again. Leave this DataLoader out of `accelerator.prepare`."
            )
        if not tracker.is_open:
            if self._coordinator.stated_length is not None:
                return  # The framework is only looking, and will ask again.
            self.set_epoch(tracker.index)
        share, size, batches = (
            tracker.share,
            tracker.layout.batch_size,
            tracker.batches(tracker.round),
        )
        assert share is not None
        if tracker.drawn == batches and self._coordinator.stated_length is None:
            warn(
                f"Round {tracker.index} is being drawn again, with the same pool in the same "
                "order. Loop over `sampler.rounds()`, or call `sampler.set_epoch(epoch)` before "
                "each pass. Under Lightning, add the callback "
                "surefoot.integrations.lightning.Selection."
            )
        for batch in range(tracker.first_batch, batches):
            tracker.drawn = max(tracker.drawn, batch + 1)
            yield share[batch * size : (batch + 1) * size].tolist()


def coordinator_of(sampler: Sampler) -> Coordinator:
    """For the integrations with frameworks, which steer the sampler in the loop's place."""
    return sampler._coordinator


def _one_number(name: str, value: Any) -> float:
    array = as_array(value, name)
    if array.size != 1 or array.dtype.kind not in "iuf":
        raise InputError(f"`{name}` takes one number, not {array.dtype} of shape {array.shape}.")
    return float(array.item())


def _called_by_accelerate() -> bool:
    """Whether the caller's caller is one of its wrappers, which leave no other trace."""
    return bool(sys._getframe(2).f_globals.get("__name__") == "accelerate.data_loader")

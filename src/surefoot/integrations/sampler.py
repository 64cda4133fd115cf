"""The selector as a batch sampler for a stock DataLoader."""

import copy
import itertools
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch.utils.data
from torch.utils.data import DataLoader

from surefoot.arrays import as_array
from surefoot.calibration.noise import quietly_fitted
from surefoot.calibration.predictions import predictions
from surefoot.errors import InputError, warn
from surefoot.integrations import logbook
from surefoot.integrations.driver import Driver
from surefoot.integrations.indexed import Indexed, IndexedCollate
from surefoot.integrations.ranks import Layout, process_group
from surefoot.integrations.settings import Predict, checked_labels, settle, whole_number
from surefoot.labels.noise import Noise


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
        self._driver = Driver(
            labels,
            settings,
            Layout(settings.options.batch_size, accumulation, bool(drop_last)),
            None if num_replicas is None else whole_number("num_replicas", num_replicas, 1),
            None if rank is None else whole_number("rank", rank, 0),
        )

    @property
    def total_rounds(self) -> int:
        """Under `pacing=trusted` it grows as noise is found, and a budget in steps stays."""
        return len(self._driver.promised_course().rounds)

    @property
    def total_steps(self) -> int:
        """The optimizer steps of the whole run, for a learning-rate schedule."""
        course = self._driver.promised_course()
        return sum(map(course.steps, course.rounds))

    @property
    def history(self) -> list[dict[str, Any]]:
        """An entry a round so far, as in a run's history.jsonl."""
        return copy.deepcopy(self._driver.course.history())

    def indexed(self, dataset: Any) -> Indexed:
        """`dataset` with item i as `(i, dataset[i])`, so that a batch is `indices, batch`."""
        dataset = dataset.dataset if isinstance(dataset, Indexed) else dataset
        self._driver.check_dataset(dataset)
        return Indexed(dataset)

    def loader(self, dataset: Any, **settings: Any) -> DataLoader[Any]:
        """A stock DataLoader over `indexed(dataset)`. A `collate_fn` sees no indices."""
        if settings.get("collate_fn"):
            settings["collate_fn"] = IndexedCollate(settings["collate_fn"])
        return DataLoader(self.indexed(dataset), batch_sampler=self, **settings)

    def rounds(self) -> Iterator[int]:
        """The rounds that are left, each after `set_epoch`."""
        if self._driver.course.has_run_out:
            warn("The Sampler's budget is spent. To train again, make a new Sampler.")
        for index in itertools.count(self._driver.course.next_index):
            if index >= self.total_rounds:
                break
            self.set_epoch(index)
            yield index
            if not self._driver.course.drawn:
                warn(
                    "A round passed without a batch from the Sampler, so nothing was selected. "
                    "Make the DataLoader with `batch_sampler=sampler`."
                )
        self._driver.course.has_run_out = True

    def set_epoch(self, epoch: int) -> None:
        """Choose the pool of this round, counted from 0. Every rank must call it."""
        epoch = whole_number("epoch", epoch, 0)
        # A loader that Accelerate prepared counts its passes from 0, in a resumed run too.
        if not (_called_by_accelerate() and epoch < self._driver.course.index):
            self._driver.go_to(epoch)

    def observe(self, indices: Any, logits: Any) -> None:
        """Take a training batch's logits. A recipe that needs none only counts the batch."""
        course = self._driver.course
        course.observe(indices, logits)
        if self._driver.stated_length is None and course.share is not None:
            is_last = course.observed >= len(course.share)
            was_last = course.trained == course.batches(course.round)
            course.trained = course.observed // course.layout.batch_size
            if is_last:
                course.trained = course.batches(course.round)
            # Merging now lets one rank alone save a checkpoint between rounds.
            if is_last and not was_last and process_group():
                self.synchronize()

    def weights(self, indices: Any) -> torch.Tensor:
        """The factor for each of these samples' losses: 1, unless `order=weighted`."""
        course, rows = self._driver.course, as_array(indices, "indices")
        if rows.dtype.kind not in "iu" or ((rows < 0) | (rows >= len(course.labels))).any():
            raise InputError("Give the batch's indices, as `sampler.indexed(dataset)` yields them.")
        course.was_weighed = True
        if course.weights is None:
            return torch.ones(rows.shape)
        return torch.tensor(course.weights[rows], dtype=torch.float32)

    @property
    def noise(self) -> Noise | None:
        """What `Loss` is to correct for in this round; None without `denoise`."""
        course = self._driver.course
        course.was_denoised = True
        return course.noise if course.options.denoise else None

    def estimate_noise(self, labels: Any, logits: Any) -> Noise:
        """Fit the label noise on validation predictions, for the rounds after this one.

        Every rank must call it, and all take rank 0's estimate.
        """
        course = self._driver.course
        if not course.options.fits_noise:
            raise InputError(
                "This Sampler has no use for an estimate of the noise. Give it `denoise=True` or "
                "`pacing=trusted`, or call `surefoot.fit_noise`."
            )
        own = quietly_fitted(predictions(labels, logits=logits), uniform=True)
        noise: Noise = course.layout.gather(own)[0]
        course.expect(noise)
        if course.is_open:
            course.facts["scored"] += len(labels)
        return noise

    def synchronize(self) -> None:
        """Merge the ranks' scores, for a checkpoint within a round. Every rank must call it."""
        course = self._driver.course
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
        course = self._driver.course
        for name, own in (("validation", validation), ("test", test)):
            if own is not None:
                logbook.note_audit(course, name, logbook.merged(name, own, course.layout).result())
        numbers = {"loss": loss, "lr": lr}
        course.facts |= {n: _one_number(n, v) for n, v in numbers.items() if v is not None}

    def write_report(self, out: str | Path, classes: Sequence[str] | None = None) -> None:
        """Write history.jsonl and report.html into the folder `out`, on rank 0."""
        driver = self._driver
        if driver.course.layout.rank == 0:
            logbook.write(Path(out), driver.course, driver.settings.recipe, driver.setup, classes)

    def state_dict(self) -> dict[str, Any]:
        """Tensors and plain values, which `torch.load` reads with `weights_only`."""
        return self._driver.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._driver.load_state_dict(state)

    def __len__(self) -> int:
        course = self._driver.course
        return self._driver.stated_length or course.batches(course.round) - course.first_batch

    def __iter__(self) -> Iterator[list[int]]:
        course = self._driver.course
        if course.layout.ranks > 1 and _called_by_accelerate():
            raise InputError(
                "The Sampler gives each rank its share already, and Accelerate would split that "
                "again. Leave this DataLoader out of `accelerator.prepare`."
            )
        if not course.is_open:
            if self._driver.stated_length is not None:
                return  # The framework is only looking, and will ask again.
            self.set_epoch(course.index)
        share, size, batches = course.share, course.layout.batch_size, course.batches(course.round)
        assert share is not None
        if course.drawn == batches and self._driver.stated_length is None:
            warn(
                f"Round {course.index} is being drawn again, with the same pool in the same order. "
                "Loop over `sampler.rounds()`, or call `sampler.set_epoch(epoch)` before each "
                "pass. Under Lightning, add the callback surefoot.integrations.lightning.Selection."
            )
        for batch in range(course.first_batch, batches):
            course.drawn = max(course.drawn, batch + 1)
            yield share[batch * size : (batch + 1) * size].tolist()


def driver_of(sampler: Sampler) -> Driver:
    """For the integrations with frameworks, which steer the sampler in the loop's place."""
    return sampler._driver


def _one_number(name: str, value: Any) -> float:
    array = as_array(value, name)
    if array.size != 1 or array.dtype.kind not in "iuf":
        raise InputError(f"`{name}` takes one number, not {array.dtype} of shape {array.shape}.")
    return float(array.item())


def _called_by_accelerate() -> bool:
    """Whether the caller's caller is one of its wrappers, which leave no other trace."""
    return bool(sys._getframe(2).f_globals.get("__name__") == "accelerate.data_loader")

"""`surefoot.Sampler`: a recipe's selection, as a batch sampler for a stock DataLoader."""

import copy
import itertools
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.utils.data
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from surefoot.arrays import Integers, as_array
from surefoot.calibration.noise import NoiseAware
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
    """Chooses each round's pool by a recipe, and yields it in batches. Give it as `batch_sampler`.

    An optimizer step takes `accumulation` batches on every rank, and `epochs` and `total_steps`
    count such steps. docs/own-loop.md shows it in a loop.

    Parameters
    ----------
    labels : array-like
        Each sample's class as a number from 0, in the data set's order.
    recipe : str or Path, optional
        A built-in recipe or a TOML file. Default: "standard".
    predict : callable, optional
        For `refresh="fresh"`: a function from a tensor of sample indices to their logits. It runs
        without gradients; put the model in evaluation mode yourself.
    teacher : callable, optional
        A function like `predict`. It scores every sample once, in place of the model in training.
    embed : callable, optional
        For a policy that needs embeddings: a function like `predict` that returns them.
    reference_loss : array-like, optional
        For a policy that needs it: each sample's loss under a model that did not train on it.
    accumulation : int
        How many batches make one optimizer step.
    drop_last : bool
        Whether to drop a round's last, short batch, unless it is the only one.
    num_replicas, rank : int, optional
        The number of ranks, and this one. By default those of `torch.distributed`.
    **options
        The budget, `epochs` or `rounds`, which is required; `batch_size`, the samples in one
        forward pass of one rank (128 by default); `seed`; `denoise`; and the options of selection.
        `score` may also be an array with each sample's difficulty, or a table of `id,difficulty`
        whose ids are positions in the data set.

    Examples
    --------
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
        embed: Predict | None = None,
        reference_loss: Any = None,
        accumulation: int = 1,
        drop_last: bool = False,
        num_replicas: int | None = None,
        rank: int | None = None,
        **options: Any,
    ) -> None:
        labels = checked_labels(labels)
        settings = settle(len(labels), recipe, options, predict, teacher, embed, reference_loss)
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
        """The rounds of the whole run.

        Under `pacing=trusted` or a policy that sizes its own pools, a budget in `epochs` takes more
        rounds as pools turn out smaller.
        """
        return len(self._coordinator.promised_tracker().rounds)

    @property
    def total_steps(self) -> int:
        """The optimizer steps of the whole run, for a learning-rate schedule."""
        tracker = self._coordinator.promised_tracker()
        return sum(map(tracker.steps, tracker.rounds))

    @property
    def history(self) -> list[dict[str, Any]]:
        """A dict for each round so far, as in a run's history.jsonl."""
        return copy.deepcopy(self._coordinator.tracker.history())

    def indexed(self, dataset: Any) -> Indexed:
        """Wrap a data set, so that a DataLoader's batch is `indices, batch`.

        Parameters
        ----------
        dataset : map-style data set
            In the order of the labels.

        Returns
        -------
        Dataset
            Its item i is `(i, dataset[i])`.

        Examples
        --------
        >>> Sampler([0, 1], rounds=1).indexed(["cat", "dog"])[1]
        (1, 'dog')
        """
        dataset = dataset.dataset if isinstance(dataset, Indexed) else dataset
        self._coordinator.check_dataset(dataset)
        return Indexed(dataset)

    def loader(self, dataset: Any, **settings: Any) -> DataLoader[Any]:
        """Make a stock DataLoader over `indexed(dataset)`, with this as its batch sampler.

        Parameters
        ----------
        dataset : map-style data set
            In the order of the labels.
        **settings
            For the DataLoader. A `collate_fn` gets the samples without their indices.

        Returns
        -------
        DataLoader

        Examples
        --------
        >>> x, y, model = torch.randn(100, 4), torch.arange(100) % 2, torch.nn.Linear(4, 2)
        >>> sampler = Sampler(y, recipe="max-entropy", rounds=3, batch_size=10)
        >>> loader = sampler.loader(torch.utils.data.TensorDataset(x, y))
        >>> for _ in sampler.rounds():
        ...     for indices, (inputs, labels) in loader:
        ...         sampler.observe(indices, model(inputs))
        >>> [entry["pool"]["size"] for entry in sampler.history]
        [100, 100, 30]
        """
        if settings.get("collate_fn"):
            settings["collate_fn"] = IndexedCollate(settings["collate_fn"])
        return DataLoader(self.indexed(dataset), batch_sampler=self, **settings)

    def rounds(self) -> Iterator[int]:
        """Yield the number of each round that is left, after calling `set_epoch` for it."""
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
        """Choose a round's pool. Every rank must call it.

        Parameters
        ----------
        epoch : int
            The round, counted from 0.
        """
        epoch = whole_number("epoch", epoch, 0)
        # A loader that Accelerate prepared counts its passes from 0, in a resumed run too.
        if not (_called_by_accelerate() and epoch < self._coordinator.tracker.index):
            self._coordinator.go_to(epoch)

    def observe(self, indices: Any, logits: Any = None, *, scores: Any = None) -> None:
        """Report a training batch. The recipe scores samples by these logits, if it needs them.

        Parameters
        ----------
        indices : Tensor
            The batch's indices, as the loader gave them.
        logits : Tensor
            Samples × classes, or one column for a binary model. They stay on their device, and are
            scored in bulk.
        scores : Tensor, optional
            Each sample's difficulty as you computed it, in place of the recipe's `score`. The
            logits may then be left out, unless the policy needs the history.
        """
        tracker = self._coordinator.tracker
        tracker.observe(indices, logits, scores)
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
        """The factor for each sample's loss, to give to `Loss`.

        Parameters
        ----------
        indices : Tensor
            The batch's indices.

        Returns
        -------
        Tensor
            All 1, unless the policy gives weights.
        """
        tracker, rows = self._coordinator.tracker, self._rows(indices)
        tracker.was_weighed = True
        if tracker.choice.weights is None:
            return torch.ones(rows.shape)
        return torch.tensor(tracker.choice.weights[rows], dtype=torch.float32)

    def targets(self, indices: Any) -> torch.Tensor:
        """What to train each sample on, to give to `Loss` or to `cross_entropy`.

        Parameters
        ----------
        indices : Tensor
            The batch's indices.

        Returns
        -------
        Tensor
            The samples' labels; or samples × classes, in a round whose policy sets targets. It is
            on the device of `indices`.
        """
        tracker, rows = self._coordinator.tracker, self._rows(indices)
        tracker.was_targeted, device = True, getattr(indices, "device", None)
        if tracker.choice.targets is None:
            return torch.tensor(tracker.labels[rows], device=device)
        return torch.tensor(tracker.choice.targets[rows], dtype=torch.float32, device=device)

    def _rows(self, indices: Any) -> Integers:
        rows, samples = as_array(indices, "indices"), len(self._coordinator.tracker.labels)
        if rows.dtype.kind not in "iu" or ((rows < 0) | (rows >= samples)).any():
            raise InputError("Give the batch's indices, as `sampler.indexed(dataset)` yields them.")
        return rows

    @property
    def noise(self) -> Noise | None:
        """The label noise that `Loss` should correct for in this round; None without `denoise`."""
        tracker = self._coordinator.tracker
        tracker.was_denoised = True
        return tracker.noise if tracker.options.denoise else None

    def estimate_noise(self, labels: Any, logits: Any) -> Noise:
        """Fit the label noise on validation predictions, for the rounds after this one.

        Every rank must call it, with all validation samples or with its own share of them.

        Parameters
        ----------
        labels : array-like
            The validation samples' labels, as given.
        logits : array-like
            The model's logits for them, samples × classes.

        Returns
        -------
        Noise
            Its `wrong` is the estimated share of wrong labels.
        """
        tracker = self._coordinator.tracker
        if not tracker.options.fits_noise:
            raise InputError(
                "This Sampler has no use for an estimate of the noise. Give it `denoise=True` or "
                "`pacing=trusted`, or call `surefoot.fit_noise`."
            )
        parts = tracker.layout.gather((as_array(labels, "labels"), as_array(logits, "logits")))
        if all(np.array_equal(theirs, parts[0][0]) for theirs, _ in parts):  # no shares, then
            parts = parts[:1]
        labels, logits = map(np.concatenate, zip(*parts, strict=True))
        own = NoiseAware.fit(predictions(labels, logits=logits), uniform=True)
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
        """Add figures to this round's history.

        Parameters
        ----------
        validation, test : Accumulator, optional
            This round's predictions. Those of all ranks are merged, so every rank must give them.
        loss, lr : float, optional
            The round's mean loss, and its learning rate.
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
        """Write history.jsonl and report.html. Only rank 0 writes.

        Parameters
        ----------
        out : str or Path
            The folder.
        classes : list of str, optional
            The classes' names, for the report.
        """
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
        """Its state for a checkpoint: tensors and plain values, which `weights_only` can load."""
        return self._coordinator.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Resume from a checkpoint. Every rank must call it.

        Parameters
        ----------
        state : dict
            From `state_dict`. The state of a Sampler with other labels or options is refused.
        """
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
    """For the Lightning and Transformers integrations, which move the sampler on themselves."""
    return sampler._coordinator


def _one_number(name: str, value: Any) -> float:
    array = as_array(value, name)
    if array.size != 1 or array.dtype.kind not in "iuf":
        raise InputError(f"`{name}` takes one number, not {array.dtype} of shape {array.shape}.")
    return float(array.item())


def _called_by_accelerate() -> bool:
    """Whether Accelerate's loader called the Sampler. Only the call stack shows that."""
    return bool(sys._getframe(2).f_globals.get("__name__") == "accelerate.data_loader")

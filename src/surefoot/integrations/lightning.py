"""Runs a Sampler under Lightning, whose Trainer assumes that all epochs are equally long."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn
from torch.utils.data import DistributedSampler

from surefoot.calibration.accumulator import Accumulator
from surefoot.errors import InputError
from surefoot.integrations import history
from surefoot.integrations.coordinator import begin_round, missing_extra, refuse
from surefoot.integrations.sampler import Indexed, Sampler, coordinator_of

try:
    from lightning.pytorch import Callback, LightningModule

    from surefoot.integrations.metric import CalibrationMetric
except ModuleNotFoundError as error:
    raise missing_extra("lightning", error) from error

__all__ = ["CalibrationMetric", "Selection"]

# Lightning sets most of a Trainer's attributes from outside its class, where no checker sees them.
_Trainer: TypeAlias = Any


class Selection(Callback):
    """A Lightning callback that makes each epoch one of the sampler's rounds.

    Training ends when the sampler's budget is spent. The callback logs `pool_size` and
    `pool_overlap`, and scores samples if `training_step` returns {"loss", "logits"}. If
    `validation_step` returns {"logits", "labels"}, it logs `val_ece`, and estimates the label noise
    where the recipe needs that.

    Parameters
    ----------
    sampler : Sampler
        The `batch_sampler` of the training loader.

    Examples
    --------
    >>> import lightning
    >>> sampler = surefoot.Sampler([0, 1] * 50, recipe="max-entropy", rounds=10)
    >>> trainer = lightning.Trainer(max_epochs=-1, callbacks=[Selection(sampler)])
    >>> trainer.fit(module, sampler.loader(data))  # doctest: +SKIP
    """

    def __init__(self, sampler: Sampler) -> None:
        if not isinstance(sampler, Sampler):
            raise InputError(f"Selection takes a surefoot.Sampler, not a {type(sampler).__name__}.")
        self.sampler = sampler
        self._coordinator = coordinator_of(sampler)
        self._has_started = False
        self._validation: Accumulator | None = None
        self._held_out: list[tuple[Tensor, Tensor]] = []
        self._losses = history.MeanLoss()

    def setup(self, trainer: _Trainer, pl_module: LightningModule, stage: str) -> None:
        if stage != "fit":
            return
        sampler, loop = self.sampler, trainer.fit_loop
        refuse(_conflicts(trainer, pl_module, sampler))
        if trainer.global_step == 0:
            self._coordinator.restart()
        self._has_started, self._losses = False, history.MeanLoss()
        trainer.reload_dataloaders_every_n_epochs = 1
        if not trainer.fast_dev_run:
            loop.max_epochs = sampler.total_rounds
            # `estimated_stepping_batches` is the lesser of `max_steps` and so many epochs of the
            # loader's length. Until the optimizers are made, these two make it exact.
            loop.epoch_loop.max_steps = sampler.total_steps
        tracker = self._coordinator.tracker
        self._coordinator.stated_length = max(map(tracker.batches, tracker.rounds))

    def on_fit_start(self, trainer: _Trainer, pl_module: LightningModule) -> None:
        if not trainer.fast_dev_run:
            trainer.fit_loop.epoch_loop.max_steps = -1
        self._has_started = True
        self._begin(trainer, pl_module, self._coordinator.tracker.next_index)

    def on_train_start(self, trainer: _Trainer, pl_module: LightningModule) -> None:
        self._check_loader(trainer)
        if trainer.current_epoch != self._coordinator.tracker.index:
            raise InputError(
                f"The Trainer resumes at epoch {trainer.current_epoch}, and the Sampler is at "
                f"round {self._coordinator.tracker.index}. Give a `ckpt_path` saved with Selection."
            )

    def on_train_epoch_start(self, trainer: _Trainer, pl_module: LightningModule) -> None:
        self._check_loader(trainer)
        if trainer.optimizers:
            self.sampler.record(lr=trainer.optimizers[0].param_groups[0]["lr"])

    def on_train_batch_end(
        self,
        trainer: _Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
    ) -> None:
        tracker = self._coordinator.tracker
        tracker.trained = batch_idx + 1
        if not isinstance(outputs, Mapping) or not outputs:
            return
        if "loss" in outputs:
            # Lightning has divided it by the number of batches that it accumulates.
            self._losses.add(outputs["loss"] * trainer.accumulate_grad_batches)
        if not tracker.selector.wants_training_logits:
            return
        loader = trainer.train_dataloader
        if "logits" in outputs and isinstance(getattr(loader, "dataset", None), Indexed):
            self.sampler.observe(batch[0], outputs["logits"])
        if not tracker.observed:
            raise InputError(
                "The policy needs each batch's logits. Give the DataLoader "
                "`sampler.indexed(dataset)`, and let training_step return "
                '{"loss": loss, "logits": logits} or call `sampler.observe(indices, logits)`.'
            )

    def on_validation_epoch_start(self, trainer: _Trainer, pl_module: LightningModule) -> None:
        self._validation, self._held_out = None, []

    def on_validation_batch_end(
        self,
        trainer: _Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        has_predictions = isinstance(outputs, Mapping) and outputs.keys() >= {"logits", "labels"}
        if dataloader_idx or not has_predictions:
            return
        if self._validation is None:
            self._validation = Accumulator()
        self._validation.update(outputs["labels"], logits=outputs["logits"])
        if self._estimates_noise(trainer):
            self._held_out.append((outputs["labels"].cpu(), outputs["logits"].float().cpu()))

    def on_validation_epoch_end(self, trainer: _Trainer, pl_module: LightningModule) -> None:
        seen = self._validation
        if seen is None or trainer.sanity_checking:
            return
        tracker = self._coordinator.tracker
        if _is_sharded(trainer.val_dataloaders):
            seen = history.merged("validation", seen, tracker.layout)
        audit = seen.result()
        pl_module.log("val_ece", audit.ece, sync_dist=True)
        if trainer.state.fn == "fit":
            history.note_audit(tracker, "validation", audit)
        if self._held_out:
            self.sampler.estimate_noise(*map(torch.cat, zip(*self._held_out, strict=True)))

    def on_train_epoch_end(self, trainer: _Trainer, pl_module: LightningModule) -> None:
        tracker = self._coordinator.tracker
        self._losses.note(tracker)
        pl_module.log_dict(history.pool_figures(tracker), sync_dist=True)
        # Lightning measures the next epoch's loader before any hook of that epoch runs.
        if not trainer.fast_dev_run:
            self._begin(trainer, pl_module, tracker.index + 1)

    def teardown(self, trainer: _Trainer, pl_module: LightningModule, stage: str) -> None:
        self._coordinator.stated_length = None

    def state_dict(self) -> dict[str, Any]:
        self._losses.note(self._coordinator.tracker)
        self.sampler.synchronize()
        return self.sampler.state_dict()

    def on_load_checkpoint(
        self, trainer: _Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        """Used instead of `load_state_dict`, since Lightning's own counters need correcting too."""
        state = checkpoint.get("callbacks", {}).get(self.state_key)
        if state is None or trainer.state.fn != "fit":
            return
        self.sampler.load_state_dict(state)
        tracker = self._coordinator.tracker
        tracker.trained = tracker.position
        if not tracker.first_batch:
            _resume_between_epochs(checkpoint["loops"]["fit_loop"], tracker.next_index)
        if self._has_started:  # Sharded strategies restore late.
            self._begin(trainer, pl_module, tracker.next_index)

    def _begin(self, trainer: _Trainer, module: nn.Module, index: int) -> None:
        if index < self.sampler.total_rounds:
            begin_round(self._coordinator, index, module)
        if not trainer.fast_dev_run:
            trainer.fit_loop.max_epochs = self.sampler.total_rounds
        trainer.fit_loop._last_train_dl_reload_epoch = float("-inf")

    def _estimates_noise(self, trainer: _Trainer) -> bool:
        tracker = self._coordinator.tracker
        is_training = trainer.state.fn == "fit" and not trainer.sanity_checking
        return is_training and tracker.selector.wants_noise

    def _check_loader(self, trainer: _Trainer) -> None:
        if getattr(trainer.train_dataloader, "batch_sampler", None) is not self.sampler:
            raise InputError(
                "The training data does not come from Selection's sampler, so nothing would be "
                "selected. Train on one DataLoader, made with `batch_sampler=sampler`."
            )


def _conflicts(trainer: _Trainer, module: LightningModule, sampler: Sampler) -> list[str]:
    tracker, found = coordinator_of(sampler).tracker, []
    layout, rounds, steps = tracker.layout, sampler.total_rounds, sampler.total_steps
    connector = trainer._accelerator_connector
    if connector.use_distributed_sampler and connector.is_distributed:
        found.append(
            "The Sampler gives each rank its share already. Give the Trainer "
            "`use_distributed_sampler=False`."
        )
    replicas = (trainer.distributed_sampler_kwargs or {}).get("num_replicas", 1)
    if replicas != layout.ranks:
        found.append(
            f"The Trainer has {replicas} ranks, and the Sampler `num_replicas={layout.ranks}`. "
            "Drop that, or correct it."
        )
    accumulation = trainer.accumulate_grad_batches
    if module.automatic_optimization and accumulation != layout.accumulation:
        found.append(
            f"The Trainer has `accumulate_grad_batches={accumulation}`, and the Sampler counts "
            f"steps by `accumulation={layout.accumulation}`. Make them equal."
        )
    for callback in trainer.callbacks:
        # By name, since the package pytorch_lightning has classes of its own.
        kinds = {kind.__name__ for kind in type(callback).__mro__}
        if "GradientAccumulationScheduler" in kinds:
            found.append(
                "The Sampler counts steps of one size. Drop GradientAccumulationScheduler."
            )
        elif kinds & {"BatchSizeFinder", "LearningRateFinder"}:
            found.append(
                f"{type(callback).__name__} would spend the Sampler's rounds on its trials. Tune "
                "with a Trainer that has no Selection, and an ordinary DataLoader."
            )
    if trainer.fast_dev_run:
        return found
    if trainer.overfit_batches:
        found.append("`overfit_batches` replaces the sampler. Drop it.")
    elif not (isinstance(trainer.limit_train_batches, float) and trainer.limit_train_batches == 1):
        found.append("`limit_train_batches` would cut rounds short. Drop it, and lower the budget.")
    for name, limit, needed in (
        ("max_epochs", trainer.max_epochs, rounds),
        ("max_steps", trainer.max_steps, steps),
    ):
        if limit is not None and 0 <= limit < needed:
            found.append(
                f"`{name}={limit}` would stop before the Sampler's {rounds:,} rounds and "
                f"{steps:,} steps are done. Use `{name}=-1`: the Sampler's budget ends training."
            )
    interval, shortest = trainer.val_check_interval, min(map(tracker.batches, tracker.rounds))
    if isinstance(interval, int) and interval > shortest and trainer.check_val_every_n_epoch:
        found.append(
            f"`val_check_interval={interval}` is more than the {shortest} batches of the shortest "
            "round. Give a fraction, or add `check_val_every_n_epoch=None`."
        )
    return found


def _resume_between_epochs(loop: dict[str, Any], epoch: int) -> None:
    """Mark the saved epoch as finished.

    Lightning would decide that by comparing its batch count with the next epoch's length.
    """
    for counts in loop["epoch_progress"].values():
        counts.update(dict.fromkeys(counts, epoch))
    batches = loop["epoch_loop.batch_progress"]
    batches["total"].update(dict.fromkeys(batches["total"], batches["total"]["processed"]))
    batches["current"].update(dict.fromkeys(batches["current"], 0))
    batches["is_last_batch"] = False


def _is_sharded(loaders: Any) -> bool:
    """Without a DistributedSampler, every rank has validated on all the data."""
    if isinstance(loaders, Mapping):
        loaders = list(loaders.values())
    first = loaders[0] if isinstance(loaders, list | tuple) else loaders
    return isinstance(getattr(first, "sampler", None), DistributedSampler)

"""Runs a Sampler under the Transformers Trainer, which assumes that all epochs are equally long."""

import functools
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from surefoot.arrays import Integers, as_array
from surefoot.calibration.accumulator import Accumulator
from surefoot.errors import InputError
from surefoot.files.atomic import write_bytes
from surefoot.integrations import history
from surefoot.integrations.coordinator import (
    Coordinator,
    begin_round,
    evaluating,
    missing_extra,
    refuse,
)
from surefoot.integrations.modules import Loss
from surefoot.integrations.sampler import Indexed, Sampler, coordinator_of
from surefoot.integrations.trainer_conflicts import conflicts
from surefoot.learners.network.network import capturing_embeddings
from surefoot.seeds import Stream, generator

try:
    import accelerate  # type: ignore[import-untyped]  # noqa: F401
    import transformers
    from transformers.trainer_utils import PREFIX_CHECKPOINT_DIR, seed_worker
except ModuleNotFoundError as error:
    raise missing_extra("transformers", error) from error

__all__ = ["Trainer"]

_STATE_FILE = "surefoot_sampler.safetensors"
_INDICES = "surefoot_indices"
# Transformers has no public way to vary an epoch's length. Without these, all would seem well.
_OVERRIDDEN = ("_run_epoch", "_init_training_state", "get_resumed_dataloader", "_save_checkpoint")


class Trainer(transformers.Trainer):
    """The Transformers Trainer, where each epoch is one of the sampler's rounds.

    The sampler's budget replaces `num_train_epochs`. It logs `pool_size` and `pool_overlap`, and
    adds `eval_ece` to the metrics of an evaluation.

    Parameters
    ----------
    sampler : Sampler
        Made from the labels of `train_dataset`, with the Trainer's batch size. The recipe `auto`
        also needs an `eval_dataset`, on which it estimates the label noise.
    *arguments, **keywords
        As for `transformers.Trainer`.

    Examples
    --------
    >>> rows = [{"input": [0.5], "label": i % 2} for i in range(100)]
    >>> sampler = surefoot.Sampler([row["label"] for row in rows], rounds=3, batch_size=8)
    >>> args = transformers.TrainingArguments("runs/mine", per_device_train_batch_size=8)
    >>> trainer = Trainer(nn.Linear(1, 2), args, train_dataset=rows, sampler=sampler)
    >>> len(trainer.get_train_dataloader())
    13
    """

    def __init__(self, *arguments: Any, sampler: Sampler, **keywords: Any) -> None:
        if not isinstance(sampler, Sampler):
            raise InputError(f"`sampler` takes a surefoot.Sampler, not a {type(sampler).__name__}.")
        if not all(hasattr(transformers.Trainer, name) for name in _OVERRIDDEN):
            raise InputError(
                f"The Trainer of Transformers {transformers.__version__} is built in a way that "
                'Surefoot does not know. Run: pip install "transformers==5.27.*"'
            )
        super().__init__(*arguments, **keywords)
        self.sampler = sampler
        self._losses = history.MeanLoss()
        self._evaluated: Accumulator | None = None
        self._loss = Loss(label_smoothing=self.args.label_smoothing_factor)
        self._targets: Tensor | None = None
        """Those of the batch in training, if the sampler's loss replaces the model's."""
        refuse(conflicts(self, self.sampler))

    @property
    def _coordinator(self) -> Coordinator:
        return coordinator_of(self.sampler)

    @property
    def _held_out(self) -> Any:
        data = self.eval_dataset
        return next(iter(data.values())) if isinstance(data, dict) else data

    @property
    def _has_own_loss(self) -> bool:
        return bool(self.compute_loss_func) or type(self).compute_loss is not Trainer.compute_loss

    def get_train_dataloader(self) -> DataLoader[Any]:
        """It is not prepared by Accelerate, which would split each rank's share again."""
        args = self.args
        refuse(conflicts(self, self.sampler))
        dataset, collate = self._prepared(self.train_dataset)
        loader = self.sampler.loader(
            dataset,
            collate_fn=collate,
            num_workers=args.dataloader_num_workers,
            pin_memory=args.dataloader_pin_memory,
            persistent_workers=args.dataloader_persistent_workers,
            multiprocessing_context=args.dataloader_multiprocessing_context,
            prefetch_factor=args.dataloader_prefetch_factor,
            worker_init_fn=functools.partial(
                seed_worker, num_workers=args.dataloader_num_workers, rank=args.process_index
            ),
        )
        loader.collate_fn = _WithIndices(loader.collate_fn)
        return loader

    def set_initial_training_values(self, args: Any, dataloader: Any) -> Any:
        sampler = self.sampler
        self._coordinator.restart()
        self._losses = history.MeanLoss()
        tracker = self._coordinator.tracker
        trained = sum(
            tracker.layout.used(tracker.selector.schedule.trained(r)) for r in tracker.rounds
        )
        # Where pools may yet shrink, a round may be one step. `_run_epoch` then ends the training.
        may_grow = tracker.options.sizes_are_open and tracker.options.rounds is None
        return (
            sum(round.steps for round in tracker.rounds) if may_grow else sampler.total_rounds,
            tracker.steps(tracker.round),
            len(tracker.labels),
            trained,
            tracker.layout.step_size,
            tracker.batches(tracker.round),
            sampler.total_steps,
        )

    def get_resumed_dataloader(self, dataloader: DataLoader[Any], num_batches: int) -> Any:
        """The sampler skips what was trained on, and loads none of it."""
        return dataloader

    def training_step(self, model: nn.Module, inputs: Any, *rest: Any, **named: Any) -> Tensor:
        """A hook finds the logits, so that a subclass may compute the loss as it likes."""
        tracker, indices = self._coordinator.tracker, inputs.pop(_INDICES)
        if tracker.trained == tracker.first_batch:
            _check_labels(inputs.get("labels"), indices, tracker.labels)
        outputs: list[Any] = []

        def take(module: nn.Module, arguments: Any, output: Any) -> None:
            outputs.append(output)
            if tracker.choice.weights is not None:
                # Scaling a sample's gradient is scaling its loss, whatever that is.
                weights = self.sampler.weights(indices)[:, None]
                _logits(output).register_hook(lambda grad: grad * weights.to(grad))

        was_scaled = self.loss_is_scaled_for_ga
        if tracker.options.denoise or tracker.choice.targets is not None:
            if self._has_own_loss:
                raise InputError(
                    "The policy sets targets, and this Trainer's own loss would ignore them. "
                    "Drop one of them."
                )
            self._targets, self.loss_is_scaled_for_ga = self.sampler.targets(indices), False
        hook = model.register_forward_hook(take)
        try:
            loss: Tensor = super().training_step(model, inputs, *rest, **named)
        finally:
            hook.remove()
            self._targets, self.loss_is_scaled_for_ga = None, was_scaled
        if tracker.selector.wants_training_logits:
            self.sampler.observe(indices, _logits(outputs[0] if outputs else None))
        tracker.trained = (tracker.trained or 0) + 1
        self._losses.add(loss * self.current_gradient_accumulation_steps)
        return loss

    def compute_loss(self, model: nn.Module, inputs: Any, *rest: Any, **named: Any) -> Any:
        """The model's own, but for cross-entropy under `denoise` or on a policy's targets."""
        if self._targets is None:
            return super().compute_loss(model, inputs, *rest, **named)
        logits = _logits(model(**inputs))
        return self._loss(logits, self._targets.to(logits.device), noise=self.sampler.noise)

    def prediction_step(
        self, model: nn.Module, inputs: Any, prediction_loss_only: bool, ignore_keys: Any = None
    ) -> Any:
        loss, logits, labels = super().prediction_step(model, inputs, False, ignore_keys)
        first = logits[0] if isinstance(logits, tuple) and logits else logits
        if isinstance(first, Tensor) and isinstance(labels, Tensor):
            self._measure(first, labels)
        return (loss, None, None) if prediction_loss_only else (loss, logits, labels)

    def evaluation_loop(
        self,
        dataloader: DataLoader[Any],
        description: str,
        prediction_loss_only: bool | None = None,
        ignore_keys: list[str] | None = None,
        metric_key_prefix: str = "eval",
    ) -> Any:
        self._evaluated = None
        output = super().evaluation_loop(
            dataloader, description, prediction_loss_only, ignore_keys, metric_key_prefix
        )
        if self._evaluated is not None and output.metrics is not None:
            audit = self._evaluated.result()
            output.metrics.setdefault(f"{metric_key_prefix}_ece", audit.ece)
            several = isinstance(self.eval_dataset, dict)
            first = f"eval_{next(iter(self.eval_dataset))}" if several else "eval"
            if (
                self.is_in_train
                and metric_key_prefix == first
                and self._coordinator.tracker.is_open
            ):
                history.note_audit(self._coordinator.tracker, "validation", audit)
        return output

    def _init_training_state(
        self,
        max_steps: int,
        num_update_steps_per_epoch: int,
        num_train_epochs: int,
        resume_from_checkpoint: str | None,
        trial: Any,
    ) -> tuple[int, int]:
        super()._init_training_state(
            max_steps, num_update_steps_per_epoch, num_train_epochs, resume_from_checkpoint, trial
        )
        if resume_from_checkpoint is not None:
            self.sampler.load_state_dict(_read_state(Path(resume_from_checkpoint) / _STATE_FILE))
        return self._coordinator.tracker.next_index, self._coordinator.tracker.first_batch

    def _run_epoch(self, *, epoch: int, **rest: Any) -> None:  # type: ignore[override]
        sampler, tracker = self.sampler, self._coordinator.tracker
        if epoch > tracker.index and tracker.selector.wants_noise:
            self._estimate_noise()
        if epoch >= sampler.total_rounds:
            self.control.should_training_stop = True
            return
        begin_round(
            self._coordinator, epoch, self.model_wrapped, self._logits_of, self._embeddings_of
        )
        self.state.num_train_epochs, self.state.max_steps = (
            sampler.total_rounds,
            sampler.total_steps,
        )
        if not tracker.first_batch and self.optimizer is not None:
            self.log(history.pool_figures(tracker))
            sampler.record(lr=self.optimizer.param_groups[0]["lr"])
        rest["steps_in_epoch"] = tracker.batches(tracker.round)
        rest["num_update_steps_per_epoch"] = tracker.steps(tracker.round)
        super()._run_epoch(epoch=epoch, **rest)  # type: ignore[no-untyped-call]
        self._losses.note(tracker)

    def _save_checkpoint(self, model: nn.Module, trial: Any) -> None:
        self.sampler.synchronize()
        self._losses.note(self._coordinator.tracker)
        if self.args.should_save:
            name = f"{PREFIX_CHECKPOINT_DIR}-{self.state.global_step}"
            folder = Path(self._get_output_dir(trial=trial)) / name
            folder.mkdir(parents=True, exist_ok=True)
            _write_state(folder / _STATE_FILE, self.sampler.state_dict())
        super()._save_checkpoint(model, trial)

    def _prepared(self, dataset: Any) -> tuple[Any, Any]:
        """The data set and its collator, without the columns that the model does not take."""
        if dataset is None:
            raise InputError("There is nothing to choose from. Give the Trainer `train_dataset`.")
        dataset = dataset.dataset if isinstance(dataset, Indexed) else dataset
        if any(kind.__module__ == "datasets.arrow_dataset" for kind in type(dataset).__mro__):
            return self._remove_unused_columns(dataset, "Training"), self.data_collator
        return dataset, self._get_collator_with_removed_columns(self.data_collator, "Training")

    def _forward(self, dataset: Any, indices: Tensor) -> tuple[Any, Tensor]:
        """These samples' labels and logits."""
        dataset, collate = self._prepared(dataset)
        inputs = self._prepare_inputs(collate([dataset[index] for index in indices.tolist()]))
        with self.compute_loss_context_manager():
            return inputs.get("labels"), _logits(self.model_wrapped(**inputs))

    def _logits_of(self, indices: Tensor) -> Tensor:
        return self._forward(self.train_dataset, indices)[1]

    def _embeddings_of(self, indices: Tensor) -> Tensor:
        with capturing_embeddings(self.model_wrapped) as captured:
            self._logits_of(indices)
        return captured[0]

    @torch.no_grad()
    def _estimate_noise(self) -> None:
        """On a quarter as many samples as there are to train on at most, as `train` does."""
        tracker, data = self._coordinator.tracker, self._held_out
        order = generator(tracker.options.seed, Stream.NOISE_SAMPLE).permutation(len(data))
        some = torch.from_numpy(order[: max(1, len(tracker.labels) // 4)])
        with evaluating(self.model_wrapped):
            parts = [self._forward(data, some[batch]) for batch in tracker.shared_out(len(some))]
        if parts[0][0] is None:
            raise InputError("The label noise is estimated on `eval_dataset`. Give it labels.")
        labels, logits = map(torch.cat, zip(*parts, strict=True))
        self.sampler.estimate_noise(labels[labels >= 0], logits[labels >= 0])

    def _measure(self, logits: Tensor, labels: Tensor) -> None:
        """Only a classifier's predictions count, and only those with a label."""
        if logits.ndim != 2 or labels.ndim != 1 or labels.is_floating_point():
            return
        logits, labels = self.accelerator.gather_for_metrics((logits, labels))
        if (known := labels >= 0).any():
            if self._evaluated is None:
                self._evaluated = Accumulator()
            self._evaluated.update(labels[known], logits=logits[known])


@dataclass(frozen=True)
class _WithIndices:
    """The Trainer takes a batch to be a dictionary."""

    collate: Any

    def __call__(self, items: Any) -> dict[str, Any]:
        indices, batch = self.collate(items)
        return {**batch, _INDICES: indices}


def _check_labels(theirs: Any, indices: Tensor, labels: Integers) -> None:
    """Refuse labels that were taken before a shuffle: they would silently spoil the selection."""
    if (
        isinstance(theirs, Tensor)
        and theirs.shape == indices.shape
        and not theirs.is_floating_point()
    ):
        samples, given = as_array(indices, "indices"), as_array(theirs, "labels")
        wrong = (given >= 0) & (given != labels[samples])
        if wrong.any():
            sample = samples[wrong][0]
            raise InputError(
                f"Sample {sample} has the label {given[wrong][0]} in `train_dataset`, and "
                f"{labels[sample]} in the Sampler. Give the Sampler the labels of this data set, "
                "after any shuffle or split."
            )


def _logits(output: Any) -> Tensor:
    logits = output.get("logits") if isinstance(output, Mapping) else output
    if isinstance(logits, tuple):  # (loss, logits, ...) or (logits, ...)
        logits = next((part for part in logits if getattr(part, "ndim", 0) == 2), None)
    if not isinstance(logits, Tensor):
        raise InputError("Scores need the model's logits. Let it return them, under `logits`.")
    return logits


def _write_state(path: Path, state: dict[str, Any]) -> None:
    tensors = {name: value for name, value in state.items() if isinstance(value, Tensor)}
    rest = json.dumps({name: value for name, value in state.items() if name not in tensors})
    tensors["json"] = torch.frombuffer(bytearray(rest.encode()), dtype=torch.uint8)
    write_bytes(path, safetensors.torch.save(tensors))


def _read_state(path: Path) -> dict[str, Any]:
    try:
        tensors = safetensors.torch.load_file(path)
        return {**json.loads(tensors.pop("json").numpy().tobytes()), **tensors}
    except (OSError, KeyError, ValueError, safetensors.SafetensorError) as error:
        raise InputError(
            f"The Sampler's state cannot be read from {path} ({error}). Resume from a checkpoint "
            "that this Trainer saved, or load the weights alone and start a new run."
        ) from error

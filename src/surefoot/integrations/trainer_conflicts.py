"""Settings of the Transformers Trainer that conflict with its Sampler, each with its fix."""

from collections.abc import Iterator
from typing import Any

from surefoot.integrations.sampler import Sampler, coordinator_of


def conflicts(trainer: Any, sampler: Sampler) -> list[str]:
    return [
        *_of_layout(trainer, sampler),
        *_of_budget(trainer.args, sampler),
        *_others(trainer),
        *_of_noise(trainer, sampler),
    ]


def _of_layout(trainer: Any, sampler: Sampler) -> Iterator[str]:
    args, layout = trainer.args, coordinator_of(sampler).tracker.layout
    batch_size, accumulation = trainer._train_batch_size, args.gradient_accumulation_steps
    ranks = trainer.get_total_train_batch_size(args) // (batch_size * accumulation)
    for theirs, their_value, ours, our_value in (
        ("per_device_train_batch_size", batch_size, "batch_size", layout.batch_size),
        ("gradient_accumulation_steps", accumulation, "accumulation", layout.accumulation),
        ("dataloader_drop_last", args.dataloader_drop_last, "drop_last", layout.drop_last),
        ("world_size", ranks, "num_replicas", layout.ranks),
    ):
        if their_value != our_value:
            yield (
                f"The Trainer has `{theirs}={their_value}`, and the Sampler `{ours}={our_value}`. "
                "Make them equal."
            )


def _of_budget(args: Any, sampler: Sampler) -> Iterator[str]:
    from transformers import TrainingArguments

    options, default = coordinator_of(sampler).tracker.options, TrainingArguments.num_train_epochs
    if args.num_train_epochs not in (default, options.epochs, sampler.total_rounds):
        yield (
            f"`num_train_epochs={args.num_train_epochs:g}` has no effect, because the Sampler "
            "holds the budget. Drop it, or give the Sampler those `epochs`."
        )
    if args.max_steps > 0 and args.max_steps != sampler.total_steps:
        yield (
            f"`max_steps={args.max_steps}` is not the Sampler's {sampler.total_steps:,} steps. "
            "Drop it: the Sampler holds the budget."
        )


def _of_noise(trainer: Any, sampler: Sampler) -> Iterator[str]:
    options, held_out = coordinator_of(sampler).tracker.options, trainer._held_out
    if options.fits_noise and not hasattr(held_out, "__len__"):
        yield (
            "`denoise` and `pacing=trusted` estimate the label noise on validation data. Give the "
            "Trainer a map-style `eval_dataset`."
        )
    if options.denoise and trainer._has_own_loss:
        yield (
            "`denoise` replaces the loss, and this Trainer has one of its own. Drop that, or give "
            "the Sampler `denoise=False`."
        )


def _others(trainer: Any) -> Iterator[str]:
    args = trainer.args
    best, draws = args.metric_for_best_model or "", args.train_sampling_strategy
    if best.split("_")[-1] == "ece" and args.greater_is_better:
        yield (
            f"`metric_for_best_model={best}` would keep the worst calibrated model. Add "
            "`greater_is_better=False`."
        )
    for name, is_set, harm in (
        ("train_sampling_strategy", draws != "random", "would choose the batches"),
        ("auto_find_batch_size", args.auto_find_batch_size, "would change the number of steps"),
        ("ignore_data_skip", args.ignore_data_skip, "would repeat part of a round"),
        ("dataloader_in_order", not args.dataloader_in_order, "would lose the place in a round"),
        ("split_batches", trainer.accelerator.split_batches, "would split each rank's batch"),
    ):
        if is_set:
            yield f"`{name}` {harm}, against the Sampler. Leave it at its default."

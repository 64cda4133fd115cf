"""The training loop. Every recipe is this loop with another policy and objective."""

import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from surefoot.arrays import Array, Floats, Integers
from surefoot.calibration.metrics import point_metrics
from surefoot.calibration.noise import NoiseAware
from surefoot.calibration.predictions import Predictions
from surefoot.data.samples import Samples
from surefoot.files.tensor_files import read_tensors, write_tensors
from surefoot.labels.noise import noise_aware_nll
from surefoot.learners.learner import Context, Fit
from surefoot.learners.network.checkpoints import IF_DAMAGED, grouped, joined
from surefoot.learners.network.machine import Machine
from surefoot.learners.network.network import NetworkModel, as_arrays, as_tensors
from surefoot.learners.network.parallel import ParallelTrainer
from surefoot.learners.network.trainer import Trainer
from surefoot.learners.options import NetworkOptions
from surefoot.selection.policy import Choice, Round
from surefoot.selection.schedule import epoch_equivalents
from surefoot.selection.selector import Pool, Selector, history_entry
from surefoot.workers import RANKS

_LOGITS_A_BLOCK = 1 << 22


def train_round(
    trainer: Trainer, selector: Selector, on_step: Callable[[], None], held_out: Samples | None
) -> tuple[Pool, dict[str, Any]]:
    """Train on the next pool, and give the selector the logits that it asks for."""
    samples, schedule, round = trainer.samples, selector.schedule, selector.round
    scored = schedule.scored(round)
    by_step = selector.options.chooses_by_step and schedule.asks_policy(round)
    pool, loss, logits = (_train_by_step if by_step else _train_on_pool)(trainer, selector, on_step)
    if held_out and selector.wants_noise:
        predicted = Predictions(held_out.labels, trainer.logits(held_out), are_logits=True)
        selector.expect(NoiseAware.fit(predicted, uniform=True))
        scored += len(held_out)
    if logits is not None:
        for rows in _blocks(logits):
            selector.observe(pool.order[rows], logits[rows])
    selector.move_to(round.index + 1)
    cost = epoch_equivalents(len(pool.order), scored, len(samples))
    rate = trainer.rate(schedule.progress(pool.round, 0))
    return pool, {"cost": cost, "lr": rate, "loss": loss, "pool": pool.description}


def _train_on_pool(
    trainer: Trainer, selector: Selector, on_step: Callable[[], None]
) -> tuple[Pool, float, Floats | None]:
    """The pool, its mean loss, and its logits if the selector wants them."""
    schedule, embeddings = selector.schedule, None
    if schedule.scored(selector.round):
        fresh, embeddings = trainer.signals(selector.wants_embeddings)
        if selector.wants_fresh_logits:
            for rows in _blocks(fresh):
                selector.rescore(rows, fresh[rows])
    pool = selector.deal(selector.choose(embeddings))
    rates = [trainer.rate(schedule.progress(pool.round, step)) for step in range(pool.round.steps)]
    return pool, *trainer.train(pool, rates, selector.wants_training_logits, on_step)


def _train_by_step(
    trainer: Trainer, selector: Selector, on_step: Callable[[], None]
) -> tuple[Pool, float, None]:
    """Each batch is chosen just before its step, so the pool is known only afterwards."""
    round, targets = selector.round, selector.corrected(selector.targets)
    chosen: list[Integers] = []
    total_loss = 0.0
    for batch in selector.batches(
        lambda rows: trainer.candidate_logits(rows, round.first_step + len(chosen))
    ):
        if (step := len(chosen)) < round.steps:
            # A round's index seeds its augmentation, so each step poses as a round of its own.
            index = round.first_step + step
            alone = replace(round, index=index, first_step=index, steps=1)
            rate = trainer.rate(selector.schedule.progress(round, step))
            pool = Pool(alone, batch, targets, np.empty(0), {})
            total_loss += len(batch) * trainer.train(pool, [rate], False, on_step)[0]
        chosen.append(batch)
    pool = selector.deal(Choice(np.concatenate(chosen)))
    return pool, total_loss / len(pool.order), None


def _blocks(logits: Floats) -> list[Integers]:
    """Scoring makes several copies in float64, too large for all rows of very many classes."""
    return np.array_split(np.arange(len(logits)), 1 + logits.size // _LOGITS_A_BLOCK)


def train_network(
    train: Samples,
    selector: Selector,
    held_out: Samples | None,
    options: NetworkOptions,
    machine: Machine,
    context: Context,
) -> Fit:
    """Train until the budget is spent, from the checkpoint if there is one."""
    progress, checkpoint = context.progress, context.checkpoint
    kind = ParallelTrainer if RANKS.get() else Trainer
    training = _Training(kind(train, options, machine), selector, options, context)
    history, steps = training.history, sum(round.steps for round in selector.rounds)
    of_all = "" if options.sizes_are_open else f" of {len(selector.rounds)}"
    if checkpoint and checkpoint.exists():
        training.load(checkpoint)
        progress.say(f"Resuming after round {len(history)}{of_all}.")
    with progress.stage(context.title, steps, history[-1]["steps"] if history else 0):
        began = saved = time.perf_counter()
        while not selector.is_done:
            pool, facts = train_round(training.trainer, selector, progress.step, held_out)
            entry = training.record(pool.round, facts)
            now = time.perf_counter()
            entry["seconds"], began = now - began, now
            if context.after_round:
                context.after_round(history, pool.scores)
            if checkpoint and now - saved >= machine.seconds_between_checkpoints:
                training.save(checkpoint)
                saved = time.perf_counter()
            if context.validation:
                progress.status(_status(entry, of_all))
    network = training.trainer.result
    if training.best_weights:
        network.load_state_dict(as_tensors(training.best_weights))
    return Fit(NetworkModel(network, options.model), history, training.kept_round)


def _status(entry: dict[str, Any], of_all: str) -> str:
    text = f"round {entry['round'] + 1}{of_all}, pool {entry['pool']['size']:,}"
    if figures := entry["validation"]:
        text += f", val {figures['accuracy']:.1%}, ECE {figures['ece']:.3f}"
    return text


class _Training:
    """All the state of an unfinished run: saved in one file, so never half of two rounds."""

    def __init__(
        self, trainer: Trainer, selector: Selector, options: NetworkOptions, context: Context
    ) -> None:
        self.trainer = trainer
        self.history: list[dict[str, Any]] = []
        self.best_weights: Mapping[str, Array] = {}
        self._selector = selector
        self._options = options
        self._context = context

    def record(self, round: Round, facts: dict[str, Any]) -> dict[str, Any]:
        options, validation, test = self._options, self._context.validation, self._context.test
        if validation and (self._selector.is_done or (round.index + 1) % options.eval_every == 0):
            # In float32, as the saved model will be, since these figures choose the round to keep.
            logits = self.trainer.predict(validation, exact=True)
            facts["validation"] = point_metrics(Predictions(validation.labels, logits, True))
            if options.checkpoint == "likeliest":
                facts["validation"]["noise_aware_nll"] = noise_aware_nll(logits, validation.labels)
            if test:
                logits = self.trainer.predict(test)
                facts["test"] = point_metrics(Predictions(test.labels, logits, True))
        entry = history_entry(self.history, round, round.steps, **facts)
        if options.fits_noise:
            entry["wrong_labels"] = self._selector.noise.wrong
        self.history.append(entry)
        if options.checkpoint != "last" and entry["validation"] and self.kept_round == round.index:
            self.best_weights = as_arrays(self.trainer.result.state_dict())
        return entry

    @property
    def kept_round(self) -> int:
        """Among rounds of equal validation accuracy, the best has the lowest NLL."""
        judged = {e["round"]: e["validation"] for e in self.history if e["validation"]}
        if self._options.checkpoint == "last" or not judged:
            return len(self.history) - 1
        if self._options.checkpoint == "likeliest":
            return int(min(judged, key=lambda round: judged[round]["noise_aware_nll"]))
        return int(max(judged, key=lambda r: (judged[r]["accuracy"], -judged[r]["nll"])))

    def save(self, path: Path) -> None:
        selector = self._selector
        groups: dict[str, Mapping[str, Any]] = {
            **{name: as_arrays(state) for name, state in self.trainer.state_dict().items()},
            "best": self.best_weights,
            "pool": {"last": selector.last_pool},
            "selector": {"scores": selector.observed},
        }
        arrays = joined(groups) | selector.memory()
        write_tensors(path, arrays, {"history": self.history, "noise": asdict(selector.noise)})

    def load(self, path: Path) -> None:
        arrays, about = read_tensors(path, IF_DAMAGED)
        groups = grouped(arrays)
        self.trainer.load_state_dict({g: as_tensors(groups[g]) for g in self.trainer.state_dict()})
        self.history[:], self.best_weights = about["history"], groups["best"]
        starts = [0, *(entry["steps"] for entry in self.history)]
        done = [
            Round(e["round"], start, e["progress"], e["pool"]["size"], e["steps"] - start)
            for e, start in zip(self.history, starts, strict=False)
        ]
        selector, noise = self._selector, NoiseAware(**about.get("noise", {}))
        selector.resume(done, len(done), noise, arrays)
        selector.last_pool, selector.observed = groups["pool"]["last"], groups["selector"]["scores"]

"""What a run remembers between rounds: its history, its last pool and the weights to keep."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from surefoot.arrays import Integers
from surefoot.calibration.metrics import point_metrics
from surefoot.calibration.predictions import Predictions
from surefoot.data.dataset import Samples
from surefoot.labels.noise import noise_aware_nll
from surefoot.models.tensor_files import snapshot
from surefoot.selection.selector import describe_pool
from surefoot.training.cost import epoch_equivalents
from surefoot.training.job import Job
from surefoot.training.loop import Outcome
from surefoot.training.trainer import Trainer


class Journal:
    def __init__(self, job: Job, trainer: Trainer) -> None:
        self.history: list[dict[str, Any]] = []
        self._job = job
        self._trainer = trainer
        self._last_pool: Integers | None = None
        self._best_weights: Mapping[str, Tensor] = {}

    def record(self, outcome: Outcome, is_last: bool) -> dict[str, Any]:
        data, options, round = self._job.data, self._job.options, outcome.round
        evaluates = is_last or (round.index + 1) % options.eval_every == 0
        spent = self.history[-1]["epoch_equivalents"] if self.history else 0.0
        cost = epoch_equivalents(outcome.trained, outcome.scored, len(data.train))
        entry = {
            "round": round.index,
            "progress": round.progress,
            "steps": round.first_step + round.steps,
            "epoch_equivalents": spent + cost,
            "lr": outcome.lr,
            "loss": outcome.loss,
            "pool": describe_pool(
                outcome.pool, self._last_pool, data.train.labels, len(data.classes)
            ),
            "validation": self._evaluate(data.val, is_deciding=True) if evaluates else None,
            "test": self._evaluate(data.test) if evaluates and data.test else None,
        }
        if options.fits_noise:
            entry["wrong_labels"] = self._trainer.noise.wrong
        self.history.append(entry)
        self._last_pool = outcome.pool
        if options.checkpoint != "last" and evaluates and self.kept_round == round.index:
            self._best_weights = snapshot(self._trainer.network.state_dict())
        return entry

    @property
    def kept_round(self) -> int:
        """Among rounds of equal validation accuracy, the best has the lowest NLL."""
        if self._job.options.checkpoint == "last":
            return len(self.history) - 1
        evaluated = [entry for entry in self.history if entry["validation"]]
        if self._job.options.checkpoint == "likeliest":
            return int(min(evaluated, key=lambda e: e["validation"]["noise_aware_nll"])["round"])
        best = max(evaluated, key=lambda e: (e["validation"]["accuracy"], -e["validation"]["nll"]))
        return int(best["round"])

    def restore_kept_weights(self) -> None:
        if self._best_weights:
            self._trainer.network.load_state_dict(self._best_weights)

    def state_dict(self) -> dict[str, Mapping[str, Tensor]]:
        return {"best": self._best_weights, "pool": {"last": torch.as_tensor(self._last_pool)}}

    def load_state_dict(self, state: Mapping[str, Mapping[str, Tensor]]) -> None:
        self._best_weights = state["best"]
        self._last_pool = state["pool"]["last"].numpy()

    def _evaluate(self, samples: Samples, *, is_deciding: bool = False) -> dict[str, float]:
        predicted = Predictions(samples.labels, self._trainer.logits(samples), are_logits=True)
        figures = point_metrics(predicted)
        if is_deciding and self._job.options.checkpoint == "likeliest":
            figures["noise_aware_nll"] = noise_aware_nll(predicted.logits(), samples.labels)
        return figures

"""A network in training: one pass over given samples, and its logits on any."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor

from surefoot.arrays import Floats, Integers
from surefoot.data.dataset import Samples
from surefoot.errors import DivergedError
from surefoot.labels.noise import Noise
from surefoot.learners.network.batches import Batches
from surefoot.learners.network.machine import Machine
from surefoot.learners.network.network import Network
from surefoot.learners.network.step import Step
from surefoot.recipe.options import Options
from surefoot.recipe.resolve import builtin
from surefoot.seeds import Stream, integer_seed
from surefoot.selection.schedule import Round


class Trainer:
    def __init__(self, samples: Samples, classes: int, options: Options, machine: Machine) -> None:
        self.samples = samples
        self.noise = Noise()
        """What the loss is corrected for, under `denoise`."""
        self._classes = classes
        self._options = options
        self._machine = machine
        machine.seed(integer_seed(options.seed, Stream.WEIGHTS))
        self.network = Network.for_training(samples, classes, options).to(machine.device)
        self._batches = Batches(options, machine.device)
        self._step = Step(self.network, options, machine)

    def train(
        self,
        order: Integers,
        round: Round,
        rates: Sequence[float],
        keep_logits: bool,
        on_step: Callable[[], None],
        weights: Floats | None = None,
    ) -> tuple[float, Floats | None]:
        """Pass over the samples in `order`, a step a rate. Returns mean loss and logits."""
        self._machine.seed(integer_seed(self._options.seed, Stream.DROPOUT, round.index))
        self.network.train()
        total = torch.zeros((), device=self._machine.device)
        kept, full = [], min(len(order), self._options.batch_size)
        transitions = self.noise.transitions(self._classes) if self._options.denoise else None
        batches = self._batches.for_training(self.samples, order, round.index, weights, transitions)
        for step, (batch, rate) in enumerate(zip(batches, rates, strict=True), round.first_step):
            loss, logits = self._step(batch, rate, step, len(batch.labels) / full)
            total.add_(loss, alpha=len(logits))
            if keep_logits:
                kept.append(logits)
            on_step()
        mean_loss = total.item() / len(order)
        self._refuse_divergence(np.array(mean_loss), f"The loss is {mean_loss}")
        return mean_loss, torch.cat(kept).float().cpu().numpy() if kept else None

    def logits(self, samples: Samples, *, exact: bool = False) -> Floats:
        """`exact` computes in float32, as the saved model will."""
        with nullcontext() if exact else self._machine.autocast():
            logits = self.network.logits(self._batches.for_evaluation(samples))
        self._refuse_divergence(logits.max(axis=1), "The predictions are not finite")
        return logits

    def state_dict(self) -> dict[str, dict[str, Tensor]]:
        return {
            "network": self.network.state_dict(),
            "optimizer": self._step.optimizer.state_dict(),
        }

    def load_state_dict(self, state: Mapping[str, Mapping[str, Tensor]]) -> None:
        self.network.load_state_dict(state["network"])
        self._step.optimizer.load_state_dict(state["optimizer"])

    def _refuse_divergence(self, values: Floats, symptom: str) -> None:
        if not np.isfinite(values).all():
            usual = builtin()["optimizers"][self._options.optimizer]["lr"]
            raise DivergedError(
                f"{symptom}: training diverged, and there is no result. Lower the learning rate, "
                f"as with `lr={min(self._options.lr / 10, usual):g}`."
            )

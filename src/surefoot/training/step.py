"""One optimizer step: augment, mix, forward, backward, update."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from surefoot.errors import InputError
from surefoot.models.network import Network
from surefoot.models.networks import BUILT_IN
from surefoot.recipe.options import Options
from surefoot.training.augmentation import augmentation
from surefoot.training.batch_norm import BatchNorms
from surefoot.training.batches import Batch
from surefoot.training.cuda_graph import GraphedStep
from surefoot.training.machine import Machine, autotuning
from surefoot.training.objectives import Objective, mix
from surefoot.training.optimizers import Optimizer


class Step:
    def __init__(self, network: Network, options: Options, machine: Machine) -> None:
        self.optimizer = Optimizer(network, options)
        self._network = network
        self._machine = machine
        self._batch_size = options.batch_size
        self._objective = Objective(options.label_smoothing, options.focal)
        self._augment = augmentation(options, network.sample_shape, machine.device)
        self._batch_norms = BatchNorms(network, options)
        usual = partial(self._update, network, 1.0)
        if machine.compile:
            usual = partial(self._compiled_update, torch.compile(network, dynamic=False))
        # A graph replays kernels and no Python, so only networks known to allow that get one.
        graphs = machine.device.type == "cuda" and options.model in BUILT_IN
        self._usual = GraphedStep(usual) if graphs else usual

    def __call__(self, batch: Batch, rate: float, index: int, share: float) -> tuple[Tensor, ...]:
        """The batch's mean loss, and its logits.

        `share` is the batch's size over that of its round's others. A short last batch counts for
        that much, because a full step on two or three samples can undo a round.
        """
        self.optimizer.set_rate(rate)
        samples = len(batch.labels)
        is_settled = self._batch_norms.prepare(samples, share, index)
        if is_settled and samples == self._batch_size:
            return self._usual(*batch)
        # A growing pool ends each round on a new batch size, too rare to repay its tuning.
        with autotuning(samples == self._batch_size):
            return self._update(self._network, share, *batch)

    def _compiled_update(self, forward: Callable[..., Tensor], *batch: Any) -> tuple[Tensor, ...]:
        from torch._dynamo.exc import BackendCompilerFailed

        try:
            return self._update(forward, 1.0, *batch)
        except BackendCompilerFailed as error:
            cause = str(error.inner_exception).partition("\n")[0]
            raise InputError(
                f"`compile` fails here ({cause}). Repeat the command without it."
            ) from error

    def _update(
        self,
        forward: Callable[..., Tensor],
        share: float,
        inputs: Tensor,
        labels: Tensor,
        draws: Tensor | None,
        mixing: Tensor | None,
        weights: Tensor | None,
        transitions: Tensor | None,
    ) -> tuple[Tensor, ...]:
        if self._augment and draws is not None:
            inputs = self._augment(inputs, draws)
        mix_features = None
        if mixing is not None:
            if inputs.dtype == torch.int32:  # tokens, which cannot be mixed themselves
                mix_features = partial(mix, mixing=mixing)
            else:
                inputs = mix(inputs, mixing)
        with self._machine.autocast():
            logits = forward(inputs, mix_features)
        loss = self._objective(logits, labels, mixing, weights, transitions)
        self.optimizer.zero_grad()
        (loss * share).backward()
        self.optimizer.step()
        return loss.detach(), logits.detach()

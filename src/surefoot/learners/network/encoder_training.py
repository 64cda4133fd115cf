"""The steps of a blend's fine-tuned member."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from surefoot.arrays import Floats, Integers
from surefoot.data.samples import Samples
from surefoot.files.array_cache import gather
from surefoot.learners.network.machine import using_machine
from surefoot.learners.network.network import Network, NetworkModel
from surefoot.learners.network.objectives import Objective
from surefoot.learners.network.optimizers import Optimizer
from surefoot.learners.options import LearnerOptions

_SETTINGS = {"finetune": True, "optimizer": "adamw", "lr": 1e-4, "weight_decay": 0.01}
_WARM_UP = 0.1


def train_encoder(
    train: Samples,
    start: tuple[Floats, Floats],
    batches: list[Integers],
    of_blend: LearnerOptions,
    on_step: Callable[[], None],
) -> NetworkModel:
    """`start` has features, and the logits that the head is to give them at first."""
    options = of_blend.model_copy(update=_SETTINGS | {"model": of_blend.encoder})
    with using_machine(options) as machine:
        network = Network.for_training(train, options)
        body: Any = network.body
        body.head.imitate(*map(torch.from_numpy, start))
        # The embeddings are half of the weights, and a step meets few of them.
        body.features.model.get_input_embeddings().requires_grad_(False)
        network.to(machine.device).eval()  # dropout costs a CPU a fifth of each step
        optimizer, objective = Optimizer(network, options), Objective(options.label_smoothing, 0)
        targets, weights = train.targets.distributions(), train.targets.loss_weights
        for step, rows in enumerate(batches):
            done = (step + 0.5) / len(batches)
            optimizer.set_rate(options.lr * min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP)))
            arrays = targets[rows].astype(np.float32), weights[rows].astype(np.float32)
            tokens, soft, factors = (
                torch.from_numpy(own).to(machine.device)
                for own in (gather(train.part.inputs, train.rows[rows]), *arrays)
            )
            with machine.autocast():
                logits = network(tokens)
            optimizer.zero_grad()
            objective(logits, soft, None, factors, None).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimizer.step()
            on_step()
        optimizer.zero_grad()
    return NetworkModel(network, options.model)

"""The steps of a blend's fine-tuned member."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from surefoot.arrays import Floats, Integers
from surefoot.data.samples import Samples
from surefoot.files.array_cache import gather
from surefoot.files.tensor_files import read_tensors, write_tensors
from surefoot.learners.learner import Context
from surefoot.learners.network.checkpoints import IF_DAMAGED, grouped, joined
from surefoot.learners.network.machine import using_machine
from surefoot.learners.network.network import Network, NetworkModel, as_arrays, as_tensors
from surefoot.learners.network.objectives import Objective
from surefoot.learners.network.optimizers import Optimizer
from surefoot.learners.options import LearnerOptions

_SETTINGS = {"finetune": True, "optimizer": "adamw", "lr": 1e-4, "weight_decay": 0.01}
_WARM_UP, _STEPS_A_CHECKPOINT = 0.1, 128


def train_encoder(
    train: Samples,
    start: tuple[Floats, Floats],
    batches: list[Integers],
    of_blend: LearnerOptions,
    context: Context,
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

        def take_step(rows: Integers, done: float) -> None:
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

        progress, checkpoint, first = context.progress, context.checkpoint, 0
        if checkpoint and checkpoint.exists():
            first = _load(checkpoint, network, optimizer)
        with progress.stage(context.title, len(batches), first):
            for step, rows in enumerate(batches[first:], first + 1):
                take_step(rows, (step - 0.5) / len(batches))
                progress.step()
                if step % _STEPS_A_CHECKPOINT == 0:
                    progress.status(f"step {step:,} of {len(batches):,}")
                    if checkpoint:
                        _save(checkpoint, network, optimizer, step)
        optimizer.zero_grad()
    return NetworkModel(network, options.model)


def _save(path: Path, network: Network, optimizer: Optimizer, steps: int) -> None:
    states = {"network": network.state_dict(), "optimizer": optimizer.state_dict()}
    arrays = joined({name: as_arrays(state) for name, state in states.items()})
    write_tensors(path, arrays, {"steps": steps})


def _load(path: Path, network: Network, optimizer: Optimizer) -> int:
    """The steps done."""
    arrays, about = read_tensors(path, IF_DAMAGED)
    groups = grouped(arrays)
    network.load_state_dict(as_tensors(groups["network"]))
    optimizer.load_state_dict(as_tensors(groups["optimizer"]))
    return int(about["steps"])

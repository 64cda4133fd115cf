"""Optimizers, their learning rate, and their state as flat tensors."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.optim import SGD, AdamW, Optimizer

from surefoot.recipe.options import Options


def make_optimizer(network: nn.Module, options: Options) -> Optimizer:
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    if options.optimizer == "adamw":
        return AdamW(parameters, options.lr, weight_decay=options.weight_decay, fused=True)
    return SGD(
        parameters, options.lr, options.momentum, weight_decay=options.weight_decay, fused=True
    )


def cosine(progress: float) -> float:
    """The share of the first learning rate that is left: (1 + cos(π·progress)) / 2."""
    return (1 + math.cos(math.pi * progress)) / 2


def optimizer_tensors(optimizer: Optimizer) -> dict[str, Tensor]:
    return {
        f"{index}.{name}": tensor
        for index, state in optimizer.state_dict()["state"].items()
        for name, tensor in state.items()
        if tensor is not None
    }


def load_optimizer_tensors(optimizer: Optimizer, tensors: Mapping[str, Tensor]) -> None:
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    states: dict[int, dict[str, Tensor]] = {}
    for key, tensor in tensors.items():
        index, name = key.split(".")
        parameter = parameters[int(index)]
        if tensor.shape == parameter.shape:
            # A fused step walks raw memory, so state must be laid out as its parameter is.
            tensor = torch.empty_like(parameter).copy_(tensor)
        states.setdefault(int(index), {})[name] = tensor
    optimizer.load_state_dict({**optimizer.state_dict(), "state": states})

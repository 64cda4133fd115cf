"""The optimizers, as torch's fused kernels over state that exists from the start.

torch's optimizer classes import its compiler, which takes longer than a small run.
"""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from surefoot.errors import InputError
from surefoot.learners.network.network import Network
from surefoot.learners.options import NetworkOptions

ADAMW: dict[str, Any] = {"amsgrad": False, "beta1": 0.9, "beta2": 0.999, "eps": 1e-8}
# The published quintic. Five rounds bring all but the faintest singular values to about 1.
_LINEAR, _CUBIC, _QUINTIC = 3.4445, -4.7750, 2.0315
_ROUNDS = 5


def learning_rate(options: NetworkOptions, progress: float) -> float:
    """lr·(1 − progress), or lr·(1 + cos(π·progress)) / 2."""
    if options.lr_decay == "linear":
        return options.lr * (1 - progress)
    return options.lr * ((1 + math.cos(math.pi * progress)) / 2)


class Optimizer:
    def __init__(self, network: nn.Module, options: NetworkOptions) -> None:
        self._options = options
        self._parameters = [p for p in network.parameters() if p.requires_grad]
        hidden = set(hidden_weights(network)) if options.optimizer == "muon" else set()
        if options.optimizer == "muon" and not hidden:
            raise InputError(
                "`optimizer=muon` trains hidden linear and convolution layers, and this model has "
                "none. Use `optimizer=adamw`."
            )
        self._is_hidden = [p in hidden for p in self._parameters]
        # On a GPU the rate is a tensor, which a captured step reads anew at each replay.
        device = self._parameters[0].device
        self._rate = torch.zeros((), device=device) if device.type == "cuda" else options.lr
        # A fused kernel walks raw memory, so state is laid out as its parameter is.
        self._state = {"momentum": [torch.zeros_like(p) for p in self._parameters]}
        if options.optimizer != "sgd":
            self._state["square"] = [torch.zeros_like(p) for p in self._parameters]
            self._state["step"] = [torch.zeros((), device=p.device) for p in self._parameters]

    def set_rate(self, rate: float) -> None:
        self._rate = self._rate.fill_(rate) if isinstance(self._rate, Tensor) else rate

    def zero_grad(self) -> None:
        for parameter in self._parameters:
            parameter.grad = None

    @torch.no_grad()
    def step(self) -> None:
        used = [index for index, p in enumerate(self._parameters) if p.grad is not None]
        if hidden := [index for index in used if self._is_hidden[index]]:
            muon(
                [self._parameters[index] for index in hidden],
                [self._state["momentum"][index] for index in hidden],
                lr=self._rate,
                momentum=self._options.momentum,
                weight_decay=self._options.weight_decay,
            )
            used = [index for index in used if not self._is_hidden[index]]
        parameters: list[Any] = [self._parameters[index] for index in used]
        gradients = [parameter.grad for parameter in parameters]
        state: list[Any] = [[tensors[i] for i in used] for tensors in self._state.values()]
        common: dict[str, Any] = {
            "lr": self._rate,
            "weight_decay": 0.0 if any(self._is_hidden) else self._options.weight_decay,
            "maximize": False,
            "fused": True,
        }
        if self._options.optimizer != "sgd":
            means, squares, steps = state
            adamw(parameters, gradients, means, squares, [], steps, **common, **ADAMW)
        else:
            common |= {"momentum": self._options.momentum, "dampening": 0, "nesterov": False}
            sgd(parameters, gradients, state[0], **common)

    def state_dict(self) -> dict[str, Tensor]:
        return {
            f"{index}.{name}": tensor
            for name, tensors in self._state.items()
            for index, tensor in enumerate(tensors)
        }

    def load_state_dict(self, stored: Mapping[str, Tensor]) -> None:
        for name, tensor in self.state_dict().items():
            tensor.copy_(stored[name])


class WeightAverage:
    """An exponential moving average of a network's weights and batch statistics."""

    def __init__(self, network: Network, decay: float) -> None:
        self.network = copy.deepcopy(network).requires_grad_(False)
        self._decay = decay
        self._means, self._latest = (
            [t for t in (*one.parameters(), *one.buffers()) if t.is_floating_point()]
            for one in (self.network, network)
        )

    @torch.no_grad()
    def update(self, step: int) -> None:
        """Corrected for its start as Adam's moments are, so the initial weights have no part."""
        share = (1 - self._decay) / (1 - self._decay ** (step + 1))
        torch._foreach_lerp_(self._means, self._latest, share)


def hidden_weights(network: nn.Module) -> list[Tensor]:
    """Those of its linear and convolution layers, but for the last, which is taken for the head."""
    kinds = nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d
    layers = [layer for layer in network.modules() if isinstance(layer, kinds)]
    return list(dict.fromkeys(layer.weight for layer in layers[:-1] if layer.weight.requires_grad))


def orthogonalized(matrix: Tensor) -> Tensor:
    """About U·Vᵀ for a matrix U·S·Vᵀ, by Newton–Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalized(matrix.T).T
    matrix = matrix / matrix.norm().clamp_min(1e-12)
    for _ in range(_ROUNDS):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=_CUBIC, alpha=_QUINTIC)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=_LINEAR)
    return matrix


def muon(
    weights: Sequence[Tensor],
    means: Sequence[Tensor],
    *,
    lr: float | Tensor,
    momentum: float,
    weight_decay: float,
) -> None:
    """One step of Muon (Jordan et al., 2024), which moves a matrix equally in all directions.

    It has Nesterov momentum and decoupled decay, and a filter is a row of the matrix. torch's own
    Muon refuses convolution filters and computes in bfloat16, which most CPUs emulate.
    """
    for weight, mean in zip(weights, means, strict=True):
        assert weight.grad is not None
        mean.lerp_(weight.grad, 1 - momentum)
        # Channels last, as the filters lie in memory.
        ahead = weight.grad.lerp(mean, momentum).movedim(1, -1)
        step = orthogonalized(ahead.flatten(1).float()).reshape(ahead.shape).movedim(-1, 1)
        tallness = max(1, len(weight) / weight[0].numel())
        weight.mul_(1 - lr * weight_decay).sub_(step * (lr * tallness**0.5))

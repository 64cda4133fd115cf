"""Muon (Jordan et al., 2024): momentum whose step moves a matrix equally in all its directions.

torch's own Muon refuses convolution filters and computes in bfloat16, which most CPUs emulate.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

# The published quintic. Five rounds bring all but the faintest singular values to about 1.
_LINEAR, _CUBIC, _QUINTIC = 3.4445, -4.7750, 2.0315
_ROUNDS = 5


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
    """One step, with Nesterov momentum and decoupled decay. A filter is a row of the matrix."""
    for weight, mean in zip(weights, means, strict=True):
        assert weight.grad is not None
        mean.lerp_(weight.grad, 1 - momentum)
        # Channels last, as the filters lie in memory.
        ahead = weight.grad.lerp(mean, momentum).movedim(1, -1)
        step = orthogonalized(ahead.flatten(1).float()).reshape(ahead.shape).movedim(-1, 1)
        tallness = max(1, len(weight) / weight[0].numel())
        weight.mul_(1 - lr * weight_decay).sub_(step * (lr * tallness**0.5))

"""The built-in trainer's Muon, as an ordinary torch optimizer."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.optim.adamw import adamw

from surefoot.errors import InputError
from surefoot.recipe.options import checked
from surefoot.training.muon import hidden_weights, muon
from surefoot.training.optimizers import ADAMW


class Muon(torch.optim.Optimizer):
    """Muon for a model's hidden linear and convolution weights, and plain Adam for the rest.

    It takes the model, not its parameters, because it must know the layers. The last linear or
    convolution layer counts as the head.
    """

    def __init__(
        self, model: nn.Module, lr: float = 0.02, momentum: float = 0.9, weight_decay: float = 0.1
    ) -> None:
        if not isinstance(model, nn.Module):
            raise InputError(f"Muon takes the model, not a {type(model).__name__}.")
        hidden = hidden_weights(model)
        known = set(hidden)
        others = [p for p in model.parameters() if p.requires_grad and p not in known]
        groups = [{"params": hidden, "hidden": True}, {"params": others, "weight_decay": 0.0}]
        settings = checked({"lr": lr, "momentum": momentum, "weight_decay": weight_decay})
        super().__init__([group for group in groups if group["params"]], settings)

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure and closure()
        for group in self.param_groups:
            used = [p for p in group["params"] if p.grad is not None]
            means = [self._kept(p, "momentum", p) for p in used]
            rates = {name: group[name] for name in ("lr", "weight_decay")}
            if group.get("hidden"):
                muon(used, means, momentum=group["momentum"], **rates)
                continue
            squares = [self._kept(p, "square", p) for p in used]
            steps = [self._kept(p, "step", torch.zeros(())) for p in used]
            gradients = [p.grad for p in used]
            adamw(used, gradients, means, squares, [], steps, maximize=False, **rates, **ADAMW)
        return loss

    def _kept(self, parameter: torch.Tensor, name: str, like: torch.Tensor) -> torch.Tensor:
        state: dict[str, torch.Tensor] = self.state[parameter]
        if name not in state:
            state[name] = torch.zeros_like(like)
        return state[name]

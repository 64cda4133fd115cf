"""The built-in trainer's loss, mixup and Muon, for use in any torch loop."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from surefoot.errors import InputError
from surefoot.labels.noise import Noise
from surefoot.learners.network.objectives import Objective, mix
from surefoot.learners.network.optimizers import ADAMW, hidden_weights, muon
from surefoot.learners.options import NetworkOptions
from surefoot.seeds import Stream, generator


class Loss(nn.Module):
    """Cross-entropy with label smoothing, focal weighting and denoising, averaged over the batch.

    Parameters
    ----------
    label_smoothing : float
        The share of each label that is spread evenly over the classes.
    focal : float
        Focal loss's γ. 0 is plain cross-entropy.

    Examples
    --------
    >>> round(Loss(focal=1)(torch.zeros(1, 2), torch.tensor([0])).item(), 4)
    0.3466
    """

    def __init__(self, *, label_smoothing: float = 0.0, focal: float = 0.0) -> None:
        super().__init__()
        self._objective = Objective(
            **NetworkOptions.parse({"label_smoothing": label_smoothing, "focal": focal})
        )
        self._on_device: tuple[Noise, Tensor] | None = None

    def forward(
        self,
        logits: Tensor,
        labels: Tensor,
        mixing: Tensor | None = None,
        *,
        weights: Tensor | None = None,
        noise: Noise | None = None,
    ) -> Tensor:
        """The loss of a batch.

        Parameters
        ----------
        logits : Tensor
            Samples × classes.
        labels : Tensor
            Each sample's class, as an integer; or the distributions of `sampler.targets`.
        mixing : Tensor, optional
            The weight that `Mixup` returned for this batch.
        weights : Tensor, optional
            A factor for each sample's loss: `sampler.weights(indices)`.
        noise : Noise, optional
            The label noise to correct for: `sampler.noise`.

        Returns
        -------
        Tensor
            A scalar.
        """
        is_soft = labels.shape == logits.shape and labels.is_floating_point()
        if (
            logits.ndim != 2
            or logits.shape[1] < 2
            or not (is_soft or labels.shape == logits.shape[:1])
        ):
            raise InputError(
                f"The logits have shape {tuple(logits.shape)} and the labels "
                f"{tuple(labels.shape)}. Give samples × classes, and a class number a sample."
            )
        if labels.is_floating_point() and not is_soft:
            raise InputError(f"The labels are {labels.dtype}. Give class numbers as integers.")
        if weights is not None and weights.shape != labels.shape[:1]:
            raise InputError(
                f"The weights have shape {tuple(weights.shape)}, for {len(labels)} samples. Give "
                "`sampler.weights(indices)`."
            )
        weights = None if weights is None else weights.to(logits.device, torch.float32)
        return self._objective(
            logits,
            labels if is_soft else labels.long(),
            mixing,
            weights,
            self._transitions(noise, logits),
        )

    def _transitions(self, noise: Noise | None, logits: Tensor) -> Tensor | None:
        if noise is None or not noise.found:
            return None
        if self._on_device is None or self._on_device[0] is not noise:
            matrix = noise.transitions(logits.shape[1])
            self._on_device = noise, torch.tensor(matrix, dtype=torch.float32, device=logits.device)
        return self._on_device[1]

    def extra_repr(self) -> str:
        return f"label_smoothing={self._objective.label_smoothing}, focal={self._objective.focal}"


class Mixup(nn.Module):
    """Mixes each sample with another of its batch. In evaluation mode it mixes nothing.

    Parameters
    ----------
    alpha : float
        Each batch's mixing weight is drawn from Beta(α, α).
    seed : int
        The weights follow from this and the number of calls, which `state_dict` holds.

    Examples
    --------
    >>> model, labels = nn.Linear(4, 2), torch.tensor([0, 1, 1])
    >>> inputs, mixing = Mixup(0.2)(torch.randn(3, 4))
    >>> Loss()(model(inputs), labels, mixing).backward()
    """

    def __init__(self, alpha: float, *, seed: int = 0) -> None:
        super().__init__()
        values = NetworkOptions.parse({"mixup": alpha, "seed": seed})
        self.alpha, self.seed = values["mixup"], values["seed"]
        self._calls = 0

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor | None]:
        """Mix a batch.

        Parameters
        ----------
        inputs : Tensor
            Of floats, with the samples along the first axis.

        Returns
        -------
        tuple
            The mixed inputs, and the mixing weight for `Loss`, which is None if nothing was mixed.
        """
        if not (self.training and self.alpha):
            return inputs, None
        if not inputs.is_floating_point():
            raise InputError(
                f"Inputs of {inputs.dtype} cannot be mixed. Mix images after converting them to "
                "floats, and text after embedding it."
            )
        weight = generator(self.seed, Stream.MIXUP, self._calls).beta(self.alpha, self.alpha)
        self._calls += 1
        mixing = torch.full((), weight, dtype=torch.float32, device=inputs.device)
        return mix(inputs, mixing).to(inputs.dtype), mixing

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self._calls)

    def set_extra_state(self, state: Tensor) -> None:
        self._calls = int(state)

    def extra_repr(self) -> str:
        return f"alpha={self.alpha}"


class Muon(torch.optim.Optimizer):
    """An optimizer: Muon for the hidden linear and convolution weights, and Adam for the rest.

    Parameters
    ----------
    model : torch.nn.Module
        The model and not its parameters, because Muon must know the layers. The last linear or
        convolution layer counts as the head, and gets Adam.
    lr : float
        The learning rate of both.
    momentum, weight_decay : float
        For the hidden weights. The rest have no weight decay.

    Examples
    --------
    >>> model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
    >>> optimizer = Muon(model)
    >>> Loss()(model(torch.randn(3, 4)), torch.tensor([0, 1, 1])).backward()
    >>> optimizer.step()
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
        settings = NetworkOptions.parse(
            {"lr": lr, "momentum": momentum, "weight_decay": weight_decay}
        )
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

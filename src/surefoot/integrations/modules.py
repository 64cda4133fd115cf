"""The objectives of the built-in trainer, as ordinary modules."""

import torch
from torch import Tensor, nn

from surefoot.errors import InputError
from surefoot.recipe.options import checked
from surefoot.seeds import Stream, generator
from surefoot.training.objectives import Objective, mix


class Loss(nn.Module):
    """Cross-entropy with label smoothing and focal weighting, averaged over the batch.

    >>> round(Loss(focal=1)(torch.zeros(1, 2), torch.tensor([0])).item(), 4)
    0.3466
    """

    def __init__(self, *, label_smoothing: float = 0.0, focal: float = 0.0) -> None:
        super().__init__()
        self._objective = Objective(**checked({"label_smoothing": label_smoothing, "focal": focal}))

    def forward(self, logits: Tensor, labels: Tensor, mixing: Tensor | None = None) -> Tensor:
        """`mixing` is what `Mixup` returned with the inputs."""
        if logits.ndim != 2 or logits.shape[1] < 2 or labels.shape != logits.shape[:1]:
            raise InputError(
                f"The logits have shape {tuple(logits.shape)} and the labels "
                f"{tuple(labels.shape)}. Give samples × classes, and a class number a sample."
            )
        if labels.is_floating_point():
            raise InputError(f"The labels are {labels.dtype}. Give class numbers as integers.")
        return self._objective(logits, labels.long(), mixing)

    def extra_repr(self) -> str:
        return f"label_smoothing={self._objective.label_smoothing}, focal={self._objective.focal}"


class Mixup(nn.Module):
    """Mixes each sample with another of its batch, by a weight from Beta(α, α).

    It returns the inputs and that weight, for `Loss`. In evaluation mode it mixes nothing. The
    weight follows from `seed` and the number of calls, which is its state.
    """

    def __init__(self, alpha: float, *, seed: int = 0) -> None:
        super().__init__()
        values = checked({"mixup": alpha, "seed": seed})
        self.alpha, self.seed = values["mixup"], values["seed"]
        self._calls = 0

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor | None]:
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

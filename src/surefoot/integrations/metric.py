"""The Accumulator as a metric of torchmetrics, which Lightning brings along."""

import inspect
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric

from surefoot import metrics
from surefoot.calibration.accumulator import Accumulator
from surefoot.errors import InputError, suggest
from surefoot.integrations.history import merged
from surefoot.integrations.ranks import Layout, process_group


class CalibrationMetric(Metric):
    """One of `surefoot.metrics` over a stream of batches and all ranks, for `self.log`.

    Its sums stay on the host in float64, whatever becomes of the module that holds it.
    """

    is_differentiable = False
    _forward_cache: Any

    def __init__(self, metric: str = "ece", *, bins: int | None = None) -> None:
        super().__init__()
        if metric not in metrics.__all__:
            raise InputError(f"There is no metric {metric!r}. {suggest(metric, metrics.__all__)}")
        if (
            bins is not None
            and "bins" not in inspect.signature(getattr(metrics, metric)).parameters
        ):
            raise InputError(f"`bins` has no effect on {metric}. Drop it.")
        self._name = metric
        self._bins: dict[str, Any] = {} if bins is None else {"bins": bins}
        self._seen = Accumulator(**self._bins)

    def update(self, labels: Any, *, probs: Any = None, logits: Any = None) -> None:
        self._seen.update(labels, probs=probs, logits=logits)

    def forward(self, labels: Any, *, probs: Any = None, logits: Any = None) -> Tensor:
        """Add the batch, and return its own value."""
        self.update(labels, probs=probs, logits=logits)
        value = getattr(metrics, self._name)(labels, probs=probs, logits=logits, **self._bins)
        self._forward_cache = result = torch.tensor(value, device=self.device)
        return result

    def compute(self) -> Tensor:
        everyone = Layout(1, 1, False, *(process_group() or ()))
        result = merged(self._name, self._seen, everyone).result()
        return torch.tensor(getattr(result, self._name), device=self.device)

    def reset(self) -> None:
        super().reset()
        self._seen.reset()

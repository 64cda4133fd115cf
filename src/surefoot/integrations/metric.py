"""Surefoot's metrics as a torchmetrics `Metric`, for logging under Lightning."""

import inspect
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric

from surefoot import metrics
from surefoot.calibration.accumulator import Accumulator
from surefoot.calibration.metrics import METRICS
from surefoot.errors import InputError, suggest
from surefoot.integrations.history import merged
from surefoot.integrations.ranks import Layout, process_group


class CalibrationMetric(Metric):
    """One of `surefoot.metrics` over a stream of batches and all ranks, for `self.log`.

    Its sums stay on the CPU in float64, even if the module that holds it is moved or cast.

    Parameters
    ----------
    metric : str
        The name of a function in `surefoot.metrics`.
    bins : int, optional
        For a metric that has bins. Default: 15.

    Examples
    --------
    >>> ece = CalibrationMetric("ece")
    >>> ece.update([1, 0], probs=[0.96, 1.0])
    >>> round(ece.compute().item(), 2)
    0.48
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
        """Add a batch.

        Parameters
        ----------
        labels : array-like
            Each row's true class.
        probs, logits : array-like
            Give one: samples × classes, or flat for class 1 of two.
        """
        self._seen.update(labels, probs=probs, logits=logits)

    def forward(self, labels: Any, *, probs: Any = None, logits: Any = None) -> Tensor:
        """Add a batch, and measure it.

        Parameters
        ----------
        labels : array-like
            Each row's true class.
        probs, logits : array-like
            Give one: samples × classes, or flat for class 1 of two.

        Returns
        -------
        Tensor
            The metric of this batch alone.
        """
        self.update(labels, probs=probs, logits=logits)
        value = getattr(metrics, self._name)(labels, probs=probs, logits=logits, **self._bins)
        self._forward_cache = result = torch.tensor(value, device=self.device)
        return result

    def compute(self) -> Tensor:
        """The metric of all batches so far, on all ranks."""
        everyone = Layout(1, 1, False, *(process_group() or ()))
        summed = merged(self._name, self._seen, everyone)._summed()
        return torch.tensor(METRICS[self._name](summed), device=self.device)

    def reset(self) -> None:
        """Forget every batch."""
        super().reset()
        self._seen.reset()

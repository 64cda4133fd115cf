"""Batch norm's running statistics, kept sound in short runs and over short batches."""

from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from surefoot.recipe.options import MODELS, Options

_MOMENTUM = 0.1


class BatchNorms:
    def __init__(self, network: nn.Module, options: Options) -> None:
        self._layers = [layer for layer in network.modules() if isinstance(layer, _BatchNorm)]
        # Any other network may bring statistics and a momentum of its own.
        self._is_built_in = options.model in MODELS

    def prepare(self, samples: int, share: float, step: int) -> bool:
        """Set the layers up for a step, and say whether they are as they usually are.

        The first steps average evenly, or the initial variance of 1 would linger for dozens. A
        short batch counts for less, and a single sample, which has no statistics, for nothing.
        """
        momentum = max(_MOMENTUM * share, 1 / (step + 1))
        for layer in self._layers:
            if self._is_built_in:
                layer.momentum = momentum
            if samples == 1:
                layer.eval()
        return samples > 1 and momentum == _MOMENTUM

"""The batches of a round: cut from samples on the device, or streamed if those are too many."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from surefoot.arrays import Floats, Integers
from surefoot.data.dataset import Samples
from surefoot.recipe.options import Options
from surefoot.seeds import Stream, generator
from surefoot.training.augmentation import augmentation
from surefoot.training.streaming import fits, streamed


class Batch(NamedTuple):
    """Samples as they are stored, with the random draws that the step applies to them."""

    inputs: Tensor
    labels: Tensor
    draws: Tensor | None = None
    mixing: Tensor | None = None
    weights: Tensor | None = None
    transitions: Tensor | None = None


class Batches:
    def __init__(self, options: Options, device: torch.device) -> None:
        self._options = options
        self._device = device
        self._resident: dict[int, Tensor | None] = {}

    def for_training(
        self,
        samples: Samples,
        order: Integers,
        round_index: int,
        weights: Floats | None = None,
        transitions: Floats | None = None,
    ) -> Iterator[Batch]:
        """The round's random draws go to the device at once, so no step waits for the host."""
        options, inputs = self._options, samples.part.inputs
        labels = self._on_device(samples.labels[order]).split(options.batch_size)
        draws = mixings = weighings = None
        if augment := augmentation(options, inputs.shape[1:], self._device):
            random = generator(options.seed, Stream.AUGMENT, round_index)
            draws = augment.draw(len(order), random).split(options.batch_size)
        if options.mixup:
            random = generator(options.seed, Stream.MIXUP, round_index)
            shares = random.beta(options.mixup, options.mixup, len(labels))
            mixings = self._on_device(shares.astype(np.float32)).unbind()
        if weights is not None:
            weighings = self._on_device(weights[order].astype(np.float32)).split(options.batch_size)
        noise = None if transitions is None else self._on_device(transitions.astype(np.float32))
        for step, batch in enumerate(self._cut(inputs, samples.rows[order], options.batch_size)):
            draw, mixing, weight = (p[step] if p else None for p in (draws, mixings, weighings))
            yield Batch(batch, labels[step], draw, mixing, weight, noise)

    def for_evaluation(self, samples: Samples) -> Iterator[Tensor]:
        # A CPU is fastest while activations fit its cache; a GPU, with few launches.
        size = self._options.batch_size * 4 if self._device.type == "cuda" else 128
        return self._cut(samples.part.inputs, samples.rows, size)

    def _cut(self, inputs: np.ndarray, rows: Integers, size: int) -> Iterator[Tensor]:
        if id(inputs) not in self._resident:
            is_small = fits(inputs, self._device)
            self._resident[id(inputs)] = self._on_device(inputs) if is_small else None
        resident = self._resident[id(inputs)]
        if resident is None:
            return streamed(inputs, rows, size, self._device)
        return (resident.index_select(0, some) for some in self._on_device(rows).split(size))

    def _on_device(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self._device)

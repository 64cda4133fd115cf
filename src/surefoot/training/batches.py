"""Samples resident on the device, and the batches cut from them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from surefoot.arrays import Integers
from surefoot.data.dataset import Samples
from surefoot.recipe.options import Options
from surefoot.seeds import Stream, generator
from surefoot.training.augmentation import Augmentation
from surefoot.training.objectives import mix


@dataclass(frozen=True)
class Batch:
    inputs: Tensor
    labels: Tensor
    mixing: Tensor | None


class Batches:
    def __init__(self, options: Options, device: torch.device) -> None:
        self._options = options
        self._device = device
        self._resident: dict[int, Tensor] = {}

    def for_training(self, samples: Samples, order: Integers, round_index: int) -> Iterator[Batch]:
        """The round's random draws go to the device at once, so no step waits for the host."""
        options, inputs = self._options, self._inputs(samples)
        rows = self._on_device(samples.rows[order]).split(options.batch_size)
        labels = self._on_device(samples.labels[order]).split(options.batch_size)
        augment = None
        if options.augment != "none":
            augment = Augmentation(options.augment, inputs.shape[1], inputs.shape[2], self._device)
            random = generator(options.seed, Stream.AUGMENT, round_index)
            draws = augment.draw(len(order), random).split(options.batch_size)
        mixings = None
        if options.mixup:
            random = generator(options.seed, Stream.MIXUP, round_index)
            weights = random.beta(options.mixup, options.mixup, len(rows))
            mixings = self._on_device(weights.astype(np.float32))
        for step in range(len(rows)):
            batch = inputs.index_select(0, rows[step])
            if augment:
                batch = augment(batch, draws[step])
            mixing = None if mixings is None else mixings[step]
            yield Batch(batch if mixing is None else mix(batch, mixing), labels[step], mixing)

    def for_evaluation(self, samples: Samples) -> Iterator[Tensor]:
        inputs = self._inputs(samples)
        # A CPU is fastest while activations fit its cache; a GPU, with few launches.
        size = self._options.batch_size * 4 if self._device.type == "cuda" else 128
        return (inputs.index_select(0, rows) for rows in self._on_device(samples.rows).split(size))

    def _inputs(self, samples: Samples) -> Tensor:
        """On the CPU this is the memory-mapped cache itself."""
        inputs = samples.part.inputs
        if id(inputs) not in self._resident:
            self._resident[id(inputs)] = self._on_device(inputs)
        return self._resident[id(inputs)]

    def _on_device(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self._device)

"""The batches of a round: cut from samples on the device, or streamed if those are too many."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from surefoot.arrays import Integers
from surefoot.data.dataset import Samples
from surefoot.recipe.options import Options
from surefoot.seeds import Stream, generator
from surefoot.training.augmentation import Augmentation
from surefoot.training.objectives import mix
from surefoot.training.streaming import fits, streamed


@dataclass(frozen=True)
class Batch:
    inputs: Tensor
    labels: Tensor
    mixing: Tensor | None
    mix_features: Callable[[Tensor], Tensor] | None = None
    """For tokens, which cannot be mixed themselves."""


class Batches:
    def __init__(self, options: Options, device: torch.device) -> None:
        self._options = options
        self._device = device
        self._resident: dict[int, Tensor | None] = {}

    def for_training(self, samples: Samples, order: Integers, round_index: int) -> Iterator[Batch]:
        """The round's random draws go to the device at once, so no step waits for the host."""
        options, inputs = self._options, samples.part.inputs
        labels = self._on_device(samples.labels[order]).split(options.batch_size)
        augment = None
        if options.augment != "none":
            augment = Augmentation(options.augment, inputs.shape[1], inputs.shape[2], self._device)
            random = generator(options.seed, Stream.AUGMENT, round_index)
            draws = augment.draw(len(order), random).split(options.batch_size)
        mixings = None
        if options.mixup:
            random = generator(options.seed, Stream.MIXUP, round_index)
            weights = random.beta(options.mixup, options.mixup, len(labels))
            mixings = self._on_device(weights.astype(np.float32))
        for step, batch in enumerate(self._cut(inputs, samples.rows[order], options.batch_size)):
            if augment:
                batch = augment(batch, draws[step])
            if mixings is None:
                yield Batch(batch, labels[step], None)
            elif batch.dtype == torch.int32:
                yield Batch(batch, labels[step], mixings[step], partial(mix, mixing=mixings[step]))
            else:
                yield Batch(mix(batch, mixings[step]), labels[step], mixings[step])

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

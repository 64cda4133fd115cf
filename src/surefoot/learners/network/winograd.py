"""3×3 convolutions by Winograd's F(4×4, 3×3), which needs a quarter of the multiplications.

In fp32 on an x86 CPU, torch's convolutions already run near the machine's peak rate, so only less
arithmetic is faster. A 6×6 tile and a filter are each mapped to 36 values; there, convolution is 36
matrix products over the channels; and the result maps back to 4×4 outputs (Lavin and Gray, 2016).
"""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn


class Widths(NamedTuple):
    """The fewest channels from which the products save more than mapping the tiles costs.

    A backward pass shares one mapping between two products, so training gains from narrower layers.
    """

    training: int
    evaluation: int


WITH_AVX2, WITH_AVX512 = Widths(64, 128), Widths(96, 256)
_FEWEST_TILES = 64
_TILES_A_THREAD = 128
_widths = ContextVar[Widths | None]("winograd", default=None)


@contextmanager
def winograd(widths: Widths | None) -> Iterator[None]:
    """Within this, as within autocast, the built-in networks compute in the other way."""
    token = _widths.set(widths)
    try:
        yield
    finally:
        _widths.reset(token)


class Conv2d(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        if not torch.compiler.is_compiling() and self._gains(input):
            output: Tensor = _Convolution.apply(input, self.weight)  # type: ignore[no-untyped-call]
            return output
        return super().forward(input)

    def _gains(self, images: Tensor) -> bool:
        if (widths := _widths.get()) is None:
            return False
        samples, _, height, width = images.shape
        tiles = -(-height // 4) * -(-width // 4)
        fewest = widths.training if self.training else widths.evaluation
        return (
            (self.kernel_size, self.stride, self.padding) == ((3, 3), (1, 1), (1, 1))
            and min(self.in_channels, self.out_channels) >= fewest
            and samples * tiles >= _FEWEST_TILES
            and height * width >= 12 * tiles
        )


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, filters: Tensor) -> Tensor:
        ctx.save_for_backward(images, filters)
        mapped = _map(_matrices()[1], filters.permute(2, 3, 1, 0), filters.shape[0])
        return _convolve(images, mapped)[0]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        # The images' gradient is a convolution by the mirrored filters. The filters' gradient
        # pairs the same mapped tiles with the images, so the forward pass need keep none.
        images, filters = ctx.saved_tensors
        mirroring = _matrices()[1].flip(1)
        mapped = _map(mirroring, filters.permute(2, 3, 0, 1), filters.shape[1])
        of_images, of_mapped = _convolve(gradient, mapped, paired_with=images)
        of_filters = (mirroring.T @ of_mapped.flatten(1)).view(3, 3, *filters.shape[:2])
        return of_images, of_filters.permute(2, 3, 0, 1)


def _convolve(
    images: Tensor, filters: Tensor, paired_with: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """A few images at a time, so that their mapped tiles stay in the cache."""
    for_outputs, _, for_inputs = _matrices()
    samples, channels, height, width = images.shape
    outputs = filters.shape[2]
    below, beside = -height % 4, -width % 4
    result = images.new_empty(samples, height + below, width + beside, outputs)
    pairing = images.new_zeros(0 if paired_with is None else filters.shape)
    tiles = (height + below) * (width + beside) // 16
    count = max(1, _TILES_A_THREAD * torch.get_num_threads() // tiles)
    for chunk in (slice(start, start + count) for start in range(0, samples, count)):
        padded = _padded(images[chunk], (1, 1 + beside, 1, 1 + below))
        mapped = _map(for_inputs, _tiles(padded, 6), channels)
        target = _tiles(result[chunk], 4)
        target.copy_((for_outputs.T @ torch.bmm(mapped, filters).flatten(1)).view(target.shape))
        if paired_with is not None:
            others = _tiles(_padded(paired_with[chunk], (0, beside, 0, below)), 4)
            pairing.baddbmm_(mapped.transpose(1, 2), _map(for_outputs, others, outputs))
    return result[:, :height, :width].contiguous().permute(0, 3, 1, 2), pairing


def _padded(images: Tensor, margins: tuple[int, int, int, int]) -> Tensor:
    """Channels last."""
    images = images.permute(0, 2, 3, 1)
    return nn.functional.pad(images, (0, 0, *margins)) if any(margins) else images


def _tiles(images: Tensor, side: int) -> Tensor:
    """A view of side × side × samples × tile rows × tile columns × channels."""
    return images.unfold(1, side, 4).unfold(2, side, 4).permute(4, 5, 0, 1, 2, 3)


def _map(matrix: Tensor, squares: Tensor, channels: int) -> Tensor:
    return (matrix @ squares.reshape(matrix.shape[1], -1)).view(36, -1, channels)


@functools.cache
def _matrices() -> tuple[Tensor, Tensor, Tensor]:
    """The maps to 36 values from 4×4 outputs, 3×3 filters and 6×6 inputs.

    They evaluate and interpolate polynomials at five points and infinity. These points keep the
    error near 1e-6.
    """
    points = np.array([0, 1, -1, 0.5, -2])
    outputs, filters, inputs = (
        np.vstack([np.vander(points, size, increasing=True), np.eye(size)[-1]])
        for size in (4, 3, 6)
    )
    one, two, three = (
        torch.tensor(np.kron(line, line), dtype=torch.float32)
        for line in (outputs, filters, np.linalg.inv(inputs).T)
    )
    return one, two, three

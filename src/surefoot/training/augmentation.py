"""Random crops and flips of a whole batch in one gather."""

import numpy as np
import torch
from torch import Tensor

from surefoot.recipe.options import Options


class Augmentation:
    """Pads by `shift` of the side with zeros, crops back, and mirrors half."""

    def __init__(
        self, kind: str, shift: float, height: int, width: int, device: torch.device
    ) -> None:
        self._pad = max(1, int(min(height, width) * shift)) if "crop" in kind else 0
        self._flips = "flip" in kind
        self._stride = width + 2 * self._pad
        self._plane = (height + 2 * self._pad) * self._stride
        window = torch.arange(height)[:, None] * self._stride + torch.arange(width)
        self._windows = torch.stack([window, window.flip(1)]).flatten(1).to(device)

    def draw(self, count: int, random: np.random.Generator) -> Tensor:
        """For each of `count` images, where its window starts and whether it is mirrored."""
        down, right = random.integers(2 * self._pad + 1, size=(2, count))
        mirrored = random.integers(2 if self._flips else 1, size=count)
        draws = np.stack([down * self._stride + right, mirrored], axis=1)
        return torch.from_numpy(draws).to(self._windows.device)

    def __call__(self, images: Tensor, draws: Tensor) -> Tensor:
        """`images` are samples × height × width × channels."""
        padded = torch.nn.functional.pad(images, (0, 0, *[self._pad] * 4))
        corners = torch.arange(len(images), device=images.device) * self._plane + draws[:, 0]
        pixels = self._windows.index_select(0, draws[:, 1]) + corners[:, None]
        return padded.flatten(0, 2).index_select(0, pixels.flatten()).view(images.shape)


def augmentation(
    options: Options, sample_shape: tuple[int, ...], device: torch.device
) -> Augmentation | None:
    if options.augment == "none":
        return None
    return Augmentation(options.augment, options.shift, sample_shape[0], sample_shape[1], device)

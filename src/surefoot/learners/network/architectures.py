"""The built-in networks.

A model is a function of `shape` and `classes` that returns a torch module. `shape` is one sample's:
(channels, height, width) or (features,). The module maps standardized float32 inputs to logits.

Stored runs hold weights for these very layers: a changed network needs a new name.
"""

import functools
import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from surefoot.arrays import Array
from surefoot.errors import InputError
from surefoot.features.terms import VOCABULARY
from surefoot.learners.network.winograd import Conv2d

Shape = tuple[int, ...]
Model = Callable[[Shape, int], nn.Module]
Mix = Callable[[Tensor], Tensor]

_BAG_WIDTH = 64
# A new head has far to go at the small rate that suits pretrained weights.
_HEAD_GAIN = 10


def small(shape: Shape, classes: int) -> nn.Module:
    """Five convolutions, made for a CPU: the stem halves the image before any wide layer."""
    channels, side = _image(shape, "small")
    stem = _convolution(channels, 32, 4, stride=2) if side >= 16 else _convolution(channels, 32)
    body = [
        _convolution(32, 32, pool=True),
        _convolution(32, 64),
        _convolution(64, 96, pool=True),
        _convolution(96, 128),
    ]
    for block in body:
        _start_as_identity(block.get_parameter("0.weight"))
    head = _GlobalMax(1), nn.Flatten(), nn.Linear(128, classes), _Scale(0.25)
    return nn.Sequential(stem, *body, *head)


def mlp(shape: Shape, classes: int) -> nn.Module:
    """Two hidden layers of 256."""

    def hidden(inputs: int) -> nn.Module:
        return nn.Sequential(nn.Linear(inputs, 256, bias=False), nn.BatchNorm1d(256), nn.ReLU())

    return nn.Sequential(
        nn.Flatten(), hidden(math.prod(shape)), hidden(256), nn.Linear(256, classes)
    )


def resnet(depths: tuple[int, ...], bottleneck: bool, shape: Shape, classes: int) -> nn.Module:
    """He et al.'s ResNet with the CIFAR stem: one 3×3 convolution and no max-pool."""
    channels, _ = _image(shape, "a ResNet")
    layers: list[nn.Module] = [_convolution(channels, 64)]
    channels = 64
    for stage, depth in enumerate(depths):
        for block in range(depth):
            stride = 2 if stage > 0 and block == 0 else 1
            residual = _Residual(channels, 64 * 2**stage, stride, bottleneck)
            layers.append(residual)
            channels = residual.outputs
    return nn.Sequential(
        *layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes)
    )


BUILT_IN: dict[str, Model] = {
    "small": small,
    "mlp": mlp,
    "resnet18": functools.partial(resnet, (2, 2, 2, 2), False),
    "resnet34": functools.partial(resnet, (3, 4, 6, 3), False),
    "resnet50": functools.partial(resnet, (3, 4, 6, 3), True),
}


class _Residual(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int, bottleneck: bool) -> None:
        super().__init__()
        self.outputs = 4 * width if bottleneck else width
        if bottleneck:
            self.body = nn.Sequential(
                _convolution(inputs, width, 1),
                _convolution(width, width, stride=stride),
                _convolution(width, self.outputs, 1, activate=False),
            )
        else:
            self.body = nn.Sequential(
                _convolution(inputs, width, stride=stride),
                _convolution(width, width, activate=False),
            )
        self.shortcut: nn.Module = nn.Identity()
        if stride != 1 or inputs != self.outputs:
            self.shortcut = _convolution(inputs, self.outputs, 1, stride=stride, activate=False)

    def forward(self, inputs: Tensor) -> Tensor:
        return nn.functional.relu(self.body(inputs) + self.shortcut(inputs), inplace=True)


class _GlobalMax(nn.AdaptiveMaxPool2d):
    def forward(self, input: Tensor) -> Tensor:
        if torch.compiler.is_exporting():  # torch 2.11 has no ONNX form of adaptive max-pooling
            return input.amax(dim=(2, 3), keepdim=True)
        pooled: Tensor = super().forward(input)
        return pooled


class _Scale(nn.Module):
    """Damps a head whose inputs are maxima, which would otherwise need a rate of its own."""

    def __init__(self, factor: float) -> None:
        super().__init__()
        self.factor = factor

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs * self.factor


def _convolution(
    inputs: int,
    outputs: int,
    kernel: int = 3,
    *,
    stride: int = 1,
    pool: bool = False,
    activate: bool = True,
) -> nn.Sequential:
    # Pooling first leaves a quarter of the values to normalize and activate.
    return nn.Sequential(
        Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False),
        *([nn.MaxPool2d(2, ceil_mode=True)] if pool else []),
        nn.BatchNorm2d(outputs),
        *([nn.ReLU(inplace=True)] if activate else []),
    )


def _start_as_identity(filters: Tensor) -> None:
    """The first filters pass their input on, so that a short run begins as a shallow network."""
    nn.init.dirac_(filters.data[: filters.shape[1]])


def _image(shape: Shape, model: str) -> tuple[int, int]:
    """The channels and the shorter side."""
    if len(shape) != 3:
        raise InputError(f"`model`: {model} takes images, and this data is not. Use `model=mlp`.")
    return shape[0], min(shape[1:])


class TwoStage(nn.Module):
    """Samples to features to logits. Tokens cannot be mixed, so mixup mixes the features."""

    def __init__(self, features: nn.Module, head: nn.Module) -> None:
        super().__init__()
        self.features = features
        self.head = head

    def forward(self, samples: Tensor, mix: Mix | None = None) -> Tensor:
        features = self.features(samples)
        logits: Tensor = self.head(mix(features) if mix else features)
        return logits


class TermBag(nn.Module):
    """The sum of a text's term vectors, weighted by inverse document frequency to unit length."""

    rarity: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.vectors = nn.Parameter(torch.zeros(VOCABULARY, width))
        self.register_buffer("rarity", torch.ones(VOCABULARY))

    def fit_rarity(self, terms: Array) -> None:
        counts = np.bincount(terms[terms >= 0], minlength=VOCABULARY)
        self.rarity.copy_(torch.from_numpy(np.log((1 + len(terms)) / (1 + counts)) + 1))

    def forward(self, terms: Tensor) -> Tensor:
        present, terms = terms >= 0, terms.clamp_min(0).long()
        weights = self.rarity[terms] * present
        weights = functional.normalize(functional.dropout(weights, 0.4, self.training), dim=1)
        if torch.compiler.is_compiling():
            return (functional.embedding(terms, self.vectors) * weights[..., None]).sum(dim=1)
        counts = present.sum(dim=1)
        return functional.embedding_bag(
            terms[present],
            self.vectors,
            counts.cumsum(0) - counts,
            mode="sum",
            per_sample_weights=weights[present],
        )


def bag(classes: int) -> TwoStage:
    """A linear model of a text's terms, of low rank so that many classes cost little."""
    width = min(_BAG_WIDTH, 4 * classes)
    return TwoStage(TermBag(width), nn.Linear(width, classes))


def head_on_features(features: int, classes: int) -> nn.Module:
    """What a frozen pretrained model trains."""
    return nn.Sequential(
        nn.Dropout(0.2),
        nn.Linear(features, 512),
        nn.ReLU(),
        nn.Dropout(0.5),
        nn.Linear(512, classes),
    )


def with_new_head(backbone: nn.Module, example: Tensor, classes: int) -> TwoStage:
    with torch.no_grad():
        features = backbone.eval()(example).shape[1]
    return TwoStage(backbone, _NewHead(features, classes))


class _NewHead(nn.Linear):
    def reset_parameters(self) -> None:
        """Zeros, so that no random gradient reaches the pretrained weights."""
        nn.init.zeros_(self.weight)
        nn.init.zeros_(self.bias)

    @torch.no_grad()
    def imitate(self, features: Tensor, logits: Tensor) -> None:
        """Give about these logits for these features, by ridge regression."""
        rows = functional.layer_norm(features.double(), features.shape[1:])
        centre, usual = rows.mean(dim=0), logits.double().mean(dim=0)
        squares = (rows - centre).T @ (rows - centre)
        squares += 1e-3 * squares.diagonal().mean() * torch.eye(len(squares))
        weights = torch.linalg.solve(squares, (rows - centre).T @ (logits - usual))
        self.weight.copy_(weights.T / _HEAD_GAIN)
        self.bias.copy_((usual - centre @ weights) / _HEAD_GAIN)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(functional.layer_norm(input, input.shape[1:])) * _HEAD_GAIN

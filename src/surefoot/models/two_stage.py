"""Networks that turn samples into features, and features into logits.

Tokens cannot be mixed, so mixup mixes the features between the two stages.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from surefoot.arrays import Array
from surefoot.data.terms import VOCABULARY

Mix = Callable[[Tensor], Tensor]

_BAG_WIDTH = 64
# A new head has far to go at the small rate that suits pretrained weights.
_HEAD_GAIN = 10


class TwoStage(nn.Module):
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

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(functional.layer_norm(input, input.shape[1:])) * _HEAD_GAIN

"""Which library multiplies a frozen model's matrices on this CPU."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor, nn


def is_zen4_or_later() -> bool:
    """On these AMD CPUs oneDNN multiplies floats faster than MKL, which torch would use.

    Only AMD has SSE4a, and its CPUs have AVX-512 with bf16 from Zen 4 on.
    """
    features = torch.cpu.get_capabilities()
    return bool(features.get("sse4a") and features.get("avx512_bf16"))


def with_linear_layers(model: nn.Module, kind: Callable[[nn.Linear], nn.Module]) -> nn.Module:
    """A copy that shares the model's tensors, with each linear layer made into that kind."""
    shared: dict[int, object] = {id(t): t for t in (*model.parameters(), *model.buffers())}
    shared |= {id(m): kind(m) for m in model.modules() if type(m) is nn.Linear}
    return copy.deepcopy(model, shared)


class OneDnnLinear(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias  # some models read them
        self._packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach())

    def forward(self, inputs: Tensor) -> Tensor:
        product = torch.ops.mkldnn._linear_pointwise
        outputs: Tensor = product(inputs, self._packed, self.bias, "none", [], "")
        return outputs

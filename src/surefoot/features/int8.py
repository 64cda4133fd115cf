"""A frozen model's linear layers in 8-bit integers, which an x86 CPU multiplies faster.

Each output's weights have their own scale, and so has each token's input. One scale for a whole
batch, as in torch's dynamic quantization, lets a few outliers cost all other tokens their digits.
"""

import torch
from torch import Tensor, nn

_TRAILER = 8
"""torch's row-wise quantization ends each row with two floats: its step and its lowest value."""


def has_int8_products() -> bool:
    return bool(torch.cpu.get_capabilities().get("avx2"))


def _has_vnni() -> bool:
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_vnni") or features.get("avx_vnni"))


@torch.no_grad()
def round_weights(model: nn.Module) -> None:
    """The model still computes in floats, on any device and in an export."""
    for layer in model.modules():
        if type(layer) is nn.Linear:
            whole, steps = _quantized(layer.weight)
            layer.weight.copy_(whole * steps[:, None])


class Int8Linear(nn.Module):
    """It rounds its inputs too."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias  # some models read them
        self._drops_a_bit = not _has_vnni()
        whole, self._steps = _quantized(layer.weight.detach())
        padded = nn.functional.pad(whole.to(torch.int8), (0, _TRAILER))
        self._packed = torch.ops.onednn.qlinear_prepack(padded, None)
        self._zeros = torch.zeros(len(whole), dtype=torch.long)
        bias = torch.zeros(len(whole)) if layer.bias is None else layer.bias.detach()
        self._sums_and_bias = torch.stack([whole.sum(dim=1) * self._steps, bias])

    def forward(self, inputs: Tensor) -> Tensor:
        """An input is step · whole + lowest, so its product is step · (whole @ W) + lowest · ΣW."""
        rows = inputs.reshape(-1, inputs.shape[-1]).contiguous()
        whole = torch.ops.quantized.embedding_bag_byte_prepack(rows)
        step, lowest = whole[:, -_TRAILER:].flatten().clone().view(torch.float32).view(-1, 2).T
        if self._drops_a_bit:
            # Without VNNI, two products are added in 16 bits, which 8-bit inputs would overflow.
            whole >>= 1
            step, lowest = 2 * step, lowest + step / 2
        outputs: Tensor = torch.ops.onednn.qlinear_pointwise(
            *(whole, 1.0, 0),
            *(self._packed, self._steps, self._zeros, None),
            *(1.0, 0, torch.float32, "none", [], ""),
        )
        lowest_and_one = torch.stack([lowest, torch.ones_like(lowest)], dim=1)
        outputs.mul_(step[:, None]).addmm_(lowest_and_one, self._sums_and_bias)
        return outputs.view(*inputs.shape[:-1], -1)


def _quantized(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Whole numbers from -127 to 127, and each row's step."""
    steps = weight.abs().amax(dim=1).clamp_min(1e-30) / 127
    return (weight / steps[:, None]).round(), steps

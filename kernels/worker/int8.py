"""Multiplies by a frozen weight in 8-bit integers, which an x86 CPU does twice as fast as float32.

Rounding alone would fail: a few of a model's activations are hundreds of times the rest, and would
set the scale for all. So both factors are first turned by the same Hadamard rotation, which spreads
a large value over its block and leaves the product as it was (QuaRot, Ashkboos et al. 2024).
"""

from functools import reduce
from typing import Any, NamedTuple

import torch
from torch import Tensor

BLOCK = 32
ROTATION = reduce(torch.kron, [torch.tensor([[1.0, 1.0], [1.0, -1.0]])] * 5) / BLOCK**0.5
# AVX2 adds each pair of products in 16 bits, which 255 * 127 * 2 would overflow.
LARGEST_WEIGHT = 63
ZERO_POINT = 128
# In a narrower layer, rounding the inputs costs more than the product saves.
NARROWEST = 128
CPU_HAS_INT8 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


class Rounded(NamedTuple):
    values: Tensor  # uint8, with zero at ZERO_POINT
    scales: Tensor  # one for each row


def rounded(rows: Tensor) -> Rounded:
    scaled, scales = _rotated(rows, ZERO_POINT - 1)
    # Through int8, because PyTorch converts floats to uint8 five times as slowly.
    return Rounded(scaled.round_().to(torch.int8).view(torch.uint8).add_(ZERO_POINT), scales)


def _rotated(rows: Tensor, largest: int) -> tuple[Tensor, Tensor]:
    linear = torch.ops.mkldnn._linear_pointwise  # quicker than `@` for so narrow a matrix
    turned = linear(rows.reshape(-1, BLOCK), ROTATION, None, "none", [], "").view(rows.shape)
    peaks = torch.maximum(turned.amax(1, keepdim=True), -turned.amin(1, keepdim=True))
    scales = (peaks / largest).clamp_(min=torch.finfo(rows.dtype).tiny)
    return turned.div_(scales), scales


class Int8Weight:
    def __init__(self, weight: Tensor) -> None:
        scaled, scales = _rotated(weight, LARGEST_WEIGHT)
        self.packed = torch.ops.onednn.qlinear_prepack(scaled.round_().to(torch.int8), None)
        self.scales = scales.flatten()
        self.zero_points = torch.zeros(len(weight), dtype=torch.long)

    def times(self, rows: Rounded) -> Tensor:
        """rows @ weight.T, in float32."""
        inputs = (rows.values, 1.0, ZERO_POINT)
        weight = (self.packed, self.scales, self.zero_points, None)
        as_floats: tuple[Any, ...] = (1.0, 0, torch.float32, "none", [], "")
        return torch.ops.onednn.qlinear_pointwise(*inputs, *weight, *as_floats).mul_(rows.scales)


class Int8Layer(NamedTuple):
    forward: Int8Weight
    backward: Int8Weight


def use_int8(model: Any) -> int:
    """Gives the frozen float32 layers of an x86 CPU their 8-bit copies, and counts them."""
    if not CPU_HAS_INT8:
        return 0
    layers = [layer.base_layer for layer in model.modules() if hasattr(layer, "base_layer")]
    if not all(map(_gains, layers)):
        return 0
    for layer in layers:
        layer.int8 = Int8Layer(Int8Weight(layer.weight.data), Int8Weight(layer.weight.data.T))
    return len(layers)


def int8_of(layer: Any) -> Int8Layer | None:
    """Only training steps use the copies. Validation measures the model that will be saved."""
    return getattr(layer, "int8", None) if layer.training else None


def _gains(layer: Any) -> bool:
    weight = layer.weight
    fits = all(side >= NARROWEST and side % BLOCK == 0 for side in weight.shape)
    return fits and weight.is_cpu and weight.dtype == torch.float32

"""Multiplies by a frozen weight in 8-bit integers, which an x86 CPU does twice as fast as floats.

Rounding alone would fail: a few of a model's activations are hundreds of times the rest, and would
set the scale for all. So both factors are first turned by the same Hadamard rotation, which spreads
a large value over its block and leaves the product as it was (QuaRot, Ashkboos et al. 2024).
"""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import torch
from torch import Tensor

BLOCK = 32
HADAMARD = reduce(torch.kron, [torch.tensor([[1.0, 1.0], [1.0, -1.0]])] * 5)
# Not 127, since a scale that bfloat16 has rounded down would then give 128.
LARGEST_INPUT = 126
# AVX2 adds each pair of products in 16 bits, which 255 * 127 * 2 would overflow.
LARGEST_WEIGHT = 63
ZERO_POINT = 128
# In a narrower layer, rounding the inputs costs more than the product saves.
NARROWEST = 128
CPU_HAS_INT8 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


def int8_is_faster(device: torch.device, dtype: torch.dtype) -> bool:
    # AMX leaves bfloat16's products too little time to pay for rounding their inputs.
    slow = dtype == torch.float32 or (
        dtype == torch.bfloat16 and not torch.cpu._is_amx_tile_supported()
    )
    return CPU_HAS_INT8 and device.type == "cpu" and slow


class Rounded(NamedTuple):
    values: Tensor  # uint8, with zero at ZERO_POINT
    scales: Tensor  # one for each row


def rounded(rows: Tensor) -> Rounded:
    scaled, scales = _rotated(rows, LARGEST_INPUT)
    # Through int8, because PyTorch converts floats to uint8 five times as slowly.
    return Rounded(scaled.round_().to(torch.int8).view(torch.uint8).add_(ZERO_POINT), scales)


def _rotated(rows: Tensor, largest: int) -> tuple[Tensor, Tensor]:
    linear = torch.ops.mkldnn._linear_pointwise  # quicker than `@` for so narrow a matrix
    hadamard = HADAMARD.to(rows.dtype)
    turned = linear(rows.reshape(-1, BLOCK), hadamard, None, "none", [], "").view(rows.shape)
    # Positive floats are in the order of their bits, and integers compare several times as fast.
    bits = turned.abs().view(torch.int32 if rows.dtype == torch.float32 else torch.int16)
    peaks = bits.amax(1, keepdim=True).view(rows.dtype)
    scales = (peaks / largest).clamp_(min=torch.finfo(rows.dtype).tiny)
    return turned.div_(scales), scales


class Int8Weight:
    def __init__(self, weight: Tensor) -> None:
        scaled, scales = _rotated(weight.float(), LARGEST_WEIGHT)
        self.packed = torch.ops.onednn.qlinear_prepack(scaled.round_().to(torch.int8), None)
        self.scales = scales.flatten() / BLOCK  # HADAMARD times itself is BLOCK times the identity
        self.zero_points = torch.zeros(len(weight), dtype=torch.long)

    def times(self, rows: Rounded, plus: Tensor | None = None) -> Tensor:
        """rows @ weight.T, in the type that the rows had. It is added to `plus` in place."""
        inputs = (rows.values, 1.0, ZERO_POINT)
        weight = (self.packed, self.scales, self.zero_points, None)
        as_floats: tuple[Any, ...] = (1.0, 0, rows.scales.dtype, "none", [], "")
        product = torch.ops.onednn.qlinear_pointwise(*inputs, *weight, *as_floats)
        return product.mul_(rows.scales) if plus is None else plus.addcmul_(product, rows.scales)


class Int8Layer(NamedTuple):
    forward: Int8Weight
    backward: Int8Weight


def use_int8(
    model: Any, spare_bytes: float = math.inf, notice: Callable[[str], None] = print
) -> int:
    """Gives the frozen layers their 8-bit copies where that gains, and counts them."""
    layers = [layer.base_layer for layer in model.modules() if hasattr(layer, "base_layer")]
    if not all(map(_gains, layers)):
        return 0
    if (needed := 2 * sum(layer.weight.numel() for layer in layers)) > spare_bytes:
        notice(f"Int8 needs {needed / 1e9:.1f} GB more memory, so this job trains without it.")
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
    return fits and int8_is_faster(weight.device, weight.dtype)

"""RMSNorm and the gated activation, saving only their inputs for the backward pass."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def normalise(rows: Tensor, norm: Any) -> Tensor:
    """What transformers' module `norm` would give."""
    if hasattr(norm, "variance_epsilon"):
        return _Normalise.apply(rows, norm.weight, norm.variance_epsilon)
    return _Normalise.apply(rows, 1 + norm.weight.float(), norm.eps)  # Gemma's


class _Normalise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, epsilon: float) -> Tensor:
        wide = rows.to(torch.float32, copy=True)
        length = torch.linalg.vector_norm(wide, dim=-1, keepdim=True)
        inverse = (length.square_() / rows.shape[-1] + epsilon).rsqrt_()
        ctx.save_for_backward(rows, weight, inverse)
        return wide.mul_(inverse).mul_(weight.float()).to(rows.dtype)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        rows, weight, inverse = ctx.saved_tensors
        wide, scaled = rows.float(), gradient.to(torch.float32, copy=True).mul_(weight.float())
        along = torch.linalg.vecdot(scaled, wide)[..., None] * inverse.square() / rows.shape[-1]
        return scaled.addcmul_(wide, along, value=-1).mul_(inverse).to(rows.dtype), None, None


class Gate(torch.autograd.Function):
    """activation(gate) * up"""

    @staticmethod
    def forward(
        ctx: Any, gate: Tensor, up: Tensor, activation: Callable[[Tensor], Tensor]
    ) -> Tensor:
        ctx.save_for_backward(gate, up)
        ctx.activation = activation
        return activation(gate).mul_(up)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        gate, up = ctx.saved_tensors
        with torch.enable_grad():
            active = ctx.activation(gate := gate.detach().requires_grad_())
        [of_gate] = torch.autograd.grad(active, gate, gradient * up)
        return of_gate, active.mul_(gradient), None

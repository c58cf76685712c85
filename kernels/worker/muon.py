"""Muon (Jordan et al. 2024): each matrix moves equally far in every direction of its gradient.

A LoRA matrix's gradient is nearly all in one or two directions, so AdamW leaves most of its rank
idle in a short run. As in Adam, each feature is first divided by its usual size, since a few of a
model's activations are hundreds of times the rest.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.8
SIZE_DECAY = 0.95
# Five rounds of this odd polynomial take every singular value over 0.002 to about 1.
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
TINY = 1e-12


def orthogonal(wide: Tensor) -> Tensor:
    """Takes a stack of matrices, in float32: torch.optim.Muon's bfloat16 is slow on a T4."""
    a, b, c = NEWTON_SCHULZ
    wide = wide / (wide.norm(dim=(-2, -1), keepdim=True) + TINY)
    for _ in range(5):
        gram = wide @ wide.mT
        wide = a * wide + (b * gram + c * gram @ gram) @ wide
    return wide


class Muon(torch.optim.Optimizer):
    """A step changes a weight by about `lr`, as AdamW's first does."""

    def __init__(self, parameters: Iterable[Tensor]) -> None:
        super().__init__(parameters, {"lr": 0.0})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        [group] = self.param_groups
        alike: dict[torch.Size, list[tuple[Tensor, Tensor]]] = {}
        for weight in group["params"]:
            if weight.grad is None:
                continue
            is_tall = weight.shape[0] > weight.shape[1]
            wide, gradient = (weight.T, weight.grad.T) if is_tall else (weight, weight.grad)
            state = self.state[weight]
            if not state:
                state["momentum"] = gradient.new_zeros(gradient.shape)
                state["size"] = gradient.new_zeros(gradient.shape[1])
            momentum = state["momentum"].mul_(MOMENTUM).add_(gradient)
            size = state["size"].mul_(SIZE_DECAY).add_(gradient.square().mean(0))
            direction = (gradient + MOMENTUM * momentum) / (size.sqrt() + TINY)
            alike.setdefault(wide.shape, []).append((wide, direction))
        # Together, since starting an operation on so small a matrix takes longer than doing it.
        for (_, columns), pairs in alike.items():
            weights, directions = zip(*pairs, strict=True)
            for wide, update in zip(weights, orthogonal(torch.stack(directions)), strict=True):
                wide.add_(update, alpha=-group["lr"] * columns**0.5)

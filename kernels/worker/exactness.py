"""Compares the gradient over prefix trees with the one that transformers gives."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from budget import Budget
from loading import flat_gradient, trainable
from loss import shared_loss, unshared_loss
from precision import Precision
from tree import Example

# As a share of the gradient's length. docs/performance.md has what rounding alone gives.
TOLERANCE = {torch.float32: 1e-3, torch.float16: 0.05, torch.bfloat16: 0.25}
# Keeps float16's gradients clear of both underflow and overflow.
LOSS_SCALE = 64.0
PROBE_TOKENS = 16


def probe_examples(ids: list[int]) -> list[Example]:
    """Two short branches of a real text, which would go wrong if they could see each other."""
    text = ids[-2 * PROBE_TOKENS :]
    middle = len(text) // 2
    return [
        Example(text[:middle] + branch, [1.0] * len(branch))
        for branch in (text[middle:], text[middle + 1 :] + text[:1])
    ]


def gradient_gap(
    model: Any, precision: Precision, examples: Sequence[Example], budget: Budget
) -> float:
    """The distance between the two, as a share of the unshared one. The model is left as it was."""
    scale = LOSS_SCALE / sum(sum(example.weights) for example in examples)

    def gradient(backward: Callable[[], Any]) -> Tensor:
        model.zero_grad()
        backward()
        return flat_gradient(model)

    # B starts at zero, which would leave every A without a gradient.
    ups = {weight: weight.data for name, weight in trainable(model).items() if "lora_B" in name}
    generator = torch.Generator().manual_seed(0)
    model.eval()
    try:
        for weight in ups:
            weight.data = (torch.randn(weight.shape, generator=generator) * 2e-3).to(weight.device)
        ours = gradient(lambda: shared_loss(model, examples, budget, scale))
        theirs = gradient(lambda: unshared_loss(model, examples, precision, scale))
    finally:
        model.zero_grad()
        for weight, data in ups.items():
            weight.data = data
    return ((ours - theirs).norm() / theirs.norm()).item()

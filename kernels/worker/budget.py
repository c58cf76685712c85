"""Chooses how many tokens to compute at once, and whether to keep their activations."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from machine import main_memory
from precision import Precision

# Under this, a pass spends longer reading the weights than computing.
FEWEST_TOKENS = 256
# For a chunk of logits, one dequantized weight and the kernels' workspace.
RESERVE_BYTES = 1e9
# A gradient and Adam's two moments, none of which exists yet.
BYTES_FOR_A_TRAINED_WEIGHT = 12
ALLOCATOR_SLACK = 1.3


class Budget(NamedTuple):
    tokens: int  # computed at once
    kept_tokens: float = math.inf  # a larger tree recomputes activations in the backward pass

    def __str__(self) -> str:
        recomputing = ", recomputing activations" if self.kept_tokens < self.tokens else ""
        return f"{self.tokens:,} tokens at a time{recomputing}"


def free_memory(device: torch.device) -> float:
    if device.type != "cuda":
        return main_memory()[1]
    free, total = torch.cuda.mem_get_info(device)
    allowed = total * torch.cuda.get_per_process_memory_fraction()
    return min(free + torch.cuda.memory_reserved(), allowed) - torch.cuda.memory_allocated()


def activation_bytes(config: Any, dtype: torch.dtype) -> int:
    """What the layers keep of one token for the backward pass, at most."""
    head = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    heads = config.num_attention_heads + 2 * config.num_key_value_heads
    numbers = 6 * config.hidden_size + 3 * head * heads + 2 * config.intermediate_size
    if dtype == torch.float16:  # the residual stream, kept twice a layer, is in float32
        numbers += 2 * config.hidden_size
    return int(config.num_hidden_layers * numbers * dtype.itemsize)


def _bytes_a_token(model: Any, precision: Precision) -> float:
    return ALLOCATOR_SLACK * activation_bytes(model.config, precision.dtype)


def spare_bytes(model: Any, precision: Precision, tokens: int = 0) -> float:
    """What would be left of the free memory while training on `tokens` at a time."""
    trained = sum(weight.numel() for weight in model.parameters() if weight.requires_grad)
    free = free_memory(precision.device) - RESERVE_BYTES - BYTES_FOR_A_TRAINED_WEIGHT * trained
    return free - tokens * _bytes_a_token(model, precision)


def budgets(model: Any, precision: Precision, most: int, may_recompute: bool) -> Iterator[Budget]:
    """The largest budget that fits free memory, then smaller ones to try if memory runs out."""
    fitting = int(spare_bytes(model, precision) / _bytes_a_token(model, precision))
    # Where nothing else fits there is no second try, since a container's limit kills the worker.
    may_recompute |= fitting < FEWEST_TOKENS
    if fitting >= min(most, 2 * FEWEST_TOKENS) or not may_recompute:
        for tokens in _halves(min(most, fitting)):
            yield Budget(tokens, fitting if may_recompute else math.inf)
    if may_recompute:
        for tokens in _halves(most):
            yield Budget(tokens, 0)


def _halves(tokens: int) -> Iterator[int]:
    yield tokens
    while (tokens := tokens // 2) >= FEWEST_TOKENS:
        yield tokens

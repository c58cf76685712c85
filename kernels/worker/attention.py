"""Attention over a prefix tree: each node sees its ancestors and nothing else.

Queries are taken in blocks along the branches, and a block reads only the keys that it can see.
No scores are kept for the backward pass, so memory grows with the nodes and not with their square.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

# On a CPU, small blocks waste few masked products. On a GPU, each block costs several launches.
CPU_BLOCK_SIZE = 128
GPU_BLOCK_SIZE = 512
# A batch of replies has many short branches, and a block pays for the keys of all that it holds.
CPU_DECODING_BLOCK_SIZE = 32
# oneDNN compiles a kernel for each shape, so key counts are rounded up to keep the shapes few.
KEY_MULTIPLE = 32


class Block(NamedTuple):
    """What a run of consecutive queries may see."""

    keys: Tensor
    bias: Tensor  # queries x 1 x the last keys: 0 or -inf. Every query sees the keys before those.


def _decodes_in_float32(query: Tensor) -> bool:
    return query.is_cpu and query.dtype == torch.float32 and not query.requires_grad


def find_blocks(
    ends: Tensor, depths: Tensor, queries: Tensor, window: int | None, like: Tensor
) -> list[Block]:
    """The nodes `queries`, in rising order, in blocks with the device and type of `like`."""
    blocks = []
    size = CPU_BLOCK_SIZE if like.is_cpu else GPU_BLOCK_SIZE
    for run in queries.split(CPU_DECODING_BLOCK_SIZE if _decodes_in_float32(like) else size):
        keys = (ends[: run[-1] + 1] > run[0]).nonzero()[:, 0]
        visible = (keys <= run[:, None]) & (run[:, None] < ends[keys])
        if window:
            visible &= depths[run, None] - depths[keys] < window
        needed = visible.any(0)
        padding = (0, -int(needed.sum()) % KEY_MULTIPLE)
        keys = torch.nn.functional.pad(keys[needed], padding)
        visible = torch.nn.functional.pad(visible[:, needed], padding)
        seen_by_all = int(visible.all(0).cumprod(0).sum()) // KEY_MULTIPLE * KEY_MULTIPLE
        bias = torch.where(visible[:, None, seen_by_all:], 0.0, -torch.inf)
        blocks.append(Block(keys.to(like.device), bias.to(like)))
    return blocks


def efficient_kernel(device: torch.device) -> AbstractContextManager[Any]:
    """The one fused kernel that a T4 has. Left to choose, PyTorch may pick the slow one."""
    return sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION) if device.type == "cuda" else nullcontext()


class Fused:
    """One block through PyTorch's fused kernel."""

    @staticmethod
    def forward(q: Tensor, k: Tensor, v: Tensor, bias: Tensor, scale: float) -> Tensor:
        mask = torch.nn.functional.pad(bias, (k.shape[1] - bias.shape[2], 0))
        mask = mask.expand(-1, q.shape[1] // len(bias), -1).flatten(0, 1)
        with efficient_kernel(q.device):
            attention = torch.nn.functional.scaled_dot_product_attention
            return attention(q[None], k[None], v[None], mask, scale=scale)[0]

    @staticmethod
    def backward(
        q: Tensor, k: Tensor, v: Tensor, bias: Tensor, scale: float, gradient: Tensor
    ) -> tuple[Tensor, ...]:
        q, k, v = (part.detach().requires_grad_() for part in (q, k, v))
        with torch.enable_grad():
            return torch.autograd.grad(Fused.forward(q, k, v, bias, scale), (q, k, v), gradient)


class Products:
    """One block as plain matrix products, which on a CPU in bfloat16 takes half the time."""

    @staticmethod
    def weights(q: Tensor, k: Tensor, bias: Tensor, scale: float, heads: int) -> Tensor:
        scores = _scaled_product(q, k.mT, scale)
        scores.view(heads, len(bias), -1, k.shape[1])[..., k.shape[1] - bias.shape[2] :].add_(bias)
        return scores.softmax(-1)

    @staticmethod
    def forward(q: Tensor, k: Tensor, v: Tensor, bias: Tensor, scale: float) -> Tensor:
        [rows], (k, v) = _even_batch([q], [k, v])
        return Products.weights(rows, k, bias, scale, len(q)).bmm(v).view_as(q)

    @staticmethod
    def backward(
        q: Tensor, k: Tensor, v: Tensor, bias: Tensor, scale: float, gradient: Tensor
    ) -> tuple[Tensor, ...]:
        (rows, gradient), (k, v) = _even_batch([q, gradient], [k, v])
        weights = Products.weights(rows, k, bias, scale, len(q))
        of_weights = _scaled_product(gradient, v.mT, scale)
        of_scores = torch._softmax_backward_data(of_weights, weights, -1, q.dtype)
        of_states = [of_scores.mT.bmm(rows), weights.mT.bmm(gradient)]
        if len(rows) > len(q):
            of_states = [part[::2] + part[1::2] for part in of_states]
        return of_scores.bmm(k).view_as(q), *of_states


def _even_batch(rows: list[Tensor], states: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
    """Halves each head's rows. MKL gives a thread whole matrices, so 3 take as long as 4."""
    heads, count, size = rows[0].shape
    if rows[0].dtype != torch.float32 or heads % 2 == 0 or count % 2:
        return rows, [state.contiguous() for state in states]
    halves = [part.reshape(2 * heads, -1, size) for part in rows]
    return halves, [state.repeat_interleave(2, 0) for state in states]


def _scaled_product(left: Tensor, right: Tensor, scale: float) -> Tensor:
    product = left.new_empty(*left.shape[:2], right.shape[2])
    return product.baddbmm_(left, right, beta=0, alpha=scale)


def kernel_for(query: Tensor) -> Any:
    return Products if query.is_cpu and not _decodes_in_float32(query) else Fused


def _by_block(rows: Tensor, blocks: list[Block], key_heads: int) -> list[Tensor]:
    """Heads that share a key become extra rows: a T4's efficient kernel has no grouped queries."""
    parts = rows.unflatten(1, (key_heads, -1)).split([len(block.bias) for block in blocks])
    return [part.transpose(0, 1).flatten(1, 2) for part in parts]


def _joined(parts: list[Tensor], blocks: list[Block]) -> Tensor:
    pairs = zip(parts, blocks, strict=True)
    rows = [part.unflatten(1, (len(block.bias), -1)).transpose(0, 1) for part, block in pairs]
    return torch.cat(rows).flatten(1, 2)


def _seen(block: Block, *states: Tensor) -> list[Tensor]:
    """The block's keys or values, as heads x keys x head size. Whole nodes are quickest to copy."""
    return [state.index_select(0, block.keys).transpose(0, 1) for state in states]


class TreeAttention(torch.autograd.Function):
    """Queries, keys, values and the result are all nodes x heads x head size."""

    @staticmethod
    def forward(
        ctx: Any, query: Tensor, key: Tensor, value: Tensor, blocks: list[Block], scale: float
    ) -> Tensor:
        ctx.save_for_backward(query, key, value)
        ctx.blocks, ctx.scale = blocks, scale
        outputs = [
            kernel_for(query).forward(q, *_seen(block, key, value), block.bias, scale)
            for block, q in zip(blocks, _by_block(query, blocks, key.shape[1]), strict=True)
        ]
        return _joined(outputs, blocks)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        query, key, value = ctx.saved_tensors
        # Summed in float32: a shared key gets many small gradients, which 16 bits would round away.
        totals = torch.zeros(len(key), 2, *key.shape[1:], device=key.device)
        of_queries = []
        queries, gradients = (_by_block(x, ctx.blocks, key.shape[1]) for x in (query, gradient))
        for block, q, g in zip(ctx.blocks, queries, gradients, strict=True):
            of_q, *of_seen = kernel_for(query).backward(
                q, *_seen(block, key, value), block.bias, ctx.scale, g
            )
            of_queries.append(of_q)
            by_node = torch.stack([part.transpose(0, 1) for part in of_seen], 1)
            totals.index_add_(0, block.keys, by_node.float())
        return _joined(of_queries, ctx.blocks), *totals.to(key).unbind(1), None, None

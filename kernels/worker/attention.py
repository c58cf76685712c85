"""Attention over a prefix tree: each node sees its ancestors and nothing else."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface

from tree import Tree

# Tokens in these meet only in plain attention. The tests hold each to its unshared gradient.
TREE_ARCHITECTURES = ("llama", "mistral", "qwen2", "qwen3", "smollm3", "gemma3_text")
BLOCK_SIZE = 256


@dataclass
class Block:
    """What a run of consecutive queries may see."""

    keys: Tensor
    visible: Tensor  # queries x keys
    distance: Tensor  # queries x keys: the difference in depth, for sliding windows


def tree_blocks(tree: Tree, device: torch.device) -> list[Block]:
    """A run of nodes sees only itself and its first node's ancestors, so no mask is n x n."""
    nodes = torch.arange(len(tree.tokens), device=device)
    ends = torch.tensor(tree.ends, device=device)
    depths = torch.tensor(tree.depths, device=device)
    blocks = []
    for queries in nodes.split(BLOCK_SIZE):
        keys = nodes[(nodes <= queries[-1]) & (ends > queries[0])]
        visible = (keys <= queries[:, None]) & (queries[:, None] < ends[keys])
        blocks.append(Block(keys, visible, depths[queries, None] - depths[keys]))
    return blocks


def tree_attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    blocks: list[Block],  # required, so a library that drops it fails instead of going causal
    scaling: float,
    dropout: float = 0.0,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    wanted = torch.cat([block.keys for block in blocks])
    sizes = [len(block.keys) for block in blocks]
    keys = key.index_select(2, wanted).split(sizes, 2)
    values = value.index_select(2, wanted).split(sizes, 2)
    queries = query.split([len(block.visible) for block in blocks], 2)
    groups = query.shape[1] // key.shape[1]
    outputs = []
    for block, q, k, v in zip(blocks, queries, keys, values, strict=True):
        mask = block.visible
        if sliding_window:
            mask = mask & (block.distance < sliding_window)
        # Heads that share a key become extra query rows: a T4's efficient kernel has no GQA.
        folded = q.reshape(1, k.shape[1], -1, q.shape[-1])
        output = torch.nn.functional.scaled_dot_product_attention(
            folded, k, v, mask.repeat(groups, 1), dropout_p=dropout, scale=scaling
        )
        outputs.append(output.reshape(q.shape).transpose(1, 2))
    return torch.cat(outputs, 1), None


AttentionInterface.register("tree", tree_attention)


def takes_trees(model: Any) -> bool:
    return model.config.model_type in TREE_ARCHITECTURES


def use_trees(model: Any, enabled: bool) -> None:
    if takes_trees(model):
        model.config._attn_implementation = "tree" if enabled else "sdpa"


def tree_inputs(tree: Tree, device: torch.device) -> dict[str, Any]:
    """The model's keyword arguments for one tree. A node's position is its depth."""
    return {
        "input_ids": torch.tensor([tree.tokens], device=device),
        "position_ids": torch.tensor([tree.depths], device=device),
        "blocks": tree_blocks(tree, device),
    }

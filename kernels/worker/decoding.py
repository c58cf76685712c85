"""Runs prompts forward a token at a time. The caller chooses each token and when to stop."""

import math
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache

from attention import Block, tree_inputs, use_trees
from tree import Example, pack


class TreeDecoder:
    """All rows grow on one tree, so what they share is computed once and cached once."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.cache = DynamicCache()

    def begin(self, prompts: list[list[int]]) -> Tensor:
        device = self.model.device
        [tree] = pack([Example(prompt, []) for prompt in prompts], math.inf)
        leaves = torch.tensor([tree.leaves[row] for row in range(len(prompts))], device=device)
        nodes = torch.arange(len(tree.tokens), device=device)
        ends = torch.tensor(tree.ends, device=device)
        self.visible = (nodes <= leaves[:, None]) & (leaves[:, None] < ends)  # rows x nodes
        self.depths = torch.tensor(tree.depths, device=device)
        return self._run(**tree_inputs(tree, device), logits_to_keep=leaves)

    def advance(self, rows: list[int], tokens: list[int]) -> Tensor:
        device = self.model.device
        live = torch.tensor(rows, device=device)
        positions = self.visible[live].sum(1)
        own = torch.arange(len(self.visible), device=device)[:, None] == live
        self.visible = torch.cat([self.visible, own], 1)
        self.depths = torch.cat([self.depths, positions])
        keys = self.visible[live].any(0).nonzero()[:, 0]
        block = Block(keys, self.visible[live][:, keys], positions[:, None] - self.depths[keys])
        ids = torch.tensor([tokens], device=device)
        return self._run(input_ids=ids, position_ids=positions[None], blocks=[block])

    def _run(self, **inputs: Any) -> Tensor:
        use_trees(self.model, True)
        return self.model(**inputs, past_key_values=self.cache, use_cache=True).logits[0]


class PlainDecoder:
    """One row after another, for architectures that can't take a tree."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.caches: dict[int, Any] = {}

    def begin(self, prompts: list[list[int]]) -> Tensor:
        return torch.stack([self._run(row, prompt) for row, prompt in enumerate(prompts)])

    def advance(self, rows: list[int], tokens: list[int]) -> Tensor:
        return torch.stack([self._run(r, [t]) for r, t in zip(rows, tokens, strict=True)])

    def _run(self, row: int, tokens: list[int]) -> Tensor:
        use_trees(self.model, False)
        ids = torch.tensor([tokens], device=self.model.device)
        output = self.model(input_ids=ids, past_key_values=self.caches.get(row), use_cache=True)
        self.caches[row] = output.past_key_values
        return output.logits[0, -1]

"""The loss of a set of examples, one micro-batch at a time."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from attention import tree_inputs, use_trees
from precision import Precision
from tree import Example, Tree, pack


def target_losses(
    model: Any, examples: Sequence[Example], precision: Precision, budget: int, shared: bool
) -> Iterator[tuple[Tree, Tensor]]:
    """Each micro-batch, with the negative log-probability of each of its targets.

    Unshared, a micro-batch is one example under the model's own attention. Nothing is ever
    padded, so an end token can't be mistaken for padding.
    """
    use_trees(model, shared)
    device = precision.device
    for tree in pack(examples, budget if shared else 0):
        if shared:
            inputs = tree_inputs(tree, device)
        else:
            inputs = {"input_ids": torch.tensor([tree.tokens], device=device)}
        nodes = torch.tensor([target.node for target in tree.targets], device=device)
        tokens = torch.tensor([target.token for target in tree.targets], device=device)
        kept, rows = nodes.unique(return_inverse=True)
        with precision.autocast():
            logits = model(**inputs, logits_to_keep=kept, use_cache=False).logits[0]
        if len(logits) != len(kept):  # some architectures ignore logits_to_keep
            logits = logits[kept]
        yield tree, -logits.float().log_softmax(-1)[rows, tokens]


def step_loss(
    model: Any,
    examples: Sequence[Example],
    precision: Precision,
    budget: int,
    shared: bool,
    scaler: torch.amp.GradScaler | None = None,
) -> tuple[float, int]:
    """The weighted mean loss and the tokens computed. With gradients on, it accumulates them."""
    # The whole step's weight: a mean of micro-batch means would depend on how they were cut.
    total_weight = sum(sum(example.weights) for example in examples)
    total, computed = 0.0, 0
    for tree, losses in target_losses(model, examples, precision, budget, shared):
        weights = torch.tensor([target.weight for target in tree.targets], device=losses.device)
        loss = (losses * weights).sum() / total_weight
        if loss.requires_grad:
            (scaler.scale(loss) if scaler else loss).backward()
        total += loss.item()
        computed += len(tree.tokens)
    return total, computed

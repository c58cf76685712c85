"""The loss of a set of examples, one micro-batch at a time."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

import ranks
from attention import tree_inputs, use_trees
from precision import Precision
from tree import Example, Tree, pack


def tree_losses(model: Any, tree: Tree, precision: Precision, shared: bool) -> Tensor:
    """The negative log-probability of each of a micro-batch's targets.

    Unshared, a micro-batch is one example under the model's own attention. Nothing is ever
    padded, so an end token can't be mistaken for padding.
    """
    use_trees(model.module if isinstance(model, DistributedDataParallel) else model, shared)
    device = precision.device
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
    return -logits.float().log_softmax(-1)[rows, tokens]


def step_loss(
    model: Any,
    examples: Sequence[Example],
    precision: Precision,
    budget: int,
    shared: bool,
    scaler: torch.amp.GradScaler | None = None,
) -> tuple[float, int]:
    """The weighted mean loss and the tokens computed. With gradients on, it accumulates them.

    Every rank is given the whole step, and computes its own share.
    """
    # The whole step's weight: a mean of means would depend on how micro-batches and ranks are cut.
    total_weight = sum(sum(example.weights) for example in examples)
    trees = list(pack(ranks.share(examples), budget if shared else 0))
    total, computed = 0.0, 0
    for tree in trees:
        # Ranks have different numbers of micro-batches, so they meet only at the last.
        waits = isinstance(model, DistributedDataParallel) and tree is not trees[-1]
        with model.no_sync() if waits else nullcontext():
            losses = tree_losses(model, tree, precision, shared)
            weights = torch.tensor([target.weight for target in tree.targets], device=losses.device)
            loss = (losses * weights).sum() / total_weight
            if loss.requires_grad:
                summed = loss * ranks.count()  # DDP averages the ranks' gradients
                (scaler.scale(summed) if scaler else summed).backward()
        total += loss.item()
        computed += len(tree.tokens)
    total, all_computed = ranks.total([total, computed], precision.device)
    return total, int(all_computed)

"""The log-probabilities of the examples' targets, and the loss: minus their weighted sum.

With gradients on, the loss functions also accumulate their gradient.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from budget import Budget
from layers import KeysAndValues, Pass, logits_of, run_layers
from packing import Forest, computed_tokens, pack, pack_groups
from precision import Precision
from tree import Example, Tree

# Logits take far more memory than hidden states, so only this many rows of them exist at once.
LOGIT_ROWS = 128


class Loss(NamedTuple):
    total: float
    tokens: int  # how many were computed, counting shared ones once


def shared_loss(model: Any, examples: Sequence[Example], budget: Budget, scale: float) -> Loss:
    """Computes shared prefixes once. The gradient is that of `scale` times the loss."""
    total, tokens = 0.0, 0
    for forest in pack(examples, budget.tokens):
        for hidden, tree, rows in each_tree(model, forest, budget):
            weights = torch.tensor([target.weight for target in tree.targets])
            total += target_loss(model, hidden, tree, rows, scale, weights)
        tokens += computed_tokens(forest)
    return Loss(total, tokens)


def unshared_loss(
    model: Any, examples: Sequence[Example], precision: Precision, scale: float
) -> Loss:
    """Runs each example alone through transformers, so that there is no padding to mask."""
    total = 0.0
    for ids, weights in examples:
        losses = -reply_scores(model, ids, len(weights), precision)
        loss = losses @ torch.tensor(weights, dtype=losses.dtype, device=losses.device)
        if loss.requires_grad:
            (loss * scale).backward()
        total += loss.item()
    return Loss(total, sum(len(ids) for ids, _ in examples))


def reply_scores(model: Any, ids: list[int], length: int, precision: Precision) -> Tensor:
    """The log-probabilities of the last `length` ids, through transformers."""
    tokens = torch.tensor(ids, device=precision.device)
    with precision.autocast():
        logits = model(input_ids=tokens[None], logits_to_keep=length + 1, use_cache=False).logits
    # Cut here too, since some architectures ignore logits_to_keep.
    scores = logits[0, -length - 1 : -1].log_softmax(-1, torch.float32)
    return scores.gather(1, tokens[-length:, None])[:, 0]


def each_tree(model: Any, forest: Forest, budget: Budget) -> Iterator[tuple[Tensor, Tree, Tensor]]:
    """For each tree, yields the hidden states before its targets, the tree, and each target's row.

    The trunk is run once. Its keys and values collect gradients from every tree, and one backward
    pass through it follows the last tree.
    """
    recompute = [len(tree.tokens) > budget.kept_tokens for tree in forest.trees]
    trunk: list[KeysAndValues] = []
    if forest.trunk:
        work = Pass(forest.trees[0], torch.arange(forest.trunk), wanted=torch.arange(0))
        _, trunk = run_layers(model, work, any(recompute))
    held = [
        (key.detach().requires_grad_(), value.detach().requires_grad_()) for key, value in trunk
    ]

    def recall(layer: int, key: Tensor, value: Tensor) -> KeysAndValues:
        if not held:
            return key, value
        return torch.cat([held[layer][0], key]), torch.cat([held[layer][1], value])

    for tree, again in zip(forest.trees, recompute, strict=True):
        wanted, rows = torch.tensor([node for node, _, _ in tree.targets]).unique(
            return_inverse=True
        )
        work = Pass(
            tree, torch.arange(forest.trunk, len(tree.tokens)), wanted - forest.trunk, recall
        )
        yield run_layers(model, work, again)[0], tree, rows
    if trunk and torch.is_grad_enabled():
        gradients: list[Any] = [state.grad for pair in held for state in pair]
        torch.autograd.backward([state for pair in trunk for state in pair], gradients)


def target_loss(
    model: Any, hidden: Tensor, tree: Tree, rows: Tensor, scale: float, weights: Tensor
) -> float:
    """`rows` and `weights` give each target's row of `hidden`, and its weight."""
    tokens = torch.tensor([target.token for target in tree.targets])
    chunks = [chunk.requires_grad_() for chunk in hidden.detach().split(LOGIT_ROWS)]
    total = hidden.new_zeros((), dtype=torch.float32)
    for number, chunk in enumerate(chunks):
        inside = rows // LOGIT_ROWS == number
        logits = logits_of(model, chunk)
        scores = logits.detach().log_softmax(-1, torch.float32)
        row, token = (part[inside].to(scores.device) for part in (rows % LOGIT_ROWS, tokens))
        weight = weights[inside].to(scores)
        total -= scores[row, token] @ weight
        if logits.requires_grad:
            # Cross-entropy's gradient is the probabilities, less 1 at the target.
            of_rows = weight.new_zeros(len(chunk)).index_add_(0, row, weight * scale)
            gradient = scores.exp_().mul_(of_rows[:, None])
            gradient.index_put_((row, token), -weight * scale, accumulate=True)
            logits.backward(gradient.to(logits.dtype))
    if hidden.requires_grad:
        gradients: list[Any] = [chunk.grad for chunk in chunks]
        hidden.backward(torch.cat(gradients))
    return total.item()


@torch.no_grad()
def target_scores(model: Any, hidden: Tensor, tree: Tree, rows: Tensor) -> Tensor:
    """The log-probability of each of the tree's targets. `rows` gives their rows of `hidden`."""
    tokens = torch.tensor([target.token for target in tree.targets])
    scores = torch.zeros(len(tokens), dtype=torch.float64)
    for number, chunk in enumerate(hidden.split(LOGIT_ROWS)):
        inside = rows // LOGIT_ROWS == number
        every = logits_of(model, chunk).log_softmax(-1, torch.float32)
        scores[inside] = every[rows[inside] % LOGIT_ROWS, tokens[inside]].cpu().double()
    return scores


def by_example(tree: Tree, of_targets: Tensor) -> Tensor:
    """Sums the targets' values for each example, in the order that `Tree.of` was given them."""
    sums = of_targets.new_zeros(len(tree.paths))
    return sums.index_add_(0, torch.tensor(tree.owners), of_targets)


@torch.no_grad()
def forest_scores(model: Any, forests: Iterable[Forest], budget: Budget) -> list[float]:
    return [
        score
        for forest in forests
        for hidden, tree, rows in each_tree(model, forest, budget)
        for score in by_example(tree, target_scores(model, hidden, tree, rows)).tolist()
    ]


@torch.no_grad()
def example_scores(
    model: Any, examples: Sequence[Example], budget: Budget | None, precision: Precision
) -> list[float]:
    """Uses prefix trees if there is a budget. Sort the examples, so that they share the most."""
    if budget:
        forests = pack_groups([[example] for example in examples], budget.tokens)
        return forest_scores(model, forests, budget)
    return [reply_scores(model, ids, len(own), precision).sum().item() for ids, own in examples]

"""The log-probability of each example's targets, with no gradient."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from budget import Budget
from layers import logits_of
from loss import LOGIT_ROWS, each_tree, reply_scores
from packing import Forest, pack_groups
from precision import Precision
from tree import Example, Tree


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

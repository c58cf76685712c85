"""DPO's loss (arXiv 2305.18290). With gradients on, it also accumulates its gradient.

A pair's loss depends on the model only through two sums of log-probabilities. So once they are
known, its gradient is that of an ordinary weighted loss, with negative weights on rejected tokens.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from budget import Budget
from loading import trainable
from loss import (
    by_example,
    each_tree,
    example_scores,
    forest_scores,
    reply_scores,
    target_loss,
    target_scores,
)
from packing import computed_tokens, pack_groups
from precision import Precision
from tree import Example

# The chosen example, then the rejected one.
Pair = Sequence[Example]


class PairLoss(NamedTuple):
    total: float
    tokens: int  # how many were computed, not counting the reference model's pass
    ranked_right: float  # pairs whose chosen reply has the higher implicit reward


def pairs_of(examples: Sequence[Example]) -> list[Pair]:
    """Sorted, so that neighbours share the most."""
    pairs = zip(examples[::2], examples[1::2], strict=True)
    return sorted(pairs, key=lambda pair: pair[0].ids)


class Preference:
    """The reference model is the model at creation. Only its adapter's weights need copying."""

    def __init__(self, model: Any, precision: Precision, beta: float, sft_weight: float) -> None:
        self.model, self.precision = model, precision
        self.beta, self.sft_weight = beta, sft_weight
        self._other = [(weight, weight.detach().clone()) for weight in trainable(model).values()]

    @contextmanager
    def _as_reference(self) -> Iterator[None]:
        def swap() -> None:
            for weight, other in self._other:
                weight.data, other.data = other.data, weight.data

        swap()
        try:
            yield
        finally:
            swap()

    def loss(
        self, pairs: Sequence[Pair], step: Sequence[Pair], budget: Budget | None, scale: float
    ) -> PairLoss:
        """What `pairs` add to the loss of `step`. The gradient is that of `scale` times it."""
        pair_share = 1 / len(step)
        sft_share = self.sft_weight / sum(sum(chosen.weights) for chosen, _ in step)
        if budget is None:
            return self._unshared(pairs, pair_share, sft_share, scale)

        forests = list(pack_groups(pairs, budget.tokens))
        with self._as_reference():  # over the same trees, so that their rounding cancels
            reference = iter(forest_scores(self.model, forests, budget))
        total, right = 0.0, 0.0
        for forest in forests:
            for hidden, tree, rows in each_tree(self.model, forest, budget):
                scores = target_scores(self.model, hidden, tree, rows)
                before = scores.new_tensor(list(islice(reference, len(tree.paths))))
                margins = self._margins(by_example(tree, scores) - before)
                owners = torch.tensor(tree.owners)
                chosen = owners % 2 == 0
                sft = sft_share * chosen * scores.new_tensor([t.weight for t in tree.targets])
                total += (-pair_share * logsigmoid(margins).sum() - sft @ scores).item()
                right += (margins > 0).sum().item()
                if hidden.requires_grad:
                    pulls = (pair_share * self.beta * (-margins).sigmoid())[owners // 2]
                    weights = torch.where(chosen, pulls, -pulls) + sft
                    target_loss(self.model, hidden, tree, rows, scale, weights.float())
        return PairLoss(total, sum(map(computed_tokens, forests)), right)

    def _margins(self, gains: Tensor) -> Tensor:
        return self.beta * (gains[::2] - gains[1::2])

    def _unshared(
        self, pairs: Sequence[Pair], pair_share: float, sft_share: float, scale: float
    ) -> PairLoss:
        total, right = 0.0, 0.0
        for pair in pairs:
            with self._as_reference():
                before = example_scores(self.model, pair, None, self.precision)
            scores = [reply_scores(self.model, ids, len(own), self.precision) for ids, own in pair]
            sums = torch.stack([of_reply.sum() for of_reply in scores])
            [margin] = self._margins(sums - sums.new_tensor(before))
            sft = sft_share * scores[0] @ sums.new_tensor(pair[0].weights)
            loss = -pair_share * logsigmoid(margin) - sft
            if loss.requires_grad:
                (loss * scale).backward()
            total += loss.item()
            right += margin.item() > 0
        return PairLoss(total, sum(len(ids) for pair in pairs for ids, _ in pair), right)

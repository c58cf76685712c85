import math
from types import SimpleNamespace

import pytest
import torch

import attention
from loading import trainable
from loss import step_loss
from tiny import FP32, adapted, branching_examples, tiny_model
from tree import Example, pack


def gradient(model):
    return torch.cat([weight.grad.flatten() for weight in trainable(model).values()])


def ours(model, examples, budget=1000, shared=True):
    model.zero_grad()
    loss, _ = step_loss(model, examples, FP32, budget, shared)
    return loss, gradient(model)


def textbook(model, examples):
    """Each example alone, through the model's own attention and none of our tree code."""
    attention.use_trees(model, False)
    model.zero_grad()
    total = 0
    for ids, weights in examples:
        logits = model(input_ids=torch.tensor([ids]), use_cache=False).logits[0, :-1]
        losses = torch.nn.functional.cross_entropy(logits, torch.tensor(ids[1:]), reduction="none")
        total = total + (losses[-len(weights) :] * torch.tensor(weights)).sum()
    loss = total / sum(sum(weights) for _, weights in examples)
    loss.backward()
    return loss.item(), gradient(model)


@pytest.mark.parametrize("architecture", attention.TREE_ARCHITECTURES)
@pytest.mark.parametrize("seed", range(3))
def test_tree_gradient_is_the_unshared_one(architecture, seed, monkeypatch):
    monkeypatch.setattr(attention, "BLOCK_SIZE", 7)
    model = adapted(tiny_model(architecture), checkpointing=seed == 2)
    examples = branching_examples(seed)
    expected_loss, expected = textbook(model, examples)
    for budget, shared in [(1000, True), (24, True), (1000, False)]:
        loss, actual = ours(model, examples, budget, shared)
        assert loss == pytest.approx(expected_loss, abs=1e-5)
        assert (actual - expected).norm() / expected.norm() < 1e-4


def test_a_tree_holds_each_distinct_prefix_once():
    examples = branching_examples(1, 30)
    prefixes = {tuple(ids[:end]) for ids, _ in examples for end in range(1, len(ids) + 1)}
    [tree] = pack(examples, math.inf)
    assert len(tree.tokens) == len(prefixes)


def test_trees_keep_to_the_budget_unless_one_example_is_over_it():
    trees = list(pack(branching_examples(1, 30), 20))
    assert all(len(tree.tokens) <= 20 or len(tree.leaves) == 1 for tree in trees)
    assert sorted(index for tree in trees for index in tree.leaves) == list(range(30))


def test_pitfall_3_the_end_token_is_a_target_even_when_it_is_the_pad_token():
    examples = [Example([1, 5, 6, 2], [1.0] * 3), Example([1, 7, 2], [1.0] * 2)]
    [tree] = pack(examples, 100)
    assert tree.tokens == [1, 5, 6, 2, 7, 2]
    assert [target.token for target in tree.targets] == [5, 6, 2, 7, 2]


def test_pitfall_18_the_loss_is_divided_by_the_whole_step():
    class FixedLosses:
        config = SimpleNamespace(model_type="fixed")

        def __call__(self, logits_to_keep, **_):
            odds = torch.tensor([math.exp(-4), math.exp(-1), 1 - math.exp(-4) - math.exp(-1)])
            return SimpleNamespace(logits=odds.log().expand(1, len(logits_to_keep), 3))

    examples = [Example([2, 0], [1.0]), Example([2] + [1] * 9, [1.0] * 9)]
    assert step_loss(FixedLosses(), examples, FP32, 0, False)[0] == pytest.approx(1.3)


@pytest.mark.parametrize("count", [2, 3])
def test_pitfall_18_micro_batches_do_not_change_the_gradient(count):
    model = adapted(tiny_model())
    examples = branching_examples(5, count)
    torch.testing.assert_close(
        ours(model, examples, budget=1)[1], ours(model, examples)[1], atol=1e-5, rtol=0
    )

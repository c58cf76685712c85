import math
from types import SimpleNamespace

import pytest
import torch

import attention
import loss as losses
import packing
from budget import Budget
from layers import TREE_ARCHITECTURES
from loading import flat_gradient, load_model, trainable
from loss import shared_loss, unshared_loss
from projections import project
from stepper import Stepper
from tiny import FP32, adapted, branching_examples, tiny_model, trunk_examples
from tree import Example


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(attention, "CPU_BLOCK_SIZE", 7)
    monkeypatch.setattr(attention, "KEY_MULTIPLE", 4)
    monkeypatch.setattr(packing, "SHORTEST_TRUNK", 6)
    monkeypatch.setattr(losses, "LOGIT_ROWS", 9)


def ours(model, examples, budget):
    model.zero_grad()
    scale = 1 / sum(sum(weights) for _, weights in examples)
    if budget:
        return shared_loss(model, examples, budget, scale).total * scale, flat_gradient(model)
    return unshared_loss(model, examples, FP32, scale).total * scale, flat_gradient(model)


def textbook(model, examples):
    """Each example alone, through transformers and PEFT and none of our code."""
    model.zero_grad()
    total = 0
    for ids, weights in examples:
        logits = model(input_ids=torch.tensor([ids]), use_cache=False).logits[0, :-1]
        losses = torch.nn.functional.cross_entropy(logits, torch.tensor(ids[1:]), reduction="none")
        total = total + (losses[-len(weights) :] * torch.tensor(weights)).sum()
    loss = total / sum(sum(weights) for _, weights in examples)
    loss.backward()
    return loss.item(), flat_gradient(model)


def assert_exact(model, examples):
    expected_loss, expected = textbook(model, examples)
    for budget in [Budget(1000), Budget(24), Budget(30, kept_tokens=0), None]:
        loss, actual = ours(model, examples, budget)
        assert loss == pytest.approx(expected_loss, abs=1e-5)
        assert (actual - expected).norm() / expected.norm() < 1e-4


@pytest.mark.parametrize("architecture", TREE_ARCHITECTURES)
@pytest.mark.parametrize("seed", range(4))
def test_tree_gradient_is_the_unshared_one(architecture, seed, monkeypatch):
    if seed >= 2:  # as on a GPU
        monkeypatch.setattr(attention, "kernel_for", lambda _: attention.Fused)
    examples = trunk_examples(seed, 14) + (branching_examples(seed + 9, 4) if seed % 2 else [])
    assert any(forest.trunk and len(forest.trees) > 1 for forest in packing.pack(examples, 24))
    assert_exact(adapted(tiny_model(architecture)), examples)


@pytest.mark.parametrize("key_heads", [1, 3])
def test_tree_gradient_is_the_unshared_one_with_heads_in_halves(key_heads):
    assert_exact(adapted(tiny_model(key_heads=key_heads)), trunk_examples(0, 14))


def test_tree_gradient_is_the_unshared_one_in_4_bits(tmp_path):
    tiny_model("qwen2").save_pretrained(tmp_path)
    assert_exact(adapted(load_model(tmp_path, FP32, four_bit=True)), trunk_examples(0))


def test_dropout_has_the_gradient_of_its_own_mask():
    layer = adapted(tiny_model(), dropout=0.5).get_decoder().layers[0].mlp.up_proj
    down, up = trainable(layer).values()
    rows, outer = torch.randn(9, 64, requires_grad=True), torch.randn(9, 128)
    torch.manual_seed(1)
    [actual] = project(rows, layer)
    torch.manual_seed(1)
    seen = rows * (torch.rand(rows.shape) >= 0.5) * 2
    expected = layer.base_layer(rows) + seen @ down.T @ up.T * layer.scaling["default"]
    results = [(y, *torch.autograd.grad(y, (rows, down, up), outer)) for y in (actual, expected)]
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


def test_recomputing_draws_the_same_dropout_masks():
    model, results = adapted(tiny_model(), dropout=0.3), []
    for budget in (Budget(24), Budget(24, kept_tokens=0)):
        torch.manual_seed(0)
        results.append(ours(model, trunk_examples(0), budget))
    torch.testing.assert_close(*results)


def test_pitfall_17_no_path_asks_for_grouped_queries(monkeypatch):
    real, asked = torch.nn.functional.scaled_dot_product_attention, []

    def spy(query, key, *rest, **options):
        asked.append(query.shape[1] != key.shape[1] or options.get("enable_gqa", False))
        return real(query, key, *rest, **options)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", spy)
    monkeypatch.setattr(attention, "kernel_for", lambda _: attention.Fused)
    for budget in (Budget(1000), None):
        asked.clear()
        ours(adapted(tiny_model()), branching_examples(0, 1), budget)
        assert asked and not any(asked)


def test_pitfall_17_a_gpu_may_use_only_the_efficient_kernel():
    kernels = torch.backends.cuda
    with attention.efficient_kernel(torch.device("cuda")):
        assert kernels.mem_efficient_sdp_enabled() and not kernels.math_sdp_enabled()


def test_pitfall_18_the_loss_is_divided_by_the_whole_step():
    class FixedLosses(torch.nn.Linear):
        def forward(self, input_ids, **_):
            odds = torch.tensor([math.exp(-4), math.exp(-1), 1 - math.exp(-4) - math.exp(-1)])
            return SimpleNamespace(logits=odds.log().expand(*input_ids.shape, 3))

    examples = [Example([2, 0], [1.0]), Example([2] + [1] * 9, [1.0] * 9)]
    stepper = Stepper(FixedLosses(1, 1), FP32, 16, shared=False)
    assert stepper.validation_loss(0, examples) == pytest.approx(1.3)


@pytest.mark.parametrize("count", [2, 3])
def test_pitfall_18_micro_batches_do_not_change_the_gradient(count):
    model, examples = adapted(tiny_model()), branching_examples(5, count)
    split, whole = (ours(model, examples, Budget(tokens))[1] for tokens in (1, 1000))
    torch.testing.assert_close(split, whole, atol=1e-5, rtol=0)


@pytest.mark.parametrize("budget", [None, 16, 2048])
def test_signed_weights_give_the_policy_gradient(budget):
    """One done attempt and three failed ones, so the weights add up to 0."""
    model, prompt, opening = adapted(tiny_model()), list(range(3, 15)), [20, 21]
    endings = [[5, 6], [7, 6], [7, 6], [8, 9]]
    rewards = torch.tensor([1.0, 0, 0, 0])
    advantages = (rewards - rewards.mean()) / rewards.std(correction=0)
    stepper = Stepper(model, FP32, budget or 1, shared=bool(budget))
    loss, _ = stepper.backward(
        [
            Example(prompt + opening + ending, [advantage] * 4)
            for ending, advantage in zip(endings, advantages.tolist(), strict=True)
        ]
    )
    gradient = flat_gradient(model)

    # The opening that all four share cancels, so it is left out here.
    model.zero_grad()
    ids = torch.tensor([prompt + opening + ending for ending in endings])
    scores = model(input_ids=ids).logits[:, -3:-1].log_softmax(-1).gather(2, ids[:, -2:, None])
    expected = -advantages @ scores.sum((1, 2)) / (4 * advantages.abs().sum())
    expected.backward()
    assert loss == pytest.approx(expected.item(), abs=1e-5)
    assert (gradient - flat_gradient(model)).norm() < 1e-3 * gradient.norm()

import math

import pytest
import torch

import budget
import machine
import stepper
import trainer
from budget import Budget, activation_bytes, budgets
from layers import TREE_ARCHITECTURES, Pass, run_layers
from loading import flat_gradient
from tiny import FP32, adapted, events, tiny_job, tiny_model, trunk_examples
from tree import Tree


@pytest.mark.parametrize(
    ("limit", "stat"),
    [("memory.max", "anon 300\nfile 600"), ("memory/memory.limit_in_bytes", "total_rss 300")],
)
def test_a_container_s_limit_bounds_free_memory(monkeypatch, tmp_path, limit, stat):
    monkeypatch.setattr(machine, "CGROUP", tmp_path)
    path = tmp_path / limit
    path.parent.mkdir(exist_ok=True)
    path.with_name("memory.stat").write_text(stat)
    path.write_text("1000\n")
    assert budget.free_memory(torch.device("cpu")) == 700
    path.write_text("max\n")
    assert budget.free_memory(torch.device("cpu")) > 1e8


@pytest.mark.parametrize(
    ("fitting", "may_recompute", "first"),
    [
        (5000, True, Budget(2048, 5000)),
        (1000, True, Budget(1000, 1000)),
        (300, True, Budget(2048, 0)),
        (300, False, Budget(300, math.inf)),
        (100, False, Budget(2048, 0)),
        (-100, False, Budget(2048, 0)),
    ],
)
def test_the_budget_follows_free_memory(monkeypatch, fitting, may_recompute, first):
    model = adapted(tiny_model())
    room = (fitting + 0.5) * budget.ALLOCATOR_SLACK * activation_bytes(model.config, torch.float32)
    monkeypatch.setattr(budget, "BYTES_FOR_A_TRAINED_WEIGHT", 0)
    monkeypatch.setattr(budget, "free_memory", lambda _: budget.RESERVE_BYTES + room)
    assert next(budgets(model, FP32, 2048, may_recompute)) == first


@pytest.mark.parametrize("architecture", TREE_ARCHITECTURES)
def test_the_layers_keep_no_more_than_the_budget_allows_for(architecture):
    model, tree = adapted(tiny_model(architecture)), Tree.of(trunk_examples(0, trunk=500))
    nodes = torch.arange(len(tree.tokens))

    def kept_bytes(recompute):
        kept = {}

        def note(tensor):
            kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor

        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            hidden, _ = run_layers(model, Pass(tree, nodes, nodes), recompute)
        assert hidden.requires_grad
        return sum(kept.values())

    assert kept_bytes(False) <= len(nodes) * activation_bytes(model.config, torch.float32)
    assert kept_bytes(True) < kept_bytes(False) / 4


def run_out_unless(monkeypatch, fits):
    real = stepper.shared_loss

    def limited(model, examples, plan, scale):
        loss = real(model, examples, plan, scale)  # so that it leaves gradients behind
        if not fits(plan):
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return loss

    monkeypatch.setattr(stepper, "shared_loss", limited)


def test_a_step_that_runs_out_of_memory_is_taken_again_in_smaller_pieces(monkeypatch):
    model, examples, notices = adapted(tiny_model()), trunk_examples(0, 80, trunk=200), []
    stepper.Stepper(model, FP32, 1024).backward(examples)
    expected = flat_gradient(model)
    run_out_unless(monkeypatch, lambda plan: plan == Budget(256, 0))
    stepper.Stepper(model, FP32, 512, may_recompute=True, notice=notices.append).backward(examples)
    torch.testing.assert_close(flat_gradient(model), expected)
    assert [notice.split(" with ")[1] for notice in notices] == [
        "256 tokens at a time.",
        "512 tokens at a time, recomputing activations.",
        "256 tokens at a time, recomputing activations.",
    ]


def test_with_nothing_smaller_to_try_running_out_ends_the_job(tmp_path, monkeypatch):
    job, options = tiny_job(tmp_path, steps=1)
    options.micro_batch_tokens = 512
    run_out_unless(monkeypatch, lambda _: False)
    with pytest.raises(torch.OutOfMemoryError):
        trainer.run_job(job, options)
    assert len(events(job, "notice")) == 1 and not (tmp_path / "adapter").exists()

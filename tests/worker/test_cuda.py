"""What only a card can show. The reference is always the CPU, in float32."""

import shutil

import pytest
import torch
import torch.distributed as dist
from safetensors.torch import load_file

import ranks
import stepper
import trainer
from budget import Budget
from layers import TREE_ARCHITECTURES
from loading import flat_gradient, load_model, trainable
from machine import cap_card_memory, describe_machine, give_back_memory
from methods import Methods
from precision import choose_precision
from replies import write_replies
from stepper import Stepper
from tiny import FP32, adapted, branching_examples, events, tiny_job, tiny_model, trunk_examples

ROUNDING = {"float16": 0.02, "bfloat16": 0.12}


@pytest.fixture(params=ROUNDING)
def card(request):
    precision = choose_precision("cuda", bf16=request.param == "bfloat16")
    if precision.name != request.param:
        pytest.skip("This card has no bfloat16")
    return precision


def twins(folder, model_type, card):
    """One adapted model on the CPU, and the same on the card."""
    tiny_model(model_type).save_pretrained(folder)
    here, there = (adapted(load_model(folder, precision)) for precision in (FP32, card))
    for ours, theirs in zip(trainable(here).values(), trainable(there).values(), strict=True):
        theirs.data.copy_(ours)
    return here, there


def assert_same_step(steppers, examples, card):
    exact, found = (each.backward(examples).total for each in steppers)
    assert found == pytest.approx(exact, rel=ROUNDING[card.name] / 4)
    exact, found = (flat_gradient(s.model).cpu() / s.scaler.get_scale() for s in steppers)
    assert (found - exact).norm() < ROUNDING[card.name] * exact.norm()


def stepper_for(model, precision, *args, **options):
    made = Stepper(model, precision, *args, **options)
    made.scaler = torch.amp.GradScaler(precision.device.type, 64, enabled=precision.needs_scaler)
    return made


@pytest.mark.parametrize("model_type", [*TREE_ARCHITECTURES, "stablelm"])
def test_the_gradient_is_the_cpus(tmp_path, card, model_type):
    here, there = twins(tmp_path, model_type, card)
    shared = model_type in TREE_ARCHITECTURES
    steppers = stepper_for(here, FP32, 1, shared=False), stepper_for(there, card, 1, shared=shared)
    for budget in (Budget(2048), Budget(40), Budget(40, 0)) if shared else [None]:
        steppers[1].budget = budget
        assert_same_step(steppers, trunk_examples(0, trunk=600), card)


@pytest.mark.parametrize("shared", [True, False])
def test_dpos_gradient_is_the_cpus(tmp_path, card, shared):
    pair = zip(twins(tmp_path, "llama", card), (FP32, card), strict=True)
    dpo = {"beta": 0.3, "sft_weight": 0.5}
    steppers = [stepper_for(*each, 2048, shared=shared, dpo=dpo) for each in pair]
    for each in steppers:
        for weight in each.parameters:
            weight.data *= 1.2
    assert_same_step(steppers, trunk_examples(0), card)


@pytest.mark.parametrize("model_type", [*TREE_ARCHITECTURES, "stablelm"])
@torch.no_grad()
def test_scores_and_drafts_are_the_cpus(tmp_path, card, model_type):
    prompts = [example.ids for example in branching_examples(0)]
    found = []
    for model, precision in zip(twins(tmp_path, model_type, card), (FP32, card), strict=True):
        methods = Methods()
        methods.use_model(model, precision, model_type in TREE_ARCHITECTURES)
        scores = methods.score(prompts, [[5, 6]] * 8)
        best = methods.likeliest(prompts, [1] * 8, [[5, 6, 7]] * 8)
        found.append([*sum(scores, []), *(score for rows in best for [(_, score)] in rows)])
        assert methods.draw(prompts, [0.0] * 8) == [0] * 8
    assert found[1] == pytest.approx(found[0], abs=ROUNDING[card.name])


@torch.no_grad()
def test_a_remote_job_answers_its_prompts(tmp_path, card):
    asked = {"prompts": [[3 + row] * 6 for row in range(5)], "batch_size": 4, "label": 0}
    asked |= {"opener": [4, 5], "end_token": 2, "max_new_tokens": 4}
    pair = zip(twins(tmp_path, "llama", card), (FP32, card), strict=True)
    exact, found = (write_replies(*each, True, asked, lambda: False) for each in pair)
    for name in ("base", "tuned"):
        expected = pytest.approx([row["opener_score"] for row in exact[name]], abs=0.2)
        assert [row["opener_score"] for row in found[name]] == expected


@pytest.mark.parametrize("muon", [False, True])
@pytest.mark.parametrize("four_bit", [False, True])
def test_a_stopped_job_ends_as_an_unbroken_one(tmp_path, card, muon, four_bit):
    whole, options = tiny_job(tmp_path / "whole", steps=12)
    spec, options.device = whole.spec(), "cuda"
    spec["settings"] |= {"muon": muon, "load_in_4bit": four_bit, "bf16": card.name == "bfloat16"}
    whole.write("job.json", spec)
    broken = type(whole)(shutil.copytree(whole.path, tmp_path / "broken"))
    trainer.run_job(whole, options)
    (broken.path / "cancel").touch()
    trainer.run_job(broken, options)
    (broken.path / "cancel").unlink()
    trainer.run_job(broken, options)

    started = [(e["step"], e["precision"], e["shared"]) for e in events(broken, "started")]
    assert started == [(0, card.name, True), (1, card.name, True)]
    losses = [event["loss"] for event in events(whole, "step")]
    assert sum(losses[-4:]) < sum(losses[:4])
    assert [e["loss"] for e in events(broken, "step")] == pytest.approx(losses, rel=0.01)
    adapter = load_file(broken.path / "adapter/adapter_model.safetensors")
    assert {weight.dtype for weight in adapter.values()} == {torch.float32}


def test_a_step_that_runs_out_of_memory_is_taken_again_in_less(tmp_path, card, monkeypatch):
    here, there = twins(tmp_path, "llama", card)
    examples = [example for seed in range(200) for example in trunk_examples(seed, 1, 500)]
    budgets = [Budget(200_000), Budget(2000)]
    monkeypatch.setattr(stepper, "budgets", lambda *_: iter(budgets))
    notices = []
    steppers = stepper_for(here, FP32, 1), stepper_for(there, card, 1, notice=notices.append)
    steppers[1].backward(examples[:1])  # cuBLAS takes its workspace once
    give_back_memory()
    cap_card_memory(card.device, torch.cuda.memory_reserved() + 1e8)
    try:
        assert_same_step(steppers, examples, card)
    finally:
        cap_card_memory(card.device, torch.inf)
    assert notices == [f"Memory ran out, so the step is taken again with {budgets[1]}."]


def test_ranks_speak_over_nccl(tmp_path, monkeypatch):
    """NCCL allows a card only one rank, so this shows that its calls work, and not their sums."""
    meeting = {"TOOLTUTOR_RENDEZVOUS": f"file://{tmp_path}/ranks", "NCCL_SOCKET_IFNAME": "lo"}
    alone = {"WORLD_SIZE": "1", "RANK": "0", "LOCAL_RANK": "0"}
    for name, value in (meeting | alone).items():
        monkeypatch.setenv(name, value)
    job, options = tiny_job(tmp_path, steps=2)
    options.device, backends = "cuda", []
    monkeypatch.setattr(ranks, "count", lambda: backends.append(dist.get_backend()) or 2)
    monkeypatch.setattr(ranks, "part", lambda items: items)
    trainer.run_job(job, options)
    assert set(backends) == {"nccl"} and len(events(job, "done")) == 1


def test_the_doctor_measures_the_card(card):
    machine = describe_machine(card)
    assert (machine["device"], machine["int8"]) == ("cuda", False)
    assert machine["memory"] == torch.cuda.mem_get_info()[1]

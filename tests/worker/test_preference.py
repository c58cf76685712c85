import copy
import json
import random
import shutil
from contextlib import suppress

import pytest
import torch
from peft import PeftModel
from safetensors.torch import load_file, save_file
from torch.nn.functional import logsigmoid

import packing
import trainer
from failures import Failure
from loading import flat_gradient, trainable
from stepper import Stepper
from tiny import FP32, VOCABULARY, adapted, events, tiny_job, tiny_model
from tree import Example, Tree

ADAPTER = "adapter/adapter_model.safetensors"


def pair_examples(count=5):
    """Behind one trunk. Two pairs have one prompt, and a pair's replies may begin alike."""
    rng = random.Random(0)

    def some(length):
        return rng.choices(range(3, VOCABULARY), k=length)

    trunk, examples = some(20), []
    prompts = [trunk + some(rng.randint(1, 6)) for _ in range(count - 1)]
    for prompt in [*prompts, prompts[0]]:
        alike = some(rng.randint(0, 2))
        for reply in (alike + some(rng.randint(1, 7)) for _ in range(2)):
            examples.append(Example(prompt + reply, [4.0] + [1.0] * (len(reply) - 1)))
    return examples


def plain_scores(model, ids, length):
    scores = model(input_ids=torch.tensor([ids])).logits[0, :-1].log_softmax(-1)
    return scores[range(len(ids) - 1), ids[1:]][-length:]


@pytest.mark.parametrize("sft_weight", [0, 0.5])
@pytest.mark.parametrize("budget", [None, 16, 60, 2048])
def test_loss_and_gradient_equal_a_plain_computation(budget, sft_weight, monkeypatch):
    monkeypatch.setattr(packing, "SHORTEST_TRUNK", 8)
    model, examples = adapted(tiny_model()), pair_examples()
    reference = copy.deepcopy(model)
    dpo = {"beta": 0.3, "sft_weight": sft_weight}
    stepper = Stepper(model, FP32, budget or 1, shared=bool(budget), dpo=dpo)
    for weight in trainable(model).values():
        weight.data += 0.02 * torch.randn_like(weight)
    loss, tokens = stepper.backward(examples)
    ours = flat_gradient(model)

    model.zero_grad()
    now = [plain_scores(model, ids, len(weights)) for ids, weights in examples]
    before = [plain_scores(reference, ids, len(weights)).detach() for ids, weights in examples]
    gains = torch.stack([a.sum() - b.sum() for a, b in zip(now, before, strict=True)])
    margins = 0.3 * (gains[::2] - gains[1::2])
    weights = torch.tensor([weight for chosen in examples[::2] for weight in chosen.weights])
    sft = -torch.cat(now[::2]) @ weights / weights.sum()
    expected = -logsigmoid(margins).mean() + sft_weight * sft
    expected.backward()

    assert loss == pytest.approx(expected.item(), abs=1e-5)
    assert (ours - flat_gradient(model)).norm() < 1e-4 * ours.norm()
    assert stepper.details == {"ranked_right": (margins > 0).sum().item() / 5}
    if budget == 2048:
        assert tokens == len(Tree.of(examples).tokens)


def test_a_pair_stays_in_one_tree_however_small_the_budget():
    examples = pair_examples()
    pairs = list(zip(examples[::2], examples[1::2], strict=True))
    trees = [tree for forest in packing.pack_groups(pairs, 4) for tree in forest.trees]
    assert [tree.tokens for tree in trees] == [Tree.of(pair).tokens for pair in pairs]


def job_with(folder, steps, **settings):
    job, options = tiny_job(folder, steps, checkpoint_every=3, dropout=0)
    spec = job.spec()
    job.write("job.json", {**spec, "settings": spec["settings"] | settings})
    rows = [
        {"trace": str(n // 2), "ids": ids, "weights": weights}
        for n, (ids, weights) in enumerate(pair_examples())
    ]
    (folder / "examples.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return job, options


def run_in_two_lives(job, options, monkeypatch, first):
    with monkeypatch.context() as patch:
        patch.setattr(job, "cancel_requested", lambda: len(events(job, "step")) == first)
        trainer.run_job(job, options)
    trainer.run_job(job, options)
    assert [event["step"] for event in events(job, "started")] == [0, first]


def test_the_starting_adapter_is_the_reference_also_after_a_resume(tmp_path, monkeypatch):
    adapted(tiny_model()).save_pretrained(tmp_path / "start")
    jobs = []
    for name in ("unbroken", "broken"):
        job, options = job_with(tmp_path / name, 8, start="a", dpo={"beta": 0.1, "sft_weight": 0})
        shutil.copy(tmp_path / "start/adapter_model.safetensors", job.path / "start.safetensors")
        jobs.append(job)
    trainer.run_job(jobs[0], options)
    run_in_two_lives(jobs[1], options, monkeypatch, 4)
    assert (jobs[0].path / ADAPTER).read_bytes() == (jobs[1].path / ADAPTER).read_bytes()

    start, tuned = (
        PeftModel.from_pretrained(tiny_model(), path)
        for path in (tmp_path / "start", job.path / "adapter")
    )
    chosen, rejected = (
        plain_scores(tuned, ids, len(own)).sum() - plain_scores(start, ids, len(own)).sum()
        for ids, own in pair_examples()[:2]
    )
    assert events(job, "step")[0]["loss"] == pytest.approx(0.693147, abs=1e-6)
    assert chosen > rejected and events(job, "step")[-1]["ranked_right"] == 1


def test_an_adapter_for_another_model_is_refused(tmp_path):
    job, options = job_with(tmp_path, 1, start="a")
    name = "base_model.model.model.layers.9.mlp.up_proj.lora_A.weight"
    save_file({name: torch.zeros(4, 64)}, tmp_path / "start.safetensors")
    with pytest.raises(Failure, match="layers.9.*training.base_model"):
        trainer.run_job(job, options)


def test_decision_accuracy_is_that_of_the_openers_probability(tmp_path):
    job, options = job_with(tmp_path, 41)
    learned = pair_examples()[2]
    opener, prompt = learned.ids[-2:], learned.ids[:-2]
    points = [(prompt, True), ([5, 6], True), ([7, 8], False), ([9], False), ([4, 4], False)]
    listed = [{"prompt": prompt, "due": due} for prompt, due in points]
    job.write("decisions.json", {"opener": opener, "points": listed})
    trainer.run_job(job, options)

    tuned = PeftModel.from_pretrained(tiny_model(), tmp_path / "adapter")
    chances = torch.stack([plain_scores(tuned, ids + opener, 2).sum().exp() for ids, _ in points])
    last, calls = events(job, "validation")[-1], (chances > 0.5).double()
    assert last["call_chance_when_due"] == pytest.approx(chances[:2].mean().item(), rel=1e-3)
    assert last["call_chance_when_not"] == pytest.approx(chances[2:].mean().item(), rel=1e-3)
    assert last["decision_accuracy"] == (calls[:2].mean() + 1 - calls[2:].mean()).item() / 2


def test_the_best_step_is_kept_through_a_resume_and_a_tie_goes_to_the_lower_loss(
    tmp_path, monkeypatch
):
    short, options = job_with(tmp_path / "short", 6)
    trainer.run_job(short, options)

    job, options = job_with(tmp_path / "long", 16, keep_best=True)
    job.write("decisions.json", {})
    # At steps 0, 1, 6, 11 and 16.
    low, high = sorted([(23 / 48 + 23 / 48) / 2, (24 / 48 + 22 / 48) / 2])
    assert low < high
    accuracies, losses = iter([1, high, low, high, 0.4]), iter([0, 3, 2, 2.5, 1])
    found = lambda *_: {"decision_accuracy": next(accuracies)}  # noqa: E731
    monkeypatch.setattr(trainer, "measure_decisions", found)
    monkeypatch.setattr(Stepper, "validation_loss", lambda *_: next(losses))
    run_in_two_lives(job, options, monkeypatch, 9)
    assert [event["step"] for event in events(job, "kept")] == [6]
    torch.testing.assert_close(
        load_file(job.path / ADAPTER), load_file(short.path / ADAPTER), atol=0, rtol=0
    )


@pytest.mark.parametrize("stop", ["cancel before", "cancel during", "kill during"])
@pytest.mark.parametrize("best", [6, 11])
def test_a_stop_at_a_validation_loses_no_step_and_no_validation(tmp_path, monkeypatch, stop, best):
    stops = []

    def loss(_, number, __):
        if number == best and stops:
            assert stops.pop() != "cancel before"
            if stop == "kill during":
                raise KeyboardInterrupt
        return abs(number - best)

    def cancelled():
        return not stops or (stop == "cancel before" and len(events(job, "step")) == best)

    monkeypatch.setattr(Stepper, "validation_loss", loss)
    unbroken, options = job_with(tmp_path / "unbroken", 11, keep_best=True)
    trainer.run_job(unbroken, options)
    job, options = job_with(tmp_path / "broken", 11, keep_best=True)
    options.checkpoint_every = 20
    stops.append(stop)
    with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr(job, "cancel_requested", cancelled)
        trainer.run_job(job, options)
    stops.clear()
    trainer.run_job(job, options)
    assert [event["step"] for event in events(job, "started")] == [0, best]
    assert [event["step"] for event in events(job, "validation")] == [0, 1, 6, 11]
    assert [event["step"] for event in events(job, "kept")] == [best]
    assert (job.path / ADAPTER).read_bytes() == (unbroken.path / ADAPTER).read_bytes()

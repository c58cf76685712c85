import errno
import gc
import json
import os
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file
from tokenizers import Tokenizer, models, pre_tokenizers

import checkpoints
import kills
import stepper
import train
import trainer
from failures import Failure, explain
from loading import trainable
from loss import Loss
from precision import choose_precision
from preflight import tokenizer_mismatches
from tiny import (
    adapted,
    events,
    let_branches_see_each_other,
    tiny_job,
    tiny_model,
)


def fake_gpu(monkeypatch, capability):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda *_: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: capability)


def test_pitfall_15_a_t4_gets_fp16_and_a_scaler_whatever_bf16_says(monkeypatch):
    fake_gpu(monkeypatch, (7, 5))
    plan = choose_precision("auto", bf16=True)
    assert (plan.device.type, plan.dtype, plan.needs_scaler) == ("cuda", torch.float16, True)
    fake_gpu(monkeypatch, (8, 0))
    plan = choose_precision("auto", bf16=True)
    assert (plan.dtype, plan.needs_scaler) == (torch.bfloat16, False)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_pitfall_15_adapters_are_fp32_on_a_16_bit_base(dtype):
    model = adapted(tiny_model().to(dtype))
    assert {weight.dtype for weight in trainable(model).values()} == {torch.float32}


def test_a_missing_device_is_named(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(Failure, match="training.device is cuda"):
        choose_precision("cuda")


def test_pitfall_16_a_nan_loss_fails_the_job_and_keeps_the_last_good_checkpoint(
    tmp_path, monkeypatch
):
    job, options = tiny_job(tmp_path, steps=6, checkpoint_every=1)
    real = stepper.shared_loss

    def nan_from_step_3(*args):
        loss, tokens = real(*args)
        poisoned = torch.is_grad_enabled() and len(events(job, "step")) >= 2
        return Loss(float("nan") if poisoned else loss, tokens)

    monkeypatch.setattr(stepper, "shared_loss", nan_from_step_3)
    with pytest.raises(Failure, match="not finite at step 3"):
        trainer.run_job(job, options)
    last = max((tmp_path / "checkpoints").iterdir())
    assert last.name == "step-0000002"
    assert all(w.isfinite().all() for w in load_file(last / "adapter.safetensors").values())
    assert not (tmp_path / "adapter").exists()


def test_a_run_that_diverges_with_a_finite_loss_writes_no_adapter(tmp_path):
    model = tiny_model()
    model.lm_head.weight.data *= 3  # the last norm bounds how wrong small logits can be
    job, options = tiny_job(tmp_path, steps=7, model=model)
    plan = job.read("plan.json")
    for step in plan["steps"][4:]:
        step["learning_rate"] = 1.0
    job.write("plan.json", plan)
    with pytest.raises(Failure, match="diverged.*Lower training.learning_rate"):
        trainer.run_job(job, options)
    assert not (tmp_path / "adapter").exists()


@pytest.mark.parametrize("damage", ["missing file", "short file"])
def test_pitfall_24_resume_passes_over_a_partial_checkpoint(tmp_path, monkeypatch, damage):
    unbroken, options = tiny_job(tmp_path / "unbroken", steps=25)
    trainer.run_job(unbroken, options)

    broken, options = tiny_job(tmp_path / "broken", steps=25)
    with monkeypatch.context() as patch:
        patch.setattr(broken, "cancel_requested", lambda: len(events(broken, "step")) == 20)
        trainer.run_job(broken, options)
    partial = broken.path / "checkpoints/step-0000020/optimizer.safetensors"
    if damage == "missing file":
        partial.unlink()
    else:
        partial.write_bytes(partial.read_bytes()[:-100])
    trainer.run_job(broken, options)

    assert [event["step"] for event in events(broken, "started")] == [0, 16]
    assert "step-0000020" in events(broken, "notice")[0]["message"]
    name = "adapter/adapter_model.safetensors"
    torch.testing.assert_close(
        load_file(broken.path / name), load_file(unbroken.path / name), atol=0, rtol=0
    )


def test_killed_at_ten_random_moments_a_job_ends_with_an_unbroken_ones_weights(tmp_path):
    env = {**os.environ, "PYTHONPATH": os.path.dirname(train.__file__)}
    command = [sys.executable, kills.__file__, tmp_path, "1"]
    lives = json.loads(subprocess.check_output(command, env=env, timeout=600))
    print(lives)
    assert [life["code"] for life in lives] == [-9] * 10
    assert any(life["drafts"] for life in lives), "one kill fell during a save"
    name = "adapter/adapter_model.safetensors"
    assert (tmp_path / "broken" / name).read_bytes() == (tmp_path / "unbroken" / name).read_bytes()


def test_pitfall_4_an_untrained_end_token_is_named(tmp_path):
    model = tiny_model()
    model.lm_head.weight.data[[29, 30]] = model.lm_head.weight.data[2].clone()
    with pytest.raises(Failure, match=r"<end> \(id 2\).*2 others.*Instruct"):
        trainer.run_job(*tiny_job(tmp_path, steps=1, model=model))


def test_pitfall_14_a_tokenizer_mismatch_names_the_position(tmp_path):
    tokenizer = Tokenizer(models.WordLevel({"a": 0, "b": 1}, unk_token="a"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    samples = [{"text": "a b", "ids": [0, 1]}, {"text": "a b b", "ids": [0, 1, 0]}]
    [message] = tokenizer_mismatches(tmp_path / "tokenizer.json", samples)
    assert "'a b b' at token 2: 0 in TypeScript, 1 in Python" in message


def test_an_architecture_that_takes_no_tree_trains_unshared_and_says_so(tmp_path):
    job, options = tiny_job(tmp_path, steps=2, model=tiny_model("granite"))
    trainer.run_job(job, options)
    assert "without shared prefixes" in events(job, "notice")[0]["message"]
    assert all(step["tokens"] == step["unshared_tokens"] for step in events(job, "step"))


@pytest.mark.filterwarnings("error:.*checkpointing:FutureWarning")
def test_a_job_whose_trees_fail_their_check_trains_unshared_to_the_same_weights(
    tmp_path, monkeypatch
):
    sound, options = tiny_job(tmp_path / "sound", steps=3, dropout=0)
    trainer.run_job(sound, options)
    assert events(sound, "started")[0]["shared"] and not events(sound, "notice")
    let_branches_see_each_other(monkeypatch)
    job, options = tiny_job(tmp_path / "leaky", steps=3, dropout=0)
    options.gradient_checkpointing = True
    trainer.run_job(job, options)
    assert "over the limit of 0.001" in events(job, "notice")[0]["message"]
    assert not events(job, "started")[0]["shared"]
    name = "adapter/adapter_model.safetensors"
    weights = [load_file(each.path / name) for each in (job, sound)]
    torch.testing.assert_close(*weights, atol=1e-3, rtol=0)


def test_a_full_disk_during_a_save_says_what_to_do_and_leaves_no_draft(tmp_path, monkeypatch):
    job, options = tiny_job(tmp_path, steps=2)

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(checkpoints, "save_file", full)
    monkeypatch.setattr(train.os, "dup2", lambda *_: None)
    monkeypatch.chdir(tmp_path)  # so that the folder which main() changes is put back
    argv = ["train.py", str(tmp_path), "--weights", options.weights, "--checkpoint-every", "1"]
    monkeypatch.setattr(sys, "argv", argv)
    assert train.main() == 1
    gc.unfreeze()  # main() expects to be the whole process
    assert "The disk is full. Free some space" in events(job, "failed")[0]["message"]
    assert list((tmp_path / "checkpoints").iterdir()) == []
    assert job.read("heartbeat.json") == {"pid": os.getpid()}


def test_running_out_of_memory_says_what_to_lower():
    with pytest.raises(RuntimeError) as refused:
        torch.empty(2**60, dtype=torch.uint8)
    assert "training.micro_batch_tokens" in explain(refused.value)
    assert "training.micro_batch_tokens" in explain(torch.OutOfMemoryError("CUDA out of memory."))


def test_a_torn_last_line_does_not_swallow_the_next_event(tmp_path):
    job, _ = tiny_job(tmp_path, steps=1)
    (tmp_path / "events.jsonl").write_text('{"type": "st')
    job.emit("launched")
    assert (tmp_path / "events.jsonl").read_text().splitlines()[1].startswith('{"type": "launched"')
    job.emit("validation", step=1, loss=2.0)
    assert job.logged_validation(1) == {"step": 1, "loss": 2.0}
    job.emit("step", step=1)
    assert job.logged_validation(1) is None

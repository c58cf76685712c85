import json
import math

import pytest
import torch

import preflight
import trainer
from budget import Budget
from decoding import PlainDecoder, TreeDecoder
from failures import Failure, explain
from loading import load_model
from methods import Methods
from precision import choose_precision
from stepper import Stepper
from tiny import FP32, adapted, branching_examples, events, tiny_job, tiny_model

pytestmark = pytest.mark.usefixtures("rehearsing_a_t4")
LARGEST = torch.finfo(torch.float16).max


def loud_model(folder, model_type):
    """One feed-forward block's output is past float16's range, though no weight is."""
    model = tiny_model(model_type)
    layer = model.model.layers[0]
    layer.mlp.up_proj.weight.data *= 30
    layer.mlp.down_proj.weight.data *= 1500
    if model_type == "gemma3_text":
        layer.post_feedforward_layernorm.weight.data += 3e4
    seen = []
    layer.register_forward_hook(lambda _, __, output: seen.append(output.abs().max()))
    model(torch.tensor([branching_examples(0)[0].ids]))
    assert seen[0] > LARGEST
    model.save_pretrained(folder)
    return folder


@pytest.mark.parametrize("model_type", ["llama", "qwen3", "gemma3_text"])
def test_activations_past_float16_s_range_train_and_decode(tmp_path, model_type):
    folder, half = loud_model(tmp_path, model_type), choose_precision("cpu")
    examples = branching_examples(0)
    sequences = [example.ids for example in examples]
    model = load_model(folder, half)
    with torch.no_grad():
        exact = PlainDecoder(load_model(folder, FP32), FP32).next_logits(sequences)
        for decoder in (TreeDecoder(model), PlainDecoder(model, half)):
            logits = decoder.next_logits(sequences).float()
            torch.testing.assert_close(logits, exact, atol=0.05, rtol=0)
    model = adapted(model)
    assert preflight.gradient_gap(model, half, examples, Budget(64)) < 0.05
    assert math.isfinite(Stepper(model, half, 64).step(1, examples, 1e-3).total)


def test_a_model_without_trees_trains_in_float16_with_a_float32_stream(tmp_path):
    model = tiny_model("stablelm")  # it has LayerNorm
    job, options = tiny_job(tmp_path, steps=2, model=model)
    trainer.run_job(job, options)
    assert [(e["precision"], e["shared"]) for e in events(job, "started")] == [("float16", False)]
    half, seen = choose_precision("cpu"), set()
    loaded = load_model(options.weights, half)
    for layer in loaded.model.layers:
        layer.register_forward_hook(lambda _, __, stream: seen.add(stream.dtype))
    PlainDecoder(loaded, half).next_logits([[3, 4]])
    assert seen == {torch.float32}


def test_a_gap_that_is_not_a_number_does_not_pass_the_exactness_check(monkeypatch):
    real = preflight.shared_loss
    monkeypatch.setattr(preflight, "shared_loss", lambda *args: real(*args[:3], math.nan))
    reason = preflight.why_unshared(adapted(tiny_model()), FP32, branching_examples(0)[0])
    assert "not finite" in reason


def test_pitfall_16_a_step_that_overflows_is_taken_again_and_counted(tmp_path, monkeypatch):
    def weights_after_a_step(scale):
        monkeypatch.setattr(
            type(choose_precision("cpu")), "scaler", lambda _: torch.amp.GradScaler("cpu", scale)
        )
        job, options = tiny_job(tmp_path / str(scale), steps=1)
        trainer.run_job(job, options)
        [step] = events(job, "step")
        return step["overflows"], (job.path / "adapter/adapter_model.safetensors").read_bytes()

    overflows, weights = weights_after_a_step(2.0**24)
    assert overflows > 0
    assert weights_after_a_step(2.0 ** (24 - overflows)) == (0, weights)


def test_a_gradient_that_overflows_at_every_scale_fails_the_job():
    loop = Stepper(adapted(tiny_model().half()), choose_precision("cpu"), 64)
    loop.parameters[0].register_hook(lambda gradient: gradient * math.inf)
    with pytest.raises(Failure, match="not finite at step 5.*overflows fp16"):
        loop.step(5, branching_examples(0)[:1], 1e-2)


def test_weights_that_are_not_numbers_are_blamed_and_not_the_learning_rate(tmp_path):
    model = tiny_model()
    model.lm_head.weight.data[2] = math.nan
    with pytest.raises(Failure, match="step 0.*check the weights"):
        trainer.run_job(*tiny_job(tmp_path, steps=1, model=model))
    assert not (tmp_path / "adapter").exists()


def test_scores_that_are_not_numbers_give_no_token():
    model, methods = tiny_model(), Methods()
    model.model.norm.weight.data[0] = math.nan
    methods.use_model(model.requires_grad_(False), FP32, shared=True)
    with pytest.raises(Failure, match="scores are not finite"):
        methods.draw([[3, 4]], [0.5])
    with pytest.raises(ValueError, match="JSON") as caught:  # as serve.py writes a reply
        json.dumps(methods.likeliest([[3, 4]], [1]), allow_nan=False)
    assert "scores are not finite" in explain(caught.value)

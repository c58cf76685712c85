"""Tiny random models and jobs. As a script: tiny.py FOLDER VOCABULARY_SIZE."""

import json
import os
import random
import sys
from argparse import Namespace

os.environ["HF_HUB_OFFLINE"] = "1"

import torch
from tokenizers import Tokenizer, models
from transformers import AutoConfig, AutoModelForCausalLM

import layers
from job_folder import JobFolder
from loading import add_lora, trainable
from precision import Precision
from tree import Example

FP32 = Precision(torch.device("cpu"), torch.float32)
VOCABULARY = 32
ARCHITECTURES = {
    "llama": {},
    "mistral": {"sliding_window": 5},
    "qwen2": {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1},
    "qwen3": {},
    "smollm3": {"no_rope_layers": [1, 0]},
    "gemma3_text": {
        "sliding_window": 5,
        "layer_types": ["sliding_attention", "full_attention"],
        "final_logit_softcapping": 3.0,
    },
}


def tiny_model(model_type="llama", vocab_size=VOCABULARY, key_heads=2):
    torch.manual_seed(0)
    config = AutoConfig.for_model(
        model_type,
        vocab_size=vocab_size,
        hidden_size=32 * key_heads,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=2 * key_heads,
        num_key_value_heads=key_heads,
        head_dim=16,
        initializer_range=0.1,
        bos_token_id=1,
        eos_token_id=2,
        pad_token_id=2,
        **ARCHITECTURES.get(model_type, {}),
    )
    model = AutoModelForCausalLM.from_config(config).eval()
    for weight in model.parameters():
        if weight.dim() == 1:  # norms and biases start at values that would hide their absence
            weight.data += 0.1 * torch.randn_like(weight)
    return model


def adapted(model, dropout=0.0):
    model = add_lora(model, 4, 8, dropout)
    for name, weight in trainable(model).items():
        if "lora_B" in name:
            weight.data.normal_(std=0.05)
    return model.train()


def branching_examples(seed, count=8):
    """Each grows from a random point of an earlier one, so they nest, fork and repeat."""
    rng = random.Random(seed)
    examples = [Example(rng.choices(range(3, VOCABULARY), k=12), [1.0] * 3)]
    while len(examples) < count:
        parent = rng.choice(examples).ids
        ids = parent[: rng.randint(2, len(parent))] + rng.choices(range(2, 8), k=rng.randint(0, 9))
        weights = [rng.uniform(0.5, 4) for _ in range(rng.randint(1, len(ids) - 1))]
        examples.append(Example(ids, weights))
    return examples


def trunk_examples(seed, count=8, trunk=12):
    """The same, all behind one beginning that has no targets."""
    beginning = random.Random(seed).choices(range(3, VOCABULARY), k=trunk)
    return [Example(beginning + ids, weights) for ids, weights in branching_examples(seed, count)]


def let_branches_see_each_other(monkeypatch):
    real = layers.find_blocks
    monkeypatch.setattr(
        layers, "find_blocks", lambda ends, *rest: real(ends * 0 + len(ends), *rest)
    )


def tiny_job(folder, steps, checkpoint_every=10, model=None, dropout=0.1):
    """A job folder as TypeScript writes it, and the options to run it with."""
    (model or tiny_model()).save_pretrained(folder / "base")
    (folder / "tokenizer").mkdir()
    Tokenizer(models.BPE()).save(str(folder / "tokenizer/tokenizer.json"))
    lora = {"lora_r": 4, "lora_alpha": 8, "lora_dropout": dropout}
    spec = {
        "format": 1,
        "model": {"id": "tiny", "revision": "0"},
        "settings": {**lora, "load_in_4bit": False, "bf16": False, "seed": 1},
        "control_tokens": {"<end>": 2},
        "samples": [],
    }
    planned = [
        {"traces": [str(n % 4)], "learning_rate": 1e-2, "seed": n, "validate": n % 5 == 0}
        for n in range(steps)
    ]
    rows = [
        {"trace": str(n // 2), "ids": ids, "weights": weights}
        for n, (ids, weights) in enumerate(branching_examples(0, 10))
    ]
    (folder / "job.json").write_text(json.dumps(spec))
    (folder / "plan.json").write_text(json.dumps({"steps": planned, "validation": ["4"]}))
    (folder / "examples.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (folder / "events.jsonl").touch()
    options = Namespace(
        weights=str(folder / "base"),
        device="cpu",
        expect_gpu=False,
        micro_batch_tokens=64,
        gradient_checkpointing=False,
        checkpoint_every=checkpoint_every,
    )
    return JobFolder(folder), options


def events(job, kind):
    lines = (job.path / "events.jsonl").read_text().splitlines()
    return [event for event in map(json.loads, lines) if event["type"] == kind]


if __name__ == "__main__":
    tiny_model(vocab_size=int(sys.argv[2])).save_pretrained(sys.argv[1])

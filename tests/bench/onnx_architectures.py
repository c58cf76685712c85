"""Converts a tiny model of each architecture, and records transformers' log-probabilities."""

import json
import shutil
import sys
from pathlib import Path

import torch
from to_onnx import convert

from tiny import tiny_model

VOCABULARY = 96  # the converter takes any layer with this many outputs for the last one
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 32.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}

root, tokenizer, *model_types = sys.argv[1:]
cases = [(name, name, {}) for name in model_types] + [("llama3", "llama", LLAMA3_ROPE)]
ids = torch.randint(VOCABULARY, (300,), generator=torch.Generator().manual_seed(0))
for name, model_type, rope in cases:
    model, folder = tiny_model(model_type, VOCABULARY), Path(root, name)
    # Not 10,000, which a converter falls back on when it misses the setting.
    model.config.rope_parameters = {"rope_type": "default", "rope_theta": 500.0, **rope}
    model.save_pretrained(folder)
    for file in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(Path(tokenizer, file), folder)
    logits = type(model).from_pretrained(folder)(ids[None]).logits[0, :-1]
    scores = logits.log_softmax(-1).gather(1, ids[1:, None])[:, 0]
    expected = {"ids": ids.tolist(), "scores": scores.tolist()}
    (folder / "expected.json").write_text(json.dumps(expected))
    (folder / "onnx").mkdir()
    convert(str(folder), folder / "onnx/model.onnx", "fp32")

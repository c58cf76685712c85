"""Random weights and a job of random tokens, so that the GPU check needs no network."""

import json
import random
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, models
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from job_folder import FORMAT, JobFolder
from weight_files import write_weights

# A trace as the GPU presets make one from the starter data, and their settings.
SHARED_TOKENS, OWN_TOKENS, TARGETS = 320, 90, 30
LORA: dict[str, Any] = {"lora_r": 16, "lora_alpha": 32, "lora_dropout": 0.05}
LEARNING_RATE = 2e-4


def write_random_weights(folder: Path, shape: dict[str, Any], device: torch.device) -> None:
    """A tensor at a time: a free Colab machine has less memory than a 7B model takes."""
    config = AutoConfig.for_model(**shape)
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(config)
    shapes = {name: list(weight.shape) for name, weight in model.named_parameters()}

    def drawn(name: str) -> list[torch.Tensor]:
        if len(shapes[name]) == 1:
            return [torch.ones(shapes[name])]
        return [torch.randn(shapes[name], dtype=torch.bfloat16, device=device).mul_(0.02).cpu()]

    config.save_pretrained(folder)
    write_weights(folder / "model.safetensors", shapes, torch.bfloat16, drawn)


def write_random_job(folder: Path, vocabulary: int, steps: int, traces: int) -> JobFolder:
    """Every step takes the same traces, so that the loss must fall."""
    tokenizer = Tokenizer(models.WordLevel({"<end>": 0}, "<end>"))
    wrapped = PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<end>")
    wrapped.save_pretrained(folder / "tokenizer")
    job, draw = JobFolder(folder), random.Random(0)
    settings = {**LORA, "load_in_4bit": True, "bf16": False, "seed": 0}
    spec = {"format": FORMAT, "model": {"id": "random"}, "settings": settings}
    job.write("job.json", {**spec, "control_tokens": {}, "samples": []})
    step = {"traces": list(range(traces)), "learning_rate": LEARNING_RATE, "validate": False}
    job.write("plan.json", {"steps": [step | {"seed": n} for n in range(steps)], "validation": []})
    prefix = draw.choices(range(vocabulary), k=SHARED_TOKENS)
    with (folder / "examples.jsonl").open("w") as lines:
        for trace in range(traces):
            ids = prefix + draw.choices(range(vocabulary), k=OWN_TOKENS)
            print(json.dumps({"trace": trace, "ids": ids, "weights": [1] * TARGETS}), file=lines)
    return job

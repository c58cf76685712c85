"""Trains a job folder with TRL, once for each of RUNS, and prints what that took as JSON.

trl_side.py JOB WEIGHTS RUNS
"""

import json
import math
import sys
import tempfile
import time
from pathlib import Path

import torch
from datasets import Dataset
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer, TrainerCallback
from trl import SFTConfig, SFTTrainer

from job_folder import JobFolder
from loading import nf4_config
from machine import cap_card_memory, give_back_memory, peak_memory
from precision import choose_precision

# oneDNN compiles a kernel for each shape, and fewer shapes save more than the padding costs.
PAD_TO = 32


def conversation(examples):
    """A trace as one row, with a mask over the same targets as its examples have."""
    whole = examples[-1].ids
    mask = [0] * len(whole)
    for ids, weights in examples:
        assert ids == whole[: len(ids)] and set(weights) == {1}, "TRL can't be given these targets"
        mask[len(ids) - len(weights) : len(ids)] = [1] * len(weights)
    return {"input_ids": whole, "assistant_masks": mask}


class Stopwatch(TrainerCallback):
    def __init__(self):
        self.seconds = []

    def on_step_begin(self, *_, **__):
        self.began = time.monotonic()

    def on_step_end(self, *_, **__):
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        self.seconds.append(time.monotonic() - self.began)


def train(folder, weights, chosen):
    job = JobFolder(Path(folder))
    settings = job.spec()["settings"]
    steps = job.read("plan.json")["steps"][: chosen.get("steps")]
    traces = chosen.get("traces", len(steps[0]["traces"]))
    rows = []
    for step in steps:  # by length within a step, so that a micro-batch has the least padding
        of_step = [conversation(job.examples_of([trace])) for trace in step["traces"][:traces]]
        rows += sorted(of_step, key=lambda row: len(row["input_ids"]))

    precision = choose_precision(chosen.get("device", "cpu"), settings["bf16"])
    give_back_memory()
    cap_card_memory(precision.device, chosen.get("memory", math.inf))
    in_4_bits = {"quantization_config": nf4_config(precision), "device_map": {"": precision.device}}
    model = AutoModelForCausalLM.from_pretrained(
        weights,
        dtype=precision.dtype,
        attn_implementation=chosen["attention"],
        **(in_4_bits if settings["load_in_4bit"] else {}),
    )
    lora = LoraConfig(
        r=settings["lora_r"],
        lora_alpha=settings["lora_alpha"],
        lora_dropout=settings["lora_dropout"],
        target_modules="all-linear",
        task_type="CAUSAL_LM",
    )
    torch.manual_seed(settings["seed"])
    model = get_peft_model(model, lora)
    for layer in model.modules():  # under autocast, PEFT's casts to float32 are only undone again
        if hasattr(layer, "cast_input_dtype_enabled"):
            layer.cast_input_dtype_enabled = False
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(trained, lr=1.0, weight_decay=0.0, fused=True)
    rates = [step["learning_rate"] for step in steps] + [0.0]

    stopwatch = Stopwatch()
    with tempfile.TemporaryDirectory() as scratch:
        config = SFTConfig(
            scratch,
            use_cpu=precision.device.type == "cpu",
            fp16=precision.needs_scaler,
            bf16=precision.dtype == torch.bfloat16,
            per_device_train_batch_size=chosen["micro_batch"],
            gradient_accumulation_steps=traces // chosen["micro_batch"],
            gradient_checkpointing=chosen.get("recompute", False),
            pad_to_multiple_of=PAD_TO,
            max_length=None,
            num_train_epochs=1,
            train_sampling_strategy="sequential",
            logging_steps=1,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        trainer = SFTTrainer(
            model,
            config,
            train_dataset=Dataset.from_list(rows),
            processing_class=AutoTokenizer.from_pretrained(job.path / "tokenizer"),
            optimizers=(optimizer, torch.optim.lr_scheduler.LambdaLR(optimizer, rates.__getitem__)),
            callbacks=[stopwatch],
        )
        for weight in trained:  # TRL makes a 4-bit model's adapter bfloat16, which a T4 lacks
            weight.data = weight.data.float()
        trainer.train()
    return {
        "losses": [entry["loss"] for entry in trainer.state.log_history if "loss" in entry],
        "seconds": stopwatch.seconds,
        "peak_memory": peak_memory(precision.device),
    }


def train_if_it_fits(*args):
    try:
        return train(*args)
    except torch.OutOfMemoryError:
        return None


if __name__ == "__main__":
    print(
        json.dumps([train_if_it_fits(*sys.argv[1:3], chosen) for chosen in json.loads(sys.argv[3])])
    )

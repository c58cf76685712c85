"""Trains a finished DPO job again with TRL's DPOTrainer, and prints the gaps to ours as JSON.

trl_dpo.py JOB WEIGHTS [STARTING_ADAPTER]
"""

import json
import sys
import tempfile
from pathlib import Path

import torch
from datasets import Dataset
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer, TrainerCallback
from trl import DPOConfig, DPOTrainer

from job_folder import JobFolder
from loading import add_lora, flat_gradient, load_model, start_from, trainable
from precision import choose_precision
from stepper import MAX_GRADIENT_NORM, Stepper


class OnOurIds(DPOTrainer):
    def _prepare_dataset(self, dataset, *_):
        return dataset


def row_of(chosen, rejected):
    assert set(chosen.weights) == {1}, "TRL can't be given these weights"
    end = len(chosen.ids) - len(chosen.weights)
    return {
        "prompt_ids": chosen.ids[:end],
        "chosen_ids": chosen.ids[end:],
        "rejected_ids": rejected.ids[end:],
    }


def gap(ours, theirs):
    return ((ours - theirs).norm() / theirs.norm()).item()


class GradientCheck(TrainerCallback):
    """Takes our gradient at TRL's weights, before either is clipped."""

    def __init__(self, job, weights):
        settings, precision = job.spec()["settings"], choose_precision("cpu", False)
        model = load_model(weights, precision)
        model = add_lora(model, settings["lora_r"], settings["lora_alpha"], 0.0)
        if "start" in settings:
            start_from(model, job.path / "start.safetensors")
        self.stepper = Stepper(model, precision, 512, dpo=settings["dpo"])
        self.job, self.gaps = job, []

    def on_pre_optimizer_step(self, args, state, control, model, **_):
        ours, theirs = trainable(self.stepper.model), trainable(model)
        assert list(ours) == list(theirs)
        for name, weight in ours.items():
            weight.data.copy_(theirs[name])
        step = self.job.read("plan.json")["steps"][state.global_step]
        self.stepper.backward(self.job.examples_of(step["traces"]))
        self.gaps.append(gap(flat_gradient(self.stepper.model), flat_gradient(model)))
        torch.nn.utils.clip_grad_norm_(theirs.values(), MAX_GRADIENT_NORM)


def compare(folder, weights, start=None):
    job = JobFolder(Path(folder))
    settings, steps = job.spec()["settings"], job.read("plan.json")["steps"]
    rows = [row_of(*job.examples_of([pair])) for step in steps for pair in step["traces"]]
    check = GradientCheck(job, weights)

    model = AutoModelForCausalLM.from_pretrained(weights, dtype=torch.float32)
    torch.manual_seed(settings["seed"])
    if start:
        model = PeftModel.from_pretrained(model, start, is_trainable=True)
    else:
        shape = {"r": settings["lora_r"], "lora_alpha": settings["lora_alpha"]}
        lora = LoraConfig(**shape, target_modules="all-linear", task_type="CAUSAL_LM")
        model = get_peft_model(model, lora)
    trained = trainable(model)
    first = torch.cat([weight.detach().flatten() for weight in trained.values()])
    optimizer = torch.optim.AdamW(trained.values(), lr=1.0, weight_decay=0.0, fused=True)
    rates = [step["learning_rate"] for step in steps] + [0.0]

    with tempfile.TemporaryDirectory() as scratch:
        config = DPOConfig(
            scratch,
            use_cpu=True,
            bf16=False,
            beta=settings["dpo"]["beta"],
            loss_type=["sigmoid", "sft"],
            loss_weights=[1.0, settings["dpo"]["sft_weight"]],
            per_device_train_batch_size=len(steps[0]["traces"]),
            gradient_checkpointing=False,
            max_grad_norm=0,
            max_length=None,
            num_train_epochs=1,
            train_sampling_strategy="sequential",
            logging_steps=1,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        trainer = OnOurIds(
            model,
            args=config,
            train_dataset=Dataset.from_list(rows),
            processing_class=AutoTokenizer.from_pretrained(job.path / "tokenizer"),
            optimizers=(optimizer, torch.optim.lr_scheduler.LambdaLR(optimizer, rates.__getitem__)),
            callbacks=[check],
        )
        trainer.train()

    saved = load_file(job.path / "adapter/adapter_model.safetensors")
    ours = torch.cat([saved[name.replace(".default", "")].flatten() for name in trained])
    theirs = torch.cat([weight.detach().flatten() for weight in trained.values()])
    return {
        "losses": [entry["loss"] for entry in trainer.state.log_history if "loss" in entry],
        "gradient_gaps": check.gaps,
        "update_gap": gap(ours - first, theirs - first),
    }


if __name__ == "__main__":
    print(json.dumps(compare(*sys.argv[1:])))

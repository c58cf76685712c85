"""The training loop. The plan says which traces make each step, and at what learning rate."""

import math
import shutil
import time
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import torch

import ranks
from attention import takes_trees
from checkpoints import Checkpoints
from failures import Failure, explain
from job_folder import JobFolder, whole_folder
from loading import add_lora, four_bit_layers, load_model, trainable
from loss import step_loss
from machine import peak_memory
from precision import Precision, choose_precision
from preflight import check_tokens_are_trained, tokenizer_mismatches
from replies import write_replies
from tree import Example

MAX_GRADIENT_NORM = 1.0
# The scaler halves its scale at each skip, so after this many the scale is not the cause.
MAX_SKIPS_IN_A_ROW = 20


class Trainer:
    def __init__(self, model: Any, precision: Precision, budget: int) -> None:
        self.model = model
        self.synchronised = ranks.synchronised(model)
        self.precision = precision
        self.budget = budget
        self.shared = takes_trees(model)
        self.parameters = list(trainable(model).values())
        self.optimizer = torch.optim.AdamW(self.parameters, weight_decay=0.0, fused=True)
        self.scaler = precision.scaler()
        self.skips = 0

    def step(self, number: int, examples: Sequence[Example], rate: float) -> tuple[float, int]:
        self.model.train()
        self.optimizer.zero_grad()
        self.optimizer.param_groups[0]["lr"] = rate
        loss, computed = step_loss(
            self.synchronised, examples, self.precision, self.budget, self.shared, self.scaler
        )
        self.scaler.unscale_(self.optimizer)
        norm = torch.nn.utils.clip_grad_norm_(self.parameters, MAX_GRADIENT_NORM)
        self.skips = 0 if norm.isfinite() else self.skips + 1
        allowed_skips = MAX_SKIPS_IN_A_ROW if self.precision.needs_scaler else 0
        if not math.isfinite(loss) or self.skips > allowed_skips:
            raise self._not_finite(number)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return loss, computed

    @torch.no_grad()
    def validation_loss(self, number: int, examples: Sequence[Example]) -> float:
        self.model.eval()
        loss, _ = step_loss(self.model, examples, self.precision, self.budget, self.shared)
        if not math.isfinite(loss):
            raise self._not_finite(number)
        return loss

    def _not_finite(self, number: int) -> Failure:
        cure = "Lower training.learning_rate."
        if self.precision.needs_scaler:
            cure += " If it recurs, this model overflows fp16: use another, or a GPU with bf16."
        return Failure(
            f"The loss or its gradient is not finite at step {number}. Earlier checkpoints are "
            f"kept, and no adapter was written. {cure}"
        )


def run_job(job: JobFolder, options: Namespace) -> None:
    spec, plan, by_trace = job.spec(), job.read("plan.json"), job.examples_by_trace()
    settings, steps = spec["settings"], plan["steps"]

    def notice(message: str) -> None:
        job.emit("notice", message=message)

    def examples_of(traces: list[str]) -> list[Example]:
        return [example for trace in traces for example in by_trace[trace]]

    def validate(number: int) -> None:
        if plan["validation"]:
            loss = trainer.validation_loss(number, examples_of(plan["validation"]))
            job.emit("validation", step=number, loss=loss)

    precision = choose_precision(options.device, settings["bf16"])
    if options.expect_gpu and precision.device.type == "cpu":
        notice("PyTorch finds no GPU on this machine, so the job trains on its CPU, slowly.")
    ranks.join(precision.device)
    model = load_model(options.weights, precision, settings["load_in_4bit"])
    check_tokens_are_trained(model, spec["control_tokens"])
    for message in tokenizer_mismatches(job.path / "tokenizer/tokenizer.json", spec["samples"]):
        notice(message)
    torch.manual_seed(settings["seed"])
    model = add_lora(
        model,
        settings["lora_r"],
        settings["lora_alpha"],
        settings["lora_dropout"],
        options.gradient_checkpointing,
    )
    trainer = Trainer(model, precision, options.micro_batch_tokens)
    if not trainer.shared:
        notice(f"{model.config.model_type} models train without shared prefixes, which is slower.")
    checkpoints = Checkpoints(job.path / "checkpoints", model, trainer.optimizer, trainer.scaler)
    done = checkpoints.restore(notice)
    job.emit(
        "started",
        step=done,
        device=precision.device_name,
        precision=precision.name,
        trainable=sum(parameter.numel() for parameter in trainer.parameters),
        four_bit_layers=len(four_bit_layers(model)),
        shared=trainer.shared,
        ranks=ranks.count(),
    )
    if done == 0:
        validate(0)

    for number, step in enumerate(steps[done:], start=done + 1):
        began = time.monotonic()
        torch.manual_seed(step["seed"] + ranks.own())  # a resumed job draws the same dropout masks
        examples = examples_of(step["traces"])
        loss, computed = trainer.step(number, examples, step["learning_rate"])
        job.emit(
            "step",
            step=number,
            loss=loss,
            tokens=computed,
            unshared_tokens=sum(len(example.ids) for example in examples),
            seconds=time.monotonic() - began,
        )
        if step["validate"]:
            validate(number)
        cancelled = ranks.from_first(job.cancel_requested())
        if job.leads and (cancelled or number % options.checkpoint_every == 0):
            checkpoints.save(number)
            job.emit("checkpoint", step=number)
        if cancelled:
            job.emit("cancelled")
            return

    ranks.leave()
    if job.leads:
        save_adapter(job, model)
        answer_prompts(job, model, precision)
        job.emit("done", peak_memory=peak_memory(precision.device))
        shutil.rmtree(checkpoints.folder, ignore_errors=True)


def save_adapter(job: JobFolder, model: Any) -> None:
    model.peft_config["default"].base_model_name_or_path = job.spec()["model"]["id"]
    with whole_folder(job.path / "adapter") as draft:
        model.save_pretrained(draft, save_embedding_layers=False)
        (draft / "README.md").unlink(missing_ok=True)  # PEFT's blank model card
        shutil.copytree(job.path / "tokenizer", draft, dirs_exist_ok=True)


@torch.no_grad()
def answer_prompts(job: JobFolder, model: Any, precision: Precision) -> None:
    """The adapter is safe by now, so a failure here is only a notice."""
    if not (job.path / "prompts.json").exists():
        return
    asked = job.read("prompts.json")
    job.emit("notice", message=f"Answering {len(asked['prompts'])} evaluation prompts.")
    try:
        with precision.autocast():
            replies = write_replies(model, precision, asked, job.cancel_requested)
        if replies:
            job.write("replies.json", replies)
    except Exception as error:
        job.emit("notice", message=f"The prompts went unanswered. {explain(error)}")

"""The training loop. The plan says which traces make each step, and at what learning rate."""

import shutil
import time
from argparse import Namespace
from typing import Any

import torch

import ranks
from budget import FEWEST_TOKENS, spare_bytes
from checkpoints import Checkpoints
from decisions import measure_decisions
from failures import explain
from int8 import use_int8
from job_folder import JobFolder, whole_folder
from loading import add_lora, four_bit_layers, load_model, start_from
from machine import peak_memory
from precision import Precision, choose_precision
from preflight import check_tokens_are_trained, tokenizer_mismatches, why_unshared
from replies import write_replies
from stepper import Stepper


def run_job(job: JobFolder, options: Namespace) -> None:
    spec, plan = job.spec(), job.read("plan.json")
    settings, steps = spec["settings"], plan["steps"]

    def notice(message: str) -> None:
        job.emit("notice", message=message)

    def validate(number: int) -> None:
        if not plan["validation"]:
            return
        loss = stepper.validation_loss(number, job.examples_of(plan["validation"]))
        found = {"step": number, "loss": loss, **stepper.details}
        if (job.path / "decisions.json").exists():
            found |= measure_decisions(stepper, job.read("decisions.json"))
        job.emit("validation", **found)
        consider(found)

    def consider(validation: dict[str, Any]) -> None:
        if validation["step"] and settings.get("keep_best"):
            checkpoints.keep_if_best(validation)

    precision = choose_precision(options.device, settings["bf16"])
    if options.expect_gpu and precision.device.type == "cpu":
        notice("PyTorch finds no GPU on this machine, so the job trains on its CPU, slowly.")
    ranks.join(precision.device)
    model = load_model(options.weights, precision, settings["load_in_4bit"])
    check_tokens_are_trained(model, spec["control_tokens"])
    for message in tokenizer_mismatches(job.path / "tokenizer/tokenizer.json", spec["samples"]):
        notice(message)
    torch.manual_seed(settings["seed"])
    model = add_lora(model, settings["lora_r"], settings["lora_alpha"], settings["lora_dropout"])
    if "start" in settings:
        start_from(model, job.path / "start.safetensors")
    reason = ranks.from_first(
        why_unshared(model, precision, job.examples_of(steps[0]["traces"])[0])
    )
    if reason:
        notice(f"This job trains without shared prefixes, which is slower: {reason}")
    # DPO subtracts the reference's exact scores from the model's, so rounding would swamp its loss.
    may_round = settings["bf16"] and not reason and "dpo" not in settings
    int8_layers = 0
    if may_round:
        int8_layers = use_int8(model, spare_bytes(model, precision, 2 * FEWEST_TOKENS), notice)
    most, may_recompute = options.micro_batch_tokens, options.gradient_checkpointing
    dpo, muon = settings.get("dpo"), settings.get("muon", False)
    stepper = Stepper(model, precision, most, may_recompute, not reason, notice, dpo, muon)
    if stepper.budget and min(stepper.budget) < most:
        notice(f"To fit the free memory, this job computes {stepper.budget}.")
    checkpoints = Checkpoints(job.path / "checkpoints", model, stepper.optimizer, stepper.scaler)
    done = checkpoints.restore(notice)
    job.emit(
        "started",
        step=done,
        device=precision.device_name,
        precision=precision.name,
        trainable=sum(parameter.numel() for parameter in stepper.parameters),
        four_bit_layers=len(four_bit_layers(model)),
        int8_layers=int8_layers,
        shared=not reason,
        ranks=ranks.count(),
    )
    if done == 0:
        validate(0)
    elif steps[done - 1]["validate"]:  # the checkpoint was saved before this validation
        if logged := ranks.from_first(job.logged_validation(done) if job.is_main else None):
            consider(logged)
        else:
            validate(done)

    for number, step in enumerate(steps[done:], start=done + 1):
        began = time.monotonic()
        examples = job.examples_of(step["traces"])
        loss, computed = stepper.step(number, examples, step["learning_rate"], step["seed"])
        job.emit(
            "step",
            step=number,
            loss=loss,
            tokens=computed,
            unshared_tokens=sum(len(example.ids) for example in examples),
            seconds=time.monotonic() - began,
            **({"overflows": stepper.overflows} if precision.needs_scaler else {}),
            **stepper.details,
        )
        cancelled = ranks.from_first(job.cancel_requested())
        # A validation can outlast the time that a cancelled worker is given, so a save comes first.
        validates = step["validate"] and plan["validation"]
        if job.is_main and (cancelled or validates or number % options.checkpoint_every == 0):
            checkpoints.save(number)
            job.emit("checkpoint", step=number)
        if validates and not cancelled:
            validate(number)
            cancelled = ranks.from_first(job.cancel_requested())
        if cancelled:
            job.emit("cancelled")
            return

    ranks.leave()
    if job.is_main:
        if checkpoints.best:
            checkpoints.return_to_best()
            job.emit("kept", **checkpoints.best)
        if not dpo:  # it lowers the likelihood of its rejected replies on purpose
            stepper.check_not_diverged(job.examples_of(steps[0]["traces"][:4]))
        save_adapter(job, model)
        answer_prompts(job, model, precision, shared=not reason)
        job.emit("done", peak_memory=peak_memory(precision.device))
        shutil.rmtree(checkpoints.folder, ignore_errors=True)


def save_adapter(job: JobFolder, model: Any) -> None:
    model.peft_config["default"].base_model_name_or_path = job.spec()["model"]["id"]
    with whole_folder(job.path / "adapter") as draft:
        model.save_pretrained(draft, save_embedding_layers=False)
        (draft / "README.md").unlink(missing_ok=True)  # PEFT's blank model card
        shutil.copytree(job.path / "tokenizer", draft, dirs_exist_ok=True)
        draft.touch()  # the newest job is found by this time, which copytree has overwritten


@torch.no_grad()
def answer_prompts(job: JobFolder, model: Any, precision: Precision, shared: bool) -> None:
    """The adapter is already saved, so a failure here is reported without failing the job."""
    if not (job.path / "prompts.json").exists():
        return
    asked = job.read("prompts.json")
    job.emit("notice", message=f"Answering {len(asked['prompts'])} evaluation prompts.")
    try:
        replies = write_replies(model, precision, shared, asked, job.cancel_requested)
        if replies:
            job.write("replies.json", replies)
        else:
            rest = "Its adapter is finished, and evaluation will run the weights instead."
            job.emit("notice", message=f"The job was stopped before it had answered. {rest}")
    except Exception as error:
        job.emit("notice", message=f"The prompts went unanswered. {explain(error)}")

"""The stages of the GPU check. Each gives figures, and under "checks" what held."""

import json
import os
import shutil
import subprocess
import sys
import time
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel

from attention import efficient_kernel
from budget import Budget
from failures import Failure
from job_folder import JobFolder
from loading import add_lora, four_bit_layers, load_model, trainable
from loss import reply_scores
from machine import give_back_memory
from merging import merge_adapter
from methods import Methods
from precision import Precision
from preflight import gradient_gap
from random_job import LEARNING_RATE, LORA, OWN_TOKENS, SHARED_TOKENS, TARGETS
from stepper import Stepper
from streaming import streamed_model
from trainer import run_job

MEMORY_CAP = 15e9
TOKENS_AT_ONCE = 2048
LINEAR_LAYERS_PER_BLOCK = 7
GRADIENT_TOLERANCE = 2e-2
# Mean gaps in a token's log-probability. The merged weights may be rounded to bfloat16.
DECODING_TOLERANCE, MERGING_TOLERANCE = 0.05, 0.1
REPLY_TOKENS = 16
TRL_SIDE = Path(__file__).parents[2] / "tests/bench/trl_side.py"
# Traces in a micro-batch, and whether to recompute activations.
TRL_CANDIDATES = [(2, False), (4, False), (8, False), (16, False), (4, True), (16, True)]


@dataclass
class Stages:
    """To be run in the order that they are written, since each uses what the last one left."""

    job: JobFolder
    weights: Path
    precision: Precision
    merge_dtype: str

    def training(self) -> dict[str, Any]:
        self.traces = self.job.read("plan.json")["steps"][0]["traces"]
        shutil.copytree(self.job.path, self.job.path.with_name("resumed"))
        events = self._run(self.job)
        self.steps, [done] = events["step"], events["done"]
        timed = self.steps[1:]  # the first warms the kernels up
        seconds = sum(step["seconds"] for step in timed)
        self.speed = len(self.traces) * len(timed) / seconds
        checks = {
            "shares_prefixes": events["started"][0]["shared"],
            "loss_falls": self.steps[-1]["loss"] < self.steps[0]["loss"],
            "memory": done["peak_memory"] <= MEMORY_CAP,
        }
        return {
            "checks": checks,
            "traces_per_second": self.speed,
            "tokens_per_second": sum(step["tokens"] for step in timed) / seconds,
            "peak_memory": done["peak_memory"],
            "overflows": sum(step["overflows"] for step in self.steps),
            "notices": " ".join(notice["message"] for notice in events.get("notice", [])),
        }

    def resuming(self) -> dict[str, Any]:
        job = JobFolder(self.job.path.with_name("resumed"))
        (job.path / "cancel").touch()  # it saves and stops after one step
        self._run(job)
        (job.path / "cancel").unlink()
        events = self._run(job)
        first, last = self.steps[0]["loss"], self.steps[-1]["loss"]
        # A GPU adds in no fixed order, so the two runs are only close.
        is_close = abs(events["step"][-1]["loss"] - last) < 0.05 * abs(first - last)
        return {"checks": {"resumes": is_close and events["started"][-1]["step"] == 1}}

    def exactness(self) -> dict[str, Any]:
        model = add_lora(load_model(self.weights, self.precision, True), *LORA.values())
        examples = self.job.examples_of(self.traces)
        with efficient_kernel(self.precision.device):  # for transformers' attention too
            # A budget this small splits the examples into several trees that share a trunk.
            gap = gradient_gap(
                model, self.precision, examples[:3], Budget(SHARED_TOKENS + OWN_TOKENS)
            )
            stepper = Stepper(model, self.precision, TOKENS_AT_ONCE, shared=False)
            stepper.step(1, examples[:1], LEARNING_RATE)  # untimed: it warms the kernels up
            began = time.monotonic()
            stepper.step(2, examples, LEARNING_RATE)
        unshared = len(self.traces) * (1 + stepper.overflows) / (time.monotonic() - began)
        layers = four_bit_layers(model)
        checks = {
            "nf4": len(layers) == LINEAR_LAYERS_PER_BLOCK * model.config.num_hidden_layers
            and all(x.weight.quant_type == "nf4" and x.weight.quant_state.nested for x in layers),
            "fp32_adapters": all(x.dtype == torch.float32 for x in trainable(model).values()),
            "tree_gradient": gap <= GRADIENT_TOLERANCE,
        }
        speeds = {"unshared_traces_per_second": unshared, "speedup": self.speed / unshared}
        return {"checks": checks, "gradient_error": gap, **speeds}

    @torch.no_grad()
    def decoding(self) -> dict[str, Any]:
        base = load_model(self.weights, self.precision, True)
        model = PeftModel.from_pretrained(base, self.job.path / "adapter").eval()
        self.ids = self.job.examples_of(self.traces)[0].ids[:-TARGETS]
        scores: list[float] = []
        methods = Methods()
        methods.use_model(model, self.precision, shared=True)
        for _ in range(REPLY_TOKENS):
            [[[(token, score)]]] = methods.likeliest([self.ids], [1])
            self.ids, scores = [*self.ids, token], [*scores, score]
        self.scores = torch.tensor(scores)
        gap = self._gap_to(model, self.precision)
        return {"checks": {"decodes": gap <= DECODING_TOLERANCE}, "decoding_error": gap}

    @torch.no_grad()
    def merging(self) -> dict[str, Any]:
        """The CPU merges, so this also shows that it rounds to NF4 as the card does."""
        merged = self.job.path / "merged"
        paths = (str(self.weights), str(self.job.path / "adapter"), str(merged))
        merge_adapter(*paths, True, self.merge_dtype, 0, self.ids[-REPLY_TOKENS:])
        on_cpu = Precision(torch.device("cpu"), torch.float32)
        gap = self._gap_to(streamed_model(merged, on_cpu.dtype)[0], on_cpu)
        return {"checks": {"merges": gap <= MERGING_TOLERANCE}, "merging_error": gap}

    def trl(self) -> dict[str, Any]:
        """The same job in TRL, at the fastest of its settings that fit in the same memory."""
        common: dict[str, Any] = {"attention": "sdpa", "memory": MEMORY_CAP}
        common["device"] = self.precision.device.type
        runs = [common | {"micro_batch": n, "recompute": again} for n, again in TRL_CANDIDATES]
        runs = [run for run in runs if len(self.traces) % run["micro_batch"] == 0]
        command = [sys.executable, TRL_SIDE, self.job.path, self.weights, json.dumps(runs)]
        env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "TOOLTUTOR_REHEARSE_T4": ""}
        ran = subprocess.run(list(map(str, command)), env=env, capture_output=True, text=True)
        if ran.returncode:
            raise Failure(f"TRL failed: {ran.stderr[-300:]}")
        results = zip(json.loads(ran.stdout.splitlines()[-1]), runs, strict=True)
        fitting = [result | run for result, run in results if result]
        if not fitting:
            return {"checks": {}, "trl_settings": "none fit in memory"}
        best = min(fitting, key=lambda result: sum(result["seconds"][1:]))
        speed = len(self.traces) * len(best["seconds"][1:]) / sum(best["seconds"][1:])
        return {
            "checks": {"trl_first_loss": abs(best["losses"][0] - self.steps[0]["loss"]) < 0.01},
            "trl_settings": f"micro-batch {best['micro_batch']}"
            + ", recomputing" * best["recompute"],
            "trl_traces_per_second": speed,
            "trl_peak_memory": best["peak_memory"],
            "times_trl": self.speed / speed,
        }

    def _run(self, job: JobFolder) -> dict[str, list[Any]]:
        """Runs the job as a worker does, and gives all its events so far, by type."""
        flags = {"micro_batch_tokens": TOKENS_AT_ONCE, "gradient_checkpointing": True}
        where = {"weights": self.weights, "device": self.precision.device.type, "expect_gpu": False}
        run_job(job, Namespace(**flags, **where, checkpoint_every=20))
        give_back_memory()
        events: dict[str, list[Any]] = {}
        for event in map(json.loads, (job.path / "events.jsonl").read_text().splitlines()):
            events.setdefault(event["type"], []).append(event)
        return events

    def _gap_to(self, model: Any, precision: Precision) -> float:
        """How far transformers' scores for the reply are from those that decoding gave."""
        scores = reply_scores(model, self.ids, REPLY_TOKENS, precision)
        return (scores.cpu() - self.scores).abs().mean().item()

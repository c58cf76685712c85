"""Trains random weights in a preset's real shapes, within a T4's limits. Needs no network."""

import argparse
import gc
import json
import os
import random
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

os.environ["HF_HUB_OFFLINE"] = "1"  # before the imports, which read it

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from attention import efficient_kernel
from budget import Budget
from failures import explain
from loading import add_lora, four_bit_layers, load_model
from machine import peak_memory
from precision import Precision, choose_precision
from preflight import gradient_gap
from stepper import Stepper
from tree import Example

SHAPES = json.loads(Path(__file__).with_name("shapes.json").read_text())
SMALL = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "head_dim": 16,
    "vocab_size": 512,
}
MEMORY_CAP = 15e9
GRADIENT_TOLERANCE = {torch.float32: 1e-4, torch.float16: 2e-2}
LINEAR_LAYERS_PER_BLOCK = 7
# A step as the presets make one from the starter data.
TRACES, SHARED_TOKENS, OWN_TOKENS, TARGETS, BUDGET = 16, 320, 90, 30, 2048


def random_qlora_model(shape: dict[str, Any], precision: Precision) -> Any:
    """Saved and loaded again, so that the check covers the loader that jobs use."""
    with tempfile.TemporaryDirectory() as folder:
        config = AutoConfig.for_model(**shape)
        with torch.device("meta"):
            model = AutoModelForCausalLM.from_config(config, dtype=torch.float16)
        # In main memory: in 16 bits, a 7B model would not fit under the cap.
        model.to_empty(device="cpu").tie_weights()
        for weight in model.parameters():
            if weight.dim() == 1:
                weight.data.fill_(1.0)
            else:
                weight.data.copy_(torch.randn(weight.shape, device=precision.device).mul_(0.02))
        model.save_pretrained(folder, max_shard_size="2GB")
        del model
        loaded = load_model(folder, precision, four_bit=True)
    return add_lora(loaded, rank=16, alpha=32, dropout=0.0)


def random_step(vocabulary: int, traces: int) -> list[Example]:
    prefix = random.choices(range(vocabulary), k=SHARED_TOKENS)
    return [
        Example(prefix + random.choices(range(vocabulary), k=OWN_TOKENS), [1.0] * TARGETS)
        for _ in range(traces)
    ]


def timed_steps(stepper: Stepper, examples: list[Example], steps: int) -> dict[str, Any]:
    device = stepper.precision.device
    first = stepper.step(1, examples, 2e-4)  # untimed: it warms the kernels up
    began = time.monotonic()
    results = [stepper.step(2 + step, examples, 2e-4) for step in range(steps)]
    seconds = time.monotonic() - began
    return {
        "loss_falls": results[-1].total < first.total,
        "tokens_per_second": sum(tokens for _, tokens in results) / seconds,
        "traces_per_second": TRACES * steps / seconds,
        "peak_memory": peak_memory(device),
    }


def check_preset(shape: dict[str, Any], precision: Precision, steps: int) -> dict[str, Any]:
    model = random_qlora_model(shape, precision)
    examples = random_step(shape["vocab_size"], TRACES)
    # A budget this small splits the examples into several trees that share a trunk.
    error = gradient_gap(model, precision, examples[:3], Budget(SHARED_TOKENS + OWN_TOKENS))
    stepper = Stepper(model, precision, BUDGET, may_recompute=True, notice=warnings.warn)
    ours = timed_steps(stepper, examples, steps)
    budget, trained = stepper.budget, stepper.parameters
    del stepper
    unshared = timed_steps(Stepper(model, precision, BUDGET, shared=False), examples, 1)
    layers = four_bit_layers(model)
    checks = {
        "nf4": len(layers) == LINEAR_LAYERS_PER_BLOCK * shape["num_hidden_layers"]
        and all(x.weight.quant_type == "nf4" and x.weight.quant_state.nested for x in layers),
        "fp32_adapters": all(weight.dtype == torch.float32 for weight in trained),
        "tree_gradient": error <= GRADIENT_TOLERANCE[precision.dtype],
        "loss_falls": ours.pop("loss_falls"),
        "memory": ours["peak_memory"] <= MEMORY_CAP,
    }
    return {
        "passed": all(checks.values()),
        "checks": checks,
        "gradient_error": error,
        "budget": str(budget),
        **ours,
        "unshared_traces_per_second": unshared["traces_per_second"],
        "speedup": ours["traces_per_second"] / unshared["traces_per_second"],
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", choices=["t4", "7b"], action="append", help="default: both")
    parser.add_argument("--steps", type=int, default=8, choices=range(1, 101), metavar="1..100")
    parser.add_argument("--small", action="store_true", help="tiny shapes, which run on a CPU")
    args = parser.parse_args()

    on_gpu = torch.cuda.is_available()
    if not on_gpu and not args.small:
        parser.error("PyTorch finds no CUDA GPU. Add --small to try the check on the CPU.")
    # With bf16 off, every GPU runs in float16, as a T4 does.
    precision = choose_precision("cuda" if on_gpu else "cpu", bf16=False)
    if on_gpu:
        total = torch.cuda.get_device_properties(0).total_memory
        torch.cuda.set_per_process_memory_fraction(min(1.0, MEMORY_CAP / total))
    presets = {}
    for name in args.preset or ["t4", "7b"]:
        random.seed(0)
        torch.manual_seed(0)
        gc.collect()
        if on_gpu:
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
        shape = SHAPES[name]["config"] | (SMALL if args.small else {})
        try:
            with efficient_kernel(precision.device):  # for the unshared steps too
                presets[name] = check_preset(shape, precision, args.steps)
        except Exception as error:
            presets[name] = {"passed": False, "error": explain(error)}
    report = {
        "device": precision.device_name,
        "is_t4": "T4" in precision.device_name.split(),
        "precision": precision.name,
        "scaler": precision.needs_scaler,
        "real_shapes": not args.small,
        "torch": torch.__version__,
        "presets": presets,
    }
    print(json.dumps(report, indent=2))
    return 0 if all(preset["passed"] for preset in presets.values()) else 1


if __name__ == "__main__":
    sys.exit(main())

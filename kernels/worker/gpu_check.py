"""Takes random weights in a preset's real shapes from training to merging, within a T4's limits."""

import argparse
import json
import os
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from process import exit_at_once, quick_imports

os.environ["HF_HUB_OFFLINE"] = "1"  # before the imports, which read it
os.environ.setdefault("CUDA_VISIBLE_DEVICES", "0")  # TRL would otherwise use every card

with quick_imports():
    import torch

    from failures import explain
    from gpu_stages import MEMORY_CAP, TRL_SIDE, Stages
    from machine import cap_card_memory, give_back_memory
    from precision import Precision, choose_precision
    from random_job import write_random_job, write_random_weights

SHAPES = json.loads(Path(__file__).with_name("shapes.json").read_text())
SMALL = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "vocab_size": 512,
}
MERGE_DTYPES = {"t4": "float32", "7b": "bfloat16"}


def check_preset(name: str, precision: Precision, args: argparse.Namespace) -> dict[str, Any]:
    shape = SHAPES[name]["config"] | (SMALL if args.small else {})
    checks: dict[str, bool] = {}
    figures: dict[str, Any] = {}
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        weights = Path(scratch, "weights")
        write_random_weights(weights, shape, precision.device)
        traces = 4 if args.small else 16
        job = write_random_job(Path(scratch, "job"), shape["vocab_size"], 1 + args.steps, traces)
        stages = Stages(job, weights, precision, MERGE_DTYPES[name])
        order = [
            stages.training,
            stages.resuming,
            stages.exactness,
            stages.decoding,
            stages.merging,
        ]
        for stage in order + [stages.trl] * args.trl:
            print(f"{name}: {stage.__name__}", file=sys.stderr)
            give_back_memory()
            cap_card_memory(precision.device, MEMORY_CAP)
            try:
                figures |= stage()
            except Exception as error:
                figures["error"] = f"In {stage.__name__}: {explain(error)}"
                break
            checks |= figures.pop("checks")
    return {"passed": all(checks.values()) and "error" not in figures, "checks": checks, **figures}


def markdown(report: dict[str, Any]) -> str:
    def cell(name: str, value: Any) -> str:
        if isinstance(value, bool):
            return "yes" if value else "**no**"
        if name.endswith("peak_memory") and value != "":
            return f"{value / 1e9:.2f} GB"
        text = f"{value:.4g}" if isinstance(value, float) else str(value)
        return " ".join(text.replace("|", "\\|").split())

    columns = [{"passed": None, **of["checks"], **of} for of in report["presets"].values()]
    names = dict.fromkeys(name for column in columns for name in column if name != "checks")
    rows = [["preset", *report["presets"]], ["---"] * (1 + len(columns))]
    rows += [[n.replace("_", " "), *(cell(n, of.get(n, "")) for of in columns)] for n in names]
    shapes = "real" if report["real_shapes"] else "tiny"
    title = f"{report['device']}, {report['precision']}, torch {report['torch']}, {shapes} shapes"
    return "\n".join([title, "", *(f"| {' | '.join(row)} |" for row in rows)])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", choices=["t4", "7b"], action="append", help="default: both")
    parser.add_argument("--steps", type=int, default=8, choices=range(1, 101), metavar="1..100")
    parser.add_argument("--small", action="store_true", help="tiny shapes, which run on a CPU")
    parser.add_argument("--trl", action="store_true", help="also train the same job with TRL")
    parser.add_argument("--markdown", action="store_true", help="print a table in place of JSON")
    args = parser.parse_args()

    on_gpu = torch.cuda.is_available()
    if not on_gpu and not args.small:
        parser.error("PyTorch finds no CUDA GPU. Add --small to try the check on the CPU.")
    if args.trl and not (TRL_SIDE.exists() and find_spec("trl")):
        parser.error("--trl needs a clone of Tooltutor, and its tests/bench/requirements.txt.")
    os.environ["TOOLTUTOR_REHEARSE_T4"] = "1"
    # With bf16 off, every GPU runs in float16, as a T4 does.
    precision = choose_precision("cuda" if on_gpu else "cpu", bf16=False)
    presets = {name: check_preset(name, precision, args) for name in args.preset or MERGE_DTYPES}
    report = {
        "device": precision.device_name,
        "is_t4": "T4" in precision.device_name.split(),
        "precision": precision.name,
        "scaler": precision.needs_scaler,
        "real_shapes": not args.small,
        "torch": torch.__version__,
        "presets": presets,
    }
    print(markdown(report) if args.markdown else json.dumps(report, indent=2))
    return 0 if all(preset["passed"] for preset in presets.values()) else 1


if __name__ == "__main__":
    exit_at_once(main())

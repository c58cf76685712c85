"""Prints, as JSON, a job's operations in each step and this machine's best rate for them.

our_side.py JOB WEIGHTS
"""

import json
import sys
import time
from pathlib import Path

import torch
from transformers import AutoConfig

from job_folder import JobFolder
from precision import choose_precision
from tree import Tree


def operations(config, rank, examples):
    """Those in the matrix products of a Llama step, at the least.

    It leaves out what the trainer executes but needn't: masked or recomputed attention scores,
    and beginnings that are repeated in another tree.
    """
    tree = Tree.of(examples)
    targets = {target.node for target in tree.targets}
    hidden, inner, layers = config.hidden_size, config.intermediate_size, config.num_hidden_layers
    queries = config.num_attention_heads * config.head_dim
    keys = config.num_key_value_heads * config.head_dim

    def linear(*shapes):  # forward and the input's gradient; an adapter also has its own
        return sum(4 * a * b + 6 * rank * (a + b) for a, b in shapes)

    keys_and_values = linear(*[(hidden, keys)] * 2)
    rest = linear(*[(hidden, queries)] * 2, *[(hidden, inner)] * 3)
    past_the_first_layer = 2 * hidden * (queries + 2 * keys + 3 * rank)  # embeddings are frozen
    pairs = (layers - 1) * sum(depth + 1 for depth in tree.depths)
    pairs += sum(tree.depths[node] + 1 for node in targets)
    return (
        len(tree.tokens) * (layers * keys_and_values + (layers - 1) * rest - past_the_first_layer)
        + len(targets) * (rest + 4 * hidden * config.vocab_size)
        + pairs * 12 * queries
    )


def best_rate(dtype):
    """The fastest single product, over sizes and over PyTorch's three ways to one."""
    onednn, best = torch.ops.mkldnn, 0.0
    for size in (512, 1024, 2048):
        matrix = torch.randn(size, size, dtype=dtype)
        ways = [(torch.nn.functional.linear, [matrix])]
        if torch.backends.mkldnn.is_available():
            weights = (matrix, onednn._reorder_linear_weight(matrix, size))
            ways += [(onednn._linear_pointwise, [w, None, "none", [], ""]) for w in weights]
        for product, arguments in ways * 15:
            began = time.perf_counter()
            product(matrix, *arguments)
            best = max(best, 2 * size**3 / (time.perf_counter() - began))
    return best


if __name__ == "__main__":
    job, config = JobFolder(Path(sys.argv[1])), AutoConfig.from_pretrained(sys.argv[2])
    settings = job.spec()["settings"]
    steps = [job.examples_of(step["traces"]) for step in job.read("plan.json")["steps"]]
    counts = [operations(config, settings["lora_r"], examples) for examples in steps]
    rate = best_rate(choose_precision("cpu", settings["bf16"]).dtype)
    print(json.dumps({"operations": counts, "best_rate": rate}))

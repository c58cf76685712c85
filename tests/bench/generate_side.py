"""Greedy replies from batched transformers generation, and the time that they took, as JSON.

generate_side.py WEIGHTS, with {prompts, lengths, end_token, bf16} on standard input.
"""

import json
import sys
import time

import torch
from transformers import AutoModelForCausalLM

from precision import choose_precision

BATCH_SIZES = (8, 32)

asked = json.load(sys.stdin)
prompts, lengths, end = asked["prompts"], asked["lengths"], asked["end_token"]
dtype = choose_precision("cpu", asked["bf16"]).dtype
model = AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype=dtype)


def generate(rows, size):
    began, replies = time.monotonic(), {}
    for batch in (rows[start : start + size] for start in range(0, len(rows), size)):
        width = max(len(prompts[row]) for row in batch)
        ids = torch.tensor([[-1] * (width - len(prompts[row])) + prompts[row] for row in batch])
        written = model.generate(
            ids.where(ids >= 0, end),
            attention_mask=(ids >= 0).long(),
            max_new_tokens=max(lengths[row] for row in batch),
            do_sample=False,
            pad_token_id=end,
        )
        for row, reply in zip(batch, written[:, width:].tolist(), strict=True):
            replies[row] = [token for token in reply[: lengths[row]] if token != end]
    return time.monotonic() - began, replies


# Rows of like length go together, so that it pads little and writes few tokens that we didn't.
ordered = sorted(range(len(prompts)), key=lambda row: (lengths[row], len(prompts[row])))
generate(ordered[:2], 2)
size = min(
    BATCH_SIZES, key=lambda size: generate(ordered[:: len(ordered) // 32 or 1][:32], size)[0]
)
seconds, replies = generate(ordered, size)
in_order = [replies[row] for row in range(len(prompts))]
print(json.dumps({"seconds": seconds, "batch_size": size, "replies": in_order}))

"""Rounds weights to NF4 on a CPU, to the same bits as bitsandbytes and several times faster.

Its own kernel searches for each weight's level. Counting the bounds below a weight has no branches.
"""

from typing import Any

import bitsandbytes as bnb
import torch
from torch import Tensor

OPERATION = "bitsandbytes::quantize_4bit"
LEVELS = bnb.functional.get_4bit_type("nf4", device="cpu")
BOUNDS = ((LEVELS[:-1] + LEVELS[1:]) / 2).numpy()
RUNS_AT_ONCE = 1024  # so that they stay in the CPU's cache
general_kernel: Any = torch.library.get_kernel(OPERATION, "CPU")


def quantize(keys: Any, weight: Tensor, run: int, kind: str, storage: torch.dtype) -> Any:
    if kind != "nf4" or storage != torch.uint8 or weight.numel() % run:
        return general_kernel.call_boxed(keys, weight, run, kind, storage)
    runs = weight.detach().reshape(-1, run)
    packed, scales = torch.empty(len(runs), run // 2, dtype=storage), torch.empty(len(runs))
    for start in range(0, len(runs), RUNS_AT_ONCE):
        part = slice(start, start + RUNS_AT_ONCE)
        rows = runs[part].float()
        scales[part] = rows.abs().amax(1)
        scaled = (rows * (1 / scales[part, None].clamp(min=1e-38))).numpy()
        levels: Any = sum((scaled > bound).view("uint8") for bound in BOUNDS)
        packed[part] = torch.from_numpy(levels[:, ::2] << 4 | levels[:, 1::2])
    return packed.view(-1, 1), scales


library = torch.library.Library("bitsandbytes", "IMPL")
library.impl("quantize_4bit", quantize, "CPU", with_keyset=True)

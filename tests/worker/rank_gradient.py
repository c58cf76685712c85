"""Under torchrun: saves each rank's gradient for CASES in the folder that is named."""

import sys
from itertools import chain
from pathlib import Path

import torch
from safetensors.torch import save_file

import ranks
from loading import flat_gradient
from preference import pairs_of
from stepper import Stepper
from tiny import FP32, adapted, branching_examples, tiny_model
from tree import Example

LOPSIDED = [Example([3, 4, 5], [1.0]), Example(list(range(4, 30)), [2.0] * 20)]
# Examples, and the token budget.
CASES = {
    "one_target_against_twenty": (LOPSIDED, 64),
    "unequal_micro_batches": (branching_examples(1, 9), 16),
    "a_rank_with_nothing": (LOPSIDED[1:], 64),
    "one_pair_against_two": (branching_examples(2, 6), 16),
}


def gradient_of(case):
    examples, budget = CASES[case]
    model = adapted(tiny_model())
    dpo = {"beta": 0.1, "sft_weight": 0.5} if "pair" in case else None
    loss, _ = Stepper(model, FP32, budget, dpo=dpo).backward(examples)
    own = chain(*ranks.part(pairs_of(examples))) if dpo else ranks.share(examples)
    targets = sum(weight > 0 for example in own for weight in example.weights)
    return {
        "gradient": flat_gradient(model),
        "loss": torch.tensor(loss),
        "targets": torch.tensor(targets),
    }


if __name__ == "__main__":
    ranks.join(FP32.device)
    for case in CASES:
        save_file(gradient_of(case), Path(sys.argv[1]) / f"{case}-{ranks.own()}")
    ranks.leave()

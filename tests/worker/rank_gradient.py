"""Under torchrun: saves each rank's gradient for CASES in the folder that is named."""

import sys
from pathlib import Path

import torch
from safetensors.torch import save_file

import ranks
from loading import trainable
from loss import step_loss
from tiny import FP32, adapted, branching_examples, tiny_model
from tree import Example

LOPSIDED = [Example([3, 4, 5], [1.0]), Example(list(range(4, 30)), [2.0] * 20)]
# Examples, the token budget, and whether activations are recomputed.
CASES = {
    "one_target_against_twenty": (LOPSIDED, 64, False),
    "unequal_micro_batches": (branching_examples(1, 9), 16, True),
    "a_rank_with_nothing": (LOPSIDED[1:], 64, False),
}


def gradient_of(case):
    examples, budget, checkpointing = CASES[case]
    model = adapted(tiny_model(), checkpointing)
    loss, _ = step_loss(ranks.synchronised(model), examples, FP32, budget, True)
    targets = sum(weight > 0 for example in ranks.share(examples) for weight in example.weights)
    gradient = torch.cat([weight.grad.flatten() for weight in trainable(model).values()])
    return {"gradient": gradient, "loss": torch.tensor(loss), "targets": torch.tensor(targets)}


if __name__ == "__main__":
    ranks.join(FP32.device)
    for case in CASES:
        save_file(gradient_of(case), Path(sys.argv[1]) / f"{case}-{ranks.own()}")
    ranks.leave()

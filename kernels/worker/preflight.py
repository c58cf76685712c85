"""Checks that are cheap before the first step and expensive to learn after the last."""

from itertools import zip_longest
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer

from attention import efficient_kernel
from budget import Budget
from exactness import TOLERANCE, gradient_gap, probe_examples
from failures import Failure
from layers import takes_trees
from loss import unshared_loss
from precision import Precision
from tree import Example


def check_tokens_are_trained(model: Any, tokens: dict[str, int]) -> None:
    """A token whose output row has twins can never be the likeliest, and LoRA leaves rows alone."""
    rows = model.get_output_embeddings().weight.detach()
    for text, token in tokens.items():
        row = rows[token].float()
        distances = torch.cat([(part.float() - row).norm(dim=1) for part in rows.split(8192)])
        twins = int((distances <= 0.01 * row.norm()).sum()) - 1
        if twins:
            raise Failure(
                f"This model never learned the token {text} (id {token}): its output row matches "
                f"{twins} others, and LoRA does not train those rows. Set training.base_model to "
                "the Instruct version of the model, or to one where those rows were trained."
            )


def why_unshared(model: Any, precision: Precision, example: Example) -> str | None:
    """Why the model can't be trained over prefix trees, if it can't."""
    probe = probe_examples(example.ids)
    if not takes_trees(model):
        reason = f"the trees have no code for a {model.config.model_type} model like this one."
    elif (gap := gradient_gap(model, precision, probe, Budget(len(example.ids) * 2))) > (
        limit := TOLERANCE[precision.dtype]
    ):
        reason = f"a tree's gradient is {gap:.2g} from the unshared one, over the limit of {limit}."
    else:
        return None
    try:
        with torch.no_grad(), efficient_kernel(precision.device):
            unshared_loss(model, probe[:1], precision, 1.0)
    except RuntimeError:
        reason += " Its attention takes the slow math kernel, so long traces may not fit."
    return reason


def tokenizer_mismatches(tokenizer_file: Path, samples: list[dict[str, Any]]) -> list[str]:
    """Where our ids differ from the Rust tokenizer's, which is what other runtimes will use."""
    tokenizer = Tokenizer.from_file(str(tokenizer_file))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    messages = []
    for sample in samples:
        rust = tokenizer.encode(sample["text"], add_special_tokens=False).ids
        for position, (ours, theirs) in enumerate(zip_longest(sample["ids"], rust)):
            if ours != theirs:
                messages.append(
                    f"The tokenizers disagree on {sample['text'][:60]!r} at token {position}: "
                    f"{ours} in TypeScript, {theirs} in Python. Text like this will read "
                    "differently to the model outside Tooltutor."
                )
                break
    return messages

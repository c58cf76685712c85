"""Quick checks before the first step, for faults that would otherwise waste the whole job."""

import math
from collections.abc import Callable, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import Tensor

from attention import efficient_kernel
from budget import Budget
from failures import Failure
from layers import takes_trees
from loading import flat_gradient, trainable
from loss import shared_loss, unshared_loss
from precision import Precision
from tree import Example

# The largest relative error allowed in a tree's gradient. See docs/performance.md#exactness.
TOLERANCE = {torch.float32: 1e-3, torch.float16: 0.05, torch.bfloat16: 0.25}
# Tried in turn. A large one keeps float16 gradients clear of underflow, but may overflow.
LOSS_SCALES = (4096.0, 64.0, 1.0)
PROBE_TOKENS = 16


def check_tokens_are_trained(model: Any, tokens: dict[str, int]) -> None:
    """Fails if a control token's output embedding is almost the same as other tokens'.

    The model could then never prefer that token, and LoRA does not train embeddings.
    """
    rows = model.get_output_embeddings().weight.detach()
    for text, token in tokens.items():
        row = rows[token].float()
        distances = torch.cat([(part.float() - row).norm(dim=1) for part in rows.split(8192)])
        twins = int((distances <= 0.01 * row.norm()).sum()) - 1
        if twins > 0:
            raise Failure(
                f"This model never learned the token {text} (id {token}): its output row matches "
                f"{twins} others, and LoRA does not train those rows. Set training.base_model to "
                "the Instruct version of the model, or to one where those rows were trained."
            )


def probe_examples(ids: list[int]) -> list[Example]:
    """Two short branches of a real text, which would go wrong if they could see each other."""
    text = ids[-2 * PROBE_TOKENS :]
    middle = len(text) // 2
    return [
        Example(text[:middle] + branch, [1.0] * len(branch))
        for branch in (text[middle:], text[middle + 1 :] + text[:1])
    ]


def gradient_gap(
    model: Any, precision: Precision, examples: Sequence[Example], budget: Budget
) -> float:
    """The relative error of the gradient over prefix trees, against transformers' own gradient."""
    total_weight = sum(sum(example.weights) for example in examples)

    def gradient(backward: Callable[..., Any], how: Budget | Precision, scale: float) -> Tensor:
        model.zero_grad()
        backward(model, examples, how, scale / total_weight)
        return flat_gradient(model)

    # B starts at zero, which would leave every A without a gradient.
    ups = {weight: weight.data for name, weight in trainable(model).items() if "lora_B" in name}
    generator = torch.Generator().manual_seed(0)
    model.eval()
    try:
        for weight in ups:
            weight.data = (torch.randn(weight.shape, generator=generator) * 2e-3).to(weight.device)
        for scale in LOSS_SCALES:
            ours = gradient(shared_loss, budget, scale)
            theirs = gradient(unshared_loss, precision, scale)
            if math.isfinite(gap := ((ours - theirs).norm() / theirs.norm()).item()):
                break
    finally:
        model.zero_grad()
        for weight, data in ups.items():
            weight.data = data
    return gap


def why_unshared(model: Any, precision: Precision, example: Example) -> str | None:
    """Why the model can't be trained over prefix trees, if it can't."""
    probe = probe_examples(example.ids)
    budget, limit = Budget(len(example.ids) * 2), TOLERANCE[precision.dtype]
    if not takes_trees(model):
        reason = f"the trees have no code for a {model.config.model_type} model like this one."
    elif not math.isfinite(gap := gradient_gap(model, precision, probe, budget)):
        reason = "a gradient was not finite, so the trees could not be checked."
    elif gap > limit:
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

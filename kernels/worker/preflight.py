"""Checks that are cheap before the first step and expensive to learn after the last."""

from itertools import zip_longest
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer

from failures import Failure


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

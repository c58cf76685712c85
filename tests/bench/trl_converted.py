"""Loads and trains on converted files with TRL, and prints what it found as JSON.

trl_converted.py MODEL TEMPLATE FILE...
"""

import json
import math
import re
import sys
import tempfile
from pathlib import Path

from datasets import load_dataset
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import SFTConfig, SFTTrainer

CALL = re.compile(r"<tool_call>\n(.*)\n</tool_call>")


def calls_in(row):
    """Each call as the template should write it."""
    return [
        json.dumps(call["function"], ensure_ascii=False)
        for message in row["messages"]
        for call in message.get("tool_calls", [])
    ]


def check(model, template, path, scratch):
    tokenizer = AutoTokenizer.from_pretrained(model)
    tokenizer.chat_template = template
    config = SFTConfig(
        scratch,
        use_cpu=True,
        bf16=False,
        max_steps=2,
        per_device_train_batch_size=1,
        max_length=None,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    trainer = SFTTrainer(
        AutoModelForCausalLM.from_pretrained(model),
        config,
        train_dataset=load_dataset("json", data_files=path, split="train", cache_dir=scratch),
        processing_class=tokenizer,
    )
    # The file is read again with plain json, which is the reference for what Arrow did to it.
    with open(path, encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    calls = intact = same = 0
    changed = []
    tokenized = trainer.train_dataset["input_ids"]
    for number, (row, ids) in enumerate(zip(rows, tokenized, strict=True), start=1):
        text = tokenizer.decode(ids)
        expected = calls_in(row)
        calls += len(expected)
        replies = text.split("<|im_start|>assistant", 1)[1]
        if CALL.findall(replies) == expected:
            intact += len(expected)
        else:
            changed.append(number)
        same += text == tokenizer.apply_chat_template(row["messages"], row["tools"], tokenize=False)
    loss = trainer.train().training_loss
    return {
        "file": Path(path).stem,
        "rows": len(rows),
        "same text": same,
        "calls": calls,
        "calls intact": intact,
        "rows with a changed call": changed,
        "steps": trainer.state.global_step,
        "loss": loss if math.isfinite(loss) else None,
    }


if __name__ == "__main__":
    model, template, *paths = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        found = [check(model, Path(template).read_text(), path, scratch) for path in paths]
    print(json.dumps(found))

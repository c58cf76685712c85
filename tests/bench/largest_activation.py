"""Prints, as JSON, the largest number that any layer gives over a job's first traces.

largest_activation.py JOB WEIGHTS
"""

import json
import sys
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM

from job_folder import JobFolder

job = JobFolder(Path(sys.argv[1]))
model = AutoModelForCausalLM.from_pretrained(sys.argv[2], dtype=torch.float32)
peaks: list[float] = []


def note(_layer: torch.nn.Module, _inputs: object, output: object) -> None:
    if isinstance(output, torch.Tensor):
        peaks.append(output.abs().max().item())


for layer in model.modules():
    layer.register_forward_hook(note)
with torch.no_grad():
    for step in job.read("plan.json")["steps"][:2]:
        model(torch.tensor([job.examples_of(step["traces"])[-1].ids]))
print(json.dumps({"largest": round(max(peaks))}))

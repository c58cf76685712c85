"""Communication between the ranks of a `torchrun` job. With one process, these do nothing."""

import os
from collections.abc import Sequence
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from tree import Example

Item = TypeVar("Item")


def join(device: torch.device) -> None:
    if "WORLD_SIZE" in os.environ:
        dist.init_process_group(
            "nccl" if device.type == "cuda" else "gloo",
            init_method=os.environ.get("TOOLTUTOR_RENDEZVOUS", "env://"),
            rank=int(os.environ["RANK"]),
            world_size=int(os.environ["WORLD_SIZE"]),
        )


def count() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def own() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def copy_first(parameters: Sequence[torch.nn.Parameter]) -> None:
    if count() > 1:
        for parameter in parameters:
            dist.broadcast(parameter.data, 0)


def sum_gradients(parameters: Sequence[torch.nn.Parameter]) -> None:
    """One all-reduce a step. DDP's wrapper can't be used, as a step may be retried in pieces."""
    if count() == 1:
        return
    own = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
    sums = torch.cat([gradient.flatten() for gradient in own])
    dist.all_reduce(sums)
    for parameter, part in zip(parameters, sums.split([p.numel() for p in own]), strict=True):
        parameter.grad = part.view_as(parameter)


def share(examples: Sequence[Example]) -> Sequence[Example]:
    """This rank's part. Neighbours in sorted order share the most, so they stay together."""
    if count() == 1:
        return examples
    return part(sorted(examples, key=lambda example: example.ids))


def part(ordered: Sequence[Item]) -> Sequence[Item]:
    start, stop = (len(ordered) * rank // count() for rank in (own(), own() + 1))
    return ordered[start:stop]


def total(values: list[float], device: torch.device) -> list[float]:
    if count() == 1:
        return values
    sums = torch.tensor(values, dtype=torch.float64, device=device)
    dist.all_reduce(sums)
    return sums.tolist()


def from_first(value: Any) -> Any:
    """Rank 0's value. Only its machine is sure to have the job's checkpoints and `cancel` file."""
    box = [value]
    if count() > 1:
        dist.broadcast_object_list(box, 0)
    return box[0]


def leave() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()

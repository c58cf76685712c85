"""Measures what this machine offers."""

import ctypes
import gc
import resource
import sys
import time
from typing import Any

import psutil
import torch

from precision import Precision


def peak_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.max_memory_reserved()
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def give_back_memory() -> None:
    """Returns freed memory to the system, which the allocators would otherwise keep."""
    gc.collect()
    torch.cuda.empty_cache()
    if torch.backends.mps.is_available():
        torch.mps.empty_cache()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # only glibc has it
        trim(0)


def matmul_rate(precision: Precision) -> float:
    """The best of a few square matrix products, in floating-point operations a second."""
    size = 1024 if precision.device.type == "cpu" else 4096
    matrix = torch.randn(size, size, device=precision.device, dtype=precision.dtype)
    fastest = float("inf")
    for _ in range(10):
        began = time.perf_counter()
        torch.nn.functional.linear(matrix, matrix)[0, 0].item()  # item() waits for a GPU
        fastest = min(fastest, time.perf_counter() - began)
    return 2 * size**3 / fastest


def describe_machine(precision: Precision) -> dict[str, Any]:
    memory = psutil.virtual_memory().total
    if precision.device.type == "cuda":
        memory = torch.cuda.get_device_properties(0).total_memory
    return {
        "device": precision.device.type,
        "name": precision.device_name,
        "precision": precision.name,
        "memory": memory,
        "flops": matmul_rate(precision),
    }

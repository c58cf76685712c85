"""Measures what this machine offers."""

import contextlib
import ctypes
import gc
import resource
import sys
import time
from pathlib import Path
from typing import Any

import psutil
import torch

from int8 import int8_is_faster
from precision import Precision

CGROUP = Path("/sys/fs/cgroup")
# In cgroup v2 and v1: the file with the limit, and the statistic for what can't be reclaimed.
CGROUP_LAYOUTS = [("memory.max", "anon"), ("memory/memory.limit_in_bytes", "total_rss")]


def main_memory() -> tuple[int, int]:
    """Total and free bytes. psutil sees the host's, so a container's limit is applied here."""
    host = psutil.virtual_memory()
    for name, statistic in CGROUP_LAYOUTS:
        path = CGROUP / name
        with contextlib.suppress(OSError, ValueError, KeyError):  # "max" means no limit
            limit = int(path.read_text())
            lines = path.with_name("memory.stat").read_text().splitlines()
            used = int(dict(line.split() for line in lines)[statistic])
            return min(host.total, limit), min(host.available, limit - used)
    return host.total, host.available


def peak_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.max_memory_reserved()
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def cap_card_memory(device: torch.device, most: float) -> None:
    """Has a card act as one with `most` bytes, and starts measuring its peak anew."""
    if device.type == "cuda":
        total = torch.cuda.get_device_properties(0).total_memory
        torch.cuda.set_per_process_memory_fraction(min(1.0, most / total))
        torch.cuda.reset_peak_memory_stats()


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
    memory, _ = main_memory()
    if precision.device.type == "cuda":
        memory = torch.cuda.get_device_properties(0).total_memory
    return {
        "device": precision.device.type,
        "name": precision.device_name,
        "precision": precision.name,
        "int8": int8_is_faster(precision.device, precision.dtype),
        "memory": memory,
        "flops": matmul_rate(precision),
    }

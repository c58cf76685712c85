"""Chooses the device and the number format."""

import os
from dataclasses import dataclass

import torch

from failures import Failure
from rehearsal import multiply_as_tensor_cores

# On a CPU, bfloat16 keeps a compiled kernel for each of 1,024 shapes. Every micro-batch has new
# shapes, so that is gigabytes which are never used again.
for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
    os.environ.setdefault(cache, "64")


@dataclass(frozen=True)
class Precision:
    device: torch.device
    dtype: torch.dtype

    @property
    def name(self) -> str:
        return str(self.dtype).removeprefix("torch.")

    @property
    def device_name(self) -> str:
        if self.device.type == "cuda":
            return torch.cuda.get_device_name()
        return {"mps": "Apple GPU", "cpu": "CPU"}[self.device.type]

    @property
    def needs_scaler(self) -> bool:
        return self.dtype == torch.float16

    def autocast(self) -> torch.autocast:
        enabled = self.dtype != torch.float32
        return torch.autocast(self.device.type, self.dtype if enabled else None, enabled)

    def scaler(self) -> torch.amp.GradScaler:
        return torch.amp.GradScaler(self.device.type, enabled=self.needs_scaler)


def choose_precision(device: str = "auto", bf16: bool = True) -> Precision:
    present = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if device == "auto":
        device = next(name for name, found in present.items() if found)
    if not present[device]:
        raise Failure(
            f"training.device is {device}, but PyTorch finds no such device. "
            "Set it to auto, or run `tt doctor` to see what this machine has."
        )
    if device == "cuda":
        # Not is_bf16_supported(): it counts emulation, and so says yes on a T4.
        native = torch.cuda.get_device_capability() >= (8, 0)
        dtype = torch.bfloat16 if bf16 and native else torch.float16
    elif device == "cpu" and os.environ.get("TOOLTUTOR_REHEARSE_T4") == "1":
        multiply_as_tensor_cores()
        dtype = torch.float16
    elif device == "cpu" and bf16 and _cpu_gains_from_bfloat16():
        dtype = torch.bfloat16
    else:
        dtype = torch.float32
    if device == "cuda" and "LOCAL_RANK" in os.environ:
        return Precision(_own_card(int(os.environ["LOCAL_RANK"])), dtype)
    return Precision(torch.device(device), dtype)


def _cpu_gains_from_bfloat16() -> bool:
    if not torch.cpu._is_avx512_bf16_supported():
        return False
    # Intel's vector units multiply bfloat16 more slowly than float32. Only its AMX tiles gain.
    is_intel = "Intel" in str(torch.cpu.get_capabilities().get("cpu_name"))
    return not is_intel or torch.cpu._is_amx_tile_supported()


def _own_card(rank: int) -> torch.device:
    cards = torch.cuda.device_count()
    if rank >= cards:
        raise Failure(f"This machine has {cards} GPUs. Set launcher.processes to {cards} or fewer.")
    torch.cuda.set_device(rank)
    return torch.device("cuda", rank)

"""Reads and writes safetensors files a block of rows at a time, so no tensor is ever whole."""

import json
import math
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import bitsandbytes.functional as bnb
import torch
from safetensors import safe_open
from torch import Tensor

BLOCK_ELEMENTS = 2**22
# NF4 gives each run of this many weights one scale. Blocks of as many rows never split a run.
NF4_RUN = 64
DTYPE_NAMES = {torch.float32: "F32", torch.bfloat16: "BF16"}


class WeightFiles:
    """A saved model's tensors in `dtype`. Those named in `four_bit` come as NF4 rounds them."""

    def __init__(self, folder: Path, dtype: torch.dtype) -> None:
        self.dtype = dtype
        self.four_bit: set[str] = set()
        self.shapes: dict[str, list[int]] = {}
        self._files: dict[str, Path] = {}
        paths = [folder / "model.safetensors"]
        if not paths[0].exists():
            index = json.loads((folder / "model.safetensors.index.json").read_text())
            paths = [folder / name for name in sorted(set(index["weight_map"].values()))]
        for path in paths:
            with safe_open(path, "pt") as file:
                for name in file.keys():  # noqa: SIM118 (it is no dict)
                    self._files[name] = path
                    self.shapes[name] = file.get_slice(name).get_shape()

    def rows(self, name: str, start: int, stop: int) -> Tensor:
        # Opened each time: a mapped file counts towards our memory until it is closed.
        with safe_open(self._files[name], "pt") as file:
            return file.get_slice(name)[start:stop].to(self.dtype, copy=True)

    def blocks(self, name: str) -> Iterator[Tensor]:
        return self._rounded_blocks(name) if name in self.four_bit else self._stored_blocks(name)

    def _stored_blocks(self, name: str) -> Iterator[Tensor]:
        length, *rest = self.shapes[name]
        size = NF4_RUN * max(1, BLOCK_ELEMENTS // (NF4_RUN * math.prod(rest)))
        for start in range(0, length, size):
            yield self.rows(name, start, min(start + size, length))

    def _rounded_blocks(self, name: str) -> Iterator[Tensor]:
        # Double quantisation rounds the scales around their mean, so all are needed first.
        per_block = [_scales_of(block) for block in self._stored_blocks(name)]
        exact = torch.cat(per_block)
        mean = exact.mean()
        rounded = bnb.dequantize_blockwise(*bnb.quantize_blockwise(exact - mean, blocksize=256))
        scales = (rounded + mean).split([len(part) for part in per_block])
        for block, scale in zip(self._stored_blocks(name), scales, strict=True):
            packed, state = bnb.quantize_4bit(block.flatten(), quant_type="nf4", blocksize=NF4_RUN)
            state.absmax = scale
            yield bnb.dequantize_4bit(packed, state).reshape(block.shape)


def _scales_of(block: Tensor) -> Tensor:
    padded = torch.nn.functional.pad(block.flatten(), (0, -block.numel() % NF4_RUN))
    return padded.view(-1, NF4_RUN).abs().amax(1).float()


def write_weights(
    path: Path,
    shapes: dict[str, list[int]],
    dtype: torch.dtype,
    blocks_of: Callable[[str], Iterable[Tensor]],
) -> None:
    """The safetensors library writes only from a dict that holds every tensor."""
    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    offset = 0
    for name, shape in shapes.items():
        span = [offset, offset := offset + math.prod(shape) * dtype.itemsize]
        header[name] = {"dtype": DTYPE_NAMES[dtype], "shape": shape, "data_offsets": span}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for name in shapes:
            for block in blocks_of(name):
                file.write(block.to(dtype).contiguous().view(torch.uint8).numpy().data)

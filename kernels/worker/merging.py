"""Folds an adapter into full-precision weights, and checks the files that it wrote."""

import gc
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel
from peft.tuners.lora import LoraLayer
from torch import Tensor
from transformers import AutoConfig, GenerationConfig

from failures import Failure
from loading import load_model, through_nf4
from precision import Precision
from streaming import streamed_model
from weight_files import WeightFiles, write_weights

# How far the merged model's logits may be from base plus adapter, relative to the largest logit.
TOLERANCE = {"float32": 1e-4, "bfloat16": 5e-2}


@torch.no_grad()
def merge_adapter(
    weights: str,
    adapter: str,
    output: str,
    four_bit: bool,
    dtype: str,
    end_token: int,
    ids: list[int],
) -> dict[str, Any]:
    precision = Precision(torch.device("cpu"), getattr(torch, dtype))
    source, target = Path(weights), Path(output)

    def logits(model: Any) -> Tensor:
        return model.eval()(input_ids=torch.tensor([ids]), use_cache=False).logits.float()

    def with_adapter(base: Any) -> Any:
        return PeftModel.from_pretrained(base, adapter, torch_device="cpu")

    model, files = streamed_model(source, precision.dtype, four_bit)
    streamed = model is not None
    model = with_adapter(model if streamed else load_model(source, precision, four_bit))
    expected = logits(model)
    with model.disable_adapter():
        untuned = logits(model)

    if streamed:
        _write_by_blocks(model, files, source, target)
    else:
        if four_bit:
            del model
            gc.collect()  # one model in memory at a time
            model = with_adapter(load_model(source, precision))
        _write_whole(model, four_bit, target)
    _write_generation_config(model.config, source, target, end_token)
    del model
    gc.collect()

    model, _ = streamed_model(target, precision.dtype)
    merged = logits(model or load_model(target, precision))
    difference = (merged - expected).abs().max().item()
    tolerance = TOLERANCE[dtype] * max(1.0, expected.abs().max().item())
    if not difference <= tolerance < math.inf:
        raise Failure(
            f"The merged model's logits are {difference:.2g} from those of base plus adapter, over "
            f"the limit of {tolerance:.2g}, so it was not kept. Set merge.dtype to float32; if it "
            "is already, report this with the model's name."
        )
    return {
        "difference": difference,
        "tolerance": tolerance,
        "difference_from_base": (merged - untuned).abs().max().item(),
        "held_whole": not streamed,
    }


def _lora_layers(model: Any) -> dict[str, Any]:
    modules = model.get_base_model().named_modules()
    return {f"{name}.weight": layer for name, layer in modules if isinstance(layer, LoraLayer)}


def _write_by_blocks(model: Any, files: WeightFiles, source: Path, target: Path) -> None:
    layers = _lora_layers(model)

    def merged_blocks(name: str) -> Iterator[Tensor]:
        start = 0
        for block in files.blocks(name):
            if layer := layers.get(name):
                a, b = layer.lora_A["default"].weight, layer.lora_B["default"].weight
                rows = b[start : start + len(block)]
                block = torch.addmm(block.float(), rows, a, alpha=layer.scaling["default"])
            start += len(block)
            yield block

    config = AutoConfig.from_pretrained(source, trust_remote_code=False)
    config.dtype = files.dtype
    config.save_pretrained(target)
    write_weights(target / "model.safetensors", files.shapes, files.dtype, merged_blocks)


def _write_whole(model: Any, four_bit: bool, target: Path) -> None:
    if four_bit:  # the adapter was fitted to the rounded weights, so those are what it is added to
        for layer in _lora_layers(model).values():
            weight = layer.get_base_layer().weight
            weight.copy_(through_nf4(weight.data))
    model.merge_and_unload(safe_merge=True).save_pretrained(target)


def _write_generation_config(config: Any, source: Path, target: Path, end_token: int) -> None:
    """Keeps only token ids. The base's sampling and penalties are not how this model is run."""
    if (source / "generation_config.json").exists():
        base = GenerationConfig.from_pretrained(source)
    else:
        base = GenerationConfig.from_model_config(config)
    ends = base.eos_token_id
    others = [] if ends is None else [ends] if isinstance(ends, int) else ends
    GenerationConfig(
        bos_token_id=base.bos_token_id,
        eos_token_id=list(dict.fromkeys([end_token, *others])),
        pad_token_id=base.pad_token_id,
    ).save_pretrained(target)

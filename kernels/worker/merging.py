"""Folds an adapter into full-precision weights, and checks the files that it wrote."""

import gc
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel
from peft.tuners.lora import LoraLayer
from transformers import AutoModelForCausalLM

from failures import Failure
from loading import load_model, through_nf4
from precision import Precision

# As a share of the largest logit.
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
) -> dict[str, float]:
    precision = Precision(torch.device("cpu"), getattr(torch, dtype))

    def logits(model: Any) -> torch.Tensor:
        return model.eval()(input_ids=torch.tensor([ids])).logits.float()

    def with_adapter(quantized: bool) -> Any:
        gc.collect()  # one model in memory at a time
        base = load_model(weights, precision, quantized)
        return PeftModel.from_pretrained(base, adapter, torch_device="cpu")

    model = with_adapter(four_bit)
    expected = logits(model)
    with model.disable_adapter():
        untuned = logits(model)
    if four_bit:
        del model
        model = with_adapter(False)
        # The adapter was fitted to the rounded weights, so those are what it is added to.
        for layer in model.modules():
            if isinstance(layer, LoraLayer):
                weight = layer.get_base_layer().weight
                weight.copy_(through_nf4(weight.data))
    model = model.merge_and_unload(safe_merge=True)
    ends = model.generation_config.eos_token_id
    others = [] if ends is None else [ends] if isinstance(ends, int) else ends
    model.generation_config.eos_token_id = list(dict.fromkeys([end_token, *others]))
    model.save_pretrained(output)
    del model
    gc.collect()

    merged = logits(AutoModelForCausalLM.from_pretrained(Path(output), dtype=precision.dtype))
    difference = (merged - expected).abs().max().item()
    tolerance = TOLERANCE[dtype] * max(1.0, expected.abs().max().item())
    if not difference <= tolerance:
        raise Failure(
            f"The merged model's logits are {difference:.2g} from those of base plus adapter, over "
            f"the limit of {tolerance:.2g}, so it was not kept. Set merge.dtype to float32; if it "
            "is already, report this with the model's name."
        )
    return {
        "difference": difference,
        "tolerance": tolerance,
        "difference_from_base": (merged - untuned).abs().max().item(),
    }

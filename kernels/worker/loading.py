"""Loads base weights, in full or in NF4, and puts LoRA adapters on them."""

from pathlib import Path
from typing import Any

import bitsandbytes as bnb
import torch
from peft import LoraConfig, get_peft_model
from peft.tuners.lora import LoraLayer
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, BitsAndBytesConfig
from transformers.integrations import sdpa_attention
from transformers.utils import logging

import nf4  # noqa: F401  (it registers its kernel)
from failures import Failure
from float16 import add_headroom, widen_stream
from layers import TREE_ARCHITECTURES
from precision import Precision

logging.disable_progress_bar()
# On a T4 only the slow math kernel takes grouped queries, so have transformers repeat the keys.
sdpa_attention.use_gqa_in_sdpa = lambda *_, **__: False


def nf4_config(precision: Precision) -> Any:
    return BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype=precision.dtype,
    )


def load_model(folder: str | Path, precision: Precision, four_bit: bool = False) -> Any:
    model = AutoModelForCausalLM.from_pretrained(
        folder,
        dtype=precision.dtype,
        device_map={"": precision.device},
        use_safetensors=True,
        trust_remote_code=False,
        **({"quantization_config": nf4_config(precision)} if four_bit else {}),
    )
    for layer in four_bit_layers(model):
        # Otherwise validation repacks the weights for a CPU kernel that has no backward pass.
        layer.support_avx512bf16_for_cpu = False
    if precision.dtype == torch.float16:
        widen_stream(model)
        if model.config.model_type in TREE_ARCHITECTURES:
            for layer in model.get_decoder().layers:
                add_headroom(layer.mlp)
    return model


def four_bit_layers(model: Any) -> list[Any]:
    return [layer for layer in model.modules() if isinstance(layer, bnb.nn.Linear4bit)]


def through_nf4(weight: torch.Tensor) -> torch.Tensor:
    """The weight after quantizing to NF4 and back."""
    # Flat, because the CPU kernel misreads rows that are not a multiple of 64 long.
    packed, state = bnb.functional.quantize_4bit(
        weight.flatten(), quant_type="nf4", compress_statistics=True
    )
    return bnb.functional.dequantize_4bit(packed, state).reshape(weight.shape)


def add_lora(model: Any, rank: int, alpha: float, dropout: float) -> Any:
    config = LoraConfig(
        r=rank,
        lora_alpha=alpha,
        lora_dropout=dropout,
        target_modules="all-linear",
        task_type="CAUSAL_LM",
    )
    model = get_peft_model(model, config)
    for parameter in trainable(model).values():
        parameter.data = parameter.data.float()  # the fp16 scaler needs float32 gradients
    for layer in model.modules():
        if isinstance(layer, LoraLayer):
            layer.cast_input_dtype_enabled = False  # autocast would only cast it back
    return model


def start_from(model: Any, path: Path) -> None:
    """Loads a PEFT adapter's weights. Layers that it lacks keep B = 0, and so are unchanged."""
    places = {name.replace(".default", ""): value for name, value in trainable(model).items()}
    for name, weight in load_file(path).items():
        place = places.get(name.replace(".default", ""))
        if place is None or place.shape != weight.shape:
            raise Failure(
                f"The adapter of training.start_from has a tensor {name} that fits no layer which "
                "this job trains. Set training.base_model to the model that it was made for."
            )
        place.data.copy_(weight)


def trainable(model: Any) -> dict[str, torch.nn.Parameter]:
    return {name: value for name, value in model.named_parameters() if value.requires_grad}


def flat_gradient(model: Any) -> torch.Tensor:
    parts: list[Any] = [weight.grad for weight in trainable(model).values()]
    return torch.cat([part.flatten() for part in parts])

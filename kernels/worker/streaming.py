"""A model whose large weights stay on disk, and are read as each layer runs."""

from functools import partial
from pathlib import Path
from typing import Any

import torch
from accelerate import init_empty_weights
from torch import Tensor, nn
from transformers import AutoConfig, AutoModelForCausalLM

from weight_files import WeightFiles


def streamed_model(folder: Path, dtype: torch.dtype, four_bit: bool = False) -> tuple[Any, Any]:
    """The model, which computes in float32, and its files.

    The model is None where transformers would rename or join tensors as it loads them.
    """
    files = WeightFiles(folder, dtype)
    config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    with init_empty_weights(include_buffers=False):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.float32).eval()
    model.tie_weights()
    stored = {name: list(value.shape) for name, value in model.named_parameters()}
    buffers = model.state_dict().keys() - dict(model.named_parameters(remove_duplicate=False))
    if buffers or any(files.shapes.get(name) != shape for name, shape in stored.items()):
        return None, files

    # Tied layers share a parameter, which is stored under its first name.
    first_name = {id(value): name for name, value in model.named_parameters()}
    slots = [
        (layer, key, first_name[id(value)])
        for layer in model.modules()
        for key, value in layer.named_parameters(recurse=False)
    ]
    for layer, key, name in slots:
        if key == "weight" and isinstance(layer, nn.Linear):
            layer.forward = partial(_multiply, layer, files, name)  # type: ignore[method-assign]
            if four_bit and layer is not model.get_output_embeddings():
                files.four_bit.add(name)
        elif key == "weight" and isinstance(layer, nn.Embedding):
            layer.padding_idx = None
            layer.register_forward_pre_hook(partial(_load_rows, files, name))
        elif len(stored[name]) == 1:
            setattr(layer, key, nn.Parameter(torch.cat(list(files.blocks(name))).float(), False))
            continue
        else:
            return None, files
        # A placeholder that takes no memory: PEFT needs only its shape to size the adapter.
        layer.weight = nn.Parameter(torch.zeros(1).expand(stored[name]), False)
    files.shapes = {name: files.shapes[name] for name in files.shapes if name in stored}
    return model, files


def _multiply(layer: nn.Linear, files: WeightFiles, name: str, inputs: Tensor) -> Tensor:
    # Filled in place: a list of small results would fragment the heap, and waste gigabytes.
    outputs = inputs.new_empty(*inputs.shape[:-1], layer.out_features)
    start = 0
    for block in files.blocks(name):
        outputs[..., start : start + len(block)] = inputs @ block.float().T
        start += len(block)
    return outputs if layer.bias is None else outputs + layer.bias


def _load_rows(files: WeightFiles, name: str, layer: Any, args: tuple[Tensor]) -> tuple[Tensor]:
    """Gives the layer only the rows that it is asked for, and renumbers the ids to match."""
    ids, places = args[0].unique(return_inverse=True)
    rows = torch.cat([files.rows(name, id, id + 1) for id in ids.tolist()])
    layer.weight = nn.Parameter(rows.float(), False)
    return (places,)

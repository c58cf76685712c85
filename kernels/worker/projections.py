"""Frozen linear layers and their LoRA adapters, with the backward pass written out.

PEFT's own layers make separate passes over memory to scale each update, to add it, and to sum the
input's gradients. Here the matrix products do all of that in place.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import bitsandbytes as bnb
import torch
from peft.tuners.lora import LoraLayer
from peft.tuners.tuners_utils import BaseTunerLayer
from peft.utils import AuxiliaryTrainingWrapper
from torch import Tensor

from int8 import int8_of, rounded

# oneDNN adds up a dot product in a single float. Over a whole vocabulary, that leaves the gradient
# right to only three digits, so longer sums go to PyTorch's usual library.
LONGEST_ONEDNN_SUM = 2**14
# oneDNN copies its second factor into blocks. With this few rows, it is quicker to copy them.
FEW_ROWS = range(2, 33)
HAS_X86_LIBRARIES = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()


def multiply(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """inputs @ weight.T. In float32 on x86, PyTorch would take a slower library than oneDNN."""
    on_x86 = HAS_X86_LIBRARIES and inputs.is_cpu
    if on_x86 and inputs.dtype == torch.float32 and inputs.shape[1] <= LONGEST_ONEDNN_SUM:
        linear = torch.ops.mkldnn._linear_pointwise
        if inputs.shape[0] in FEW_ROWS and bias is None and weight.is_contiguous():
            return linear(weight, inputs, None, "none", [], "").T.contiguous()
        return linear(inputs, weight, bias, "none", [], "")
    return torch.nn.functional.linear(inputs, weight, bias)


class Recomputable(NamedTuple):
    """An activation that the backward pass computes again, to save the memory of keeping it."""

    make: Callable[..., Tensor]
    sources: tuple[Tensor, ...]


def is_plain_lora(model: Any) -> bool:
    """`project` needs LoRA of one rank and scale on every projection, and nothing else adapted."""
    inside = model.get_decoder().layers.named_modules()
    layers = [layer for name, layer in inside if name.endswith("_proj")]
    adapted = BaseTunerLayer | AuxiliaryTrainingWrapper
    return (
        layers == [layer for layer in model.modules() if isinstance(layer, adapted)]
        and all(isinstance(layer, LoraLayer) for layer in layers)
        and not any(layer.lora_variant or layer.lora_bias["default"] for layer in layers)
        and len({(layer.r["default"], layer.scaling["default"]) for layer in layers}) == 1
    )


def project(rows: Tensor | Recomputable, *layers: Any) -> tuple[Tensor, ...]:
    """Each layer's output for the same rows. Their adapters share one dropout mask."""
    recipe = rows if isinstance(rows, Recomputable) else Recomputable(lambda same: same, (rows,))
    inputs, first = recipe.make(*recipe.sources), layers[0]
    bases = [layer.base_layer if isinstance(layer, LoraLayer) else layer for layer in layers]
    if not isinstance(first, LoraLayer) or first.disable_adapters:
        if not inputs.requires_grad:  # decoding would notice the cost of autograd's bookkeeping
            return tuple(_frozen(bases, inputs))
        return _Projections.apply(inputs, recipe, bases, 0.0, 0.0, None)
    dropout = getattr(first.lora_dropout["default"], "p", 0.0) if first.training else 0.0
    down = torch.cat([layer.lora_A["default"].weight for layer in layers]).to(inputs.dtype)
    ups = [layer.lora_B["default"].weight.to(inputs.dtype) for layer in layers]
    return _Projections.apply(inputs, recipe, bases, first.scaling["default"], dropout, down, *ups)


def _frozen(bases: list[Any], inputs: Tensor) -> Iterator[Tensor]:
    in_8_bits = None
    for base in bases:
        if isinstance(base, bnb.nn.Linear4bit):
            yield base(inputs)
        elif int8 := int8_of(base):
            in_8_bits = in_8_bits or rounded(inputs)
            product = int8.forward.times(in_8_bits)
            yield product if base.bias is None else product.add_(base.bias)
        else:
            yield multiply(inputs, base.weight, base.bias)


def _dense(base: Any) -> Tensor:
    if isinstance(base, bnb.nn.Linear4bit):
        return bnb.functional.dequantize_4bit(base.weight.data, base.weight.quant_state)
    return base.weight


class _Projections(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        inputs: Tensor,
        recipe: Recomputable,
        bases: list[Any],
        scale: float,
        dropout: float,
        down: Tensor | None,
        *ups: Tensor,
    ) -> tuple[Tensor, ...]:
        outputs = tuple(_frozen(bases, inputs))
        ctx.make, ctx.bases, ctx.scale = recipe.make, bases, scale / (1 - dropout)
        if down is not None:
            kept = torch.rand(inputs.shape, device=inputs.device) >= dropout if dropout else None
            seen = inputs if kept is None else inputs * kept
            narrow = multiply(seen, down).mul_(ctx.scale)
            for output, part, up in zip(outputs, narrow.chunk(len(ups), 1), ups, strict=True):
                output.addmm_(part, up.T)
            ctx.save_for_backward(kept, narrow, down, *ups, *recipe.sources)
        return outputs

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        gradients = tuple(gradient.contiguous() for gradient in gradients)
        of_inputs, of_down, of_ups = None, None, []
        if saved := ctx.saved_tensors:
            kept, narrow, down, *rest = saved
            ups, seen = rest[: len(gradients)], ctx.make(*rest[len(gradients) :])
            parts = narrow.chunk(len(ups), 1)
            of_ups = [(part.T @ g).T for part, g in zip(parts, gradients, strict=True)]
            of_narrow = torch.cat([g @ up for g, up in zip(gradients, ups, strict=True)], 1)
            of_down = of_narrow.mul_(ctx.scale).T @ (seen if kept is None else seen * kept)
            if ctx.needs_input_grad[0]:
                of_inputs = of_narrow @ down if kept is None else (of_narrow @ down).mul_(kept)
        if ctx.needs_input_grad[0]:
            for gradient, base in zip(gradients, ctx.bases, strict=True):
                of_inputs = _add_product(of_inputs, gradient, base)
        return of_inputs, None, None, None, None, of_down, *of_ups


def _add_product(total: Tensor | None, gradient: Tensor, base: Any) -> Tensor:
    """total + gradient @ the base's weight."""
    if int8 := int8_of(base):
        return int8.backward.times(rounded(gradient), total)
    if total is not None and gradient.dtype != torch.float32:
        return total.addmm_(gradient, _dense(base).to(gradient.dtype))
    product = multiply(gradient, _dense(base).to(gradient.dtype).T)
    return product if total is None else total.add_(product)

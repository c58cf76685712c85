"""Runs a Llama-like model over some nodes of a tree, with the weights that transformers loaded."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from attention import Block, TreeAttention, find_blocks
from float16 import at_full_size
from projections import Recomputable, project
from tree import Tree

# In these, tokens interact only through ordinary attention. Tests compare each with transformers.
TREE_ARCHITECTURES = ("llama", "mistral", "qwen2", "qwen3", "smollm3", "gemma3_text")
# With these, a token's position is encoded differently as the text around it gets longer.
SHIFTING_POSITIONS = ("dynamic", "longrope")

KeysAndValues = tuple[Tensor, Tensor]
# Takes a layer's number and this pass's keys and values, and adds those computed earlier.
AllKeysAndValues = Callable[[int, Tensor, Tensor], KeysAndValues]


def takes_trees(model: Any) -> bool:
    config = model.config
    return (
        config.model_type in TREE_ARCHITECTURES
        and config.rope_parameters.get("rope_type") not in SHIFTING_POSITIONS
        and not config.attention_dropout
        and not getattr(config, "use_bidirectional_attention", False)
    )


@dataclass
class Pass:
    """The nodes to compute, in rising order. Their other ancestors come from `recall`."""

    tree: Tree
    nodes: Tensor
    # Indices into `nodes` whose output is needed. The last layer skips the others where it can.
    wanted: Tensor
    recall: AllKeysAndValues = lambda _, key, value: (key, value)
    places: Tensor | None = None  # each node's row in what `recall` gives, if not its own number
    _blocks: dict[tuple[int | None, bool], list[Block]] = field(default_factory=dict)

    def blocks(self, window: int | None, last: bool, like: Tensor) -> list[Block]:
        if (window, last) not in self._blocks:
            ends, depths = torch.tensor(self.tree.ends), torch.tensor(self.tree.depths)
            queries = self.nodes[self.wanted] if last else self.nodes
            blocks = find_blocks(ends, depths, queries, window, like)
            if self.places is not None:
                blocks = [Block(self.places[keys], bias) for keys, bias in blocks]
            self._blocks[window, last] = blocks
        return self._blocks[window, last]


def run_layers(
    model: Any, work: Pass, recompute: bool = False
) -> tuple[Tensor, list[KeysAndValues]]:
    """The wanted nodes' last hidden states, and each layer's keys and values for all the nodes."""
    body = model.get_decoder()
    tokens, depths = (
        torch.tensor(of_tree)[work.nodes].to(model.device)
        for of_tree in (work.tree.tokens, work.tree.depths)
    )
    hidden = body.embed_tokens(tokens).detach()  # float32 if the model is float16
    dtype = body.norm.weight.dtype
    rotations: dict[Any, KeysAndValues] = {}
    states = []
    for number, layer in enumerate(body.layers):
        kind = layer.self_attn.layer_type if model.config.model_type == "gemma3_text" else None
        if kind not in rotations:
            cos, sin = body.rotary_emb(hidden, depths[None], *([kind] if kind else []))
            sin[..., : sin.shape[-1] // 2] *= -1
            rotations[kind] = cos[0, :, None].to(dtype), sin[0, :, None].to(dtype)
        inputs = (layer, hidden, rotations[kind], work, number == len(body.layers) - 1)
        if recompute:
            hidden, key, value = checkpoint(_run_layer, *inputs, use_reentrant=False)
        else:
            hidden, key, value = _run_layer(*inputs)
        states.append((key, value))
    return normalise(hidden, body.norm).to(dtype), states


def logits_of(model: Any, hidden: Tensor) -> Tensor:
    [logits] = project(hidden, model.get_output_embeddings())
    cap = getattr(model.config, "final_logit_softcapping", None)
    return (logits / cap).tanh() * cap if cap else logits


def _run_layer(
    layer: Any, hidden: Tensor, rotation: KeysAndValues, work: Pass, last: bool
) -> tuple[Tensor, Tensor, Tensor]:
    attention = layer.self_attn
    normed = _normed(hidden, layer.input_layernorm)
    if last:
        key, value = project(normed, attention.k_proj, attention.v_proj)
    else:
        query, key, value = project(normed, attention.q_proj, attention.k_proj, attention.v_proj)
    key = _placed(attention, key, "k_norm", rotation)
    value = value.unflatten(1, (-1, attention.head_dim))
    keys, values = work.recall(attention.layer_idx, key, value)
    if last:
        wanted = work.wanted.to(hidden.device)
        hidden, rotation = hidden[wanted], (rotation[0][wanted], rotation[1][wanted])
        if not len(wanted):
            return hidden, key, value
        [query] = project(_normed(hidden, layer.input_layernorm), attention.q_proj)
    query = _placed(attention, query, "q_norm", rotation)
    blocks = work.blocks(_window_of(attention), last, query)
    attended = TreeAttention.apply(query, keys, values, blocks, attention.scaling)
    [update] = project(attended.flatten(1), attention.o_proj)

    if hasattr(layer, "pre_feedforward_layernorm"):  # Gemma also normalises what each part adds
        hidden = hidden + normalise(update.to(hidden.dtype), layer.post_attention_layernorm)
        update = _feed_forward(layer.mlp, _normed(hidden, layer.pre_feedforward_layernorm))
        return hidden + normalise(update, layer.post_feedforward_layernorm), key, value
    hidden = hidden + update
    update = _feed_forward(layer.mlp, _normed(hidden, layer.post_attention_layernorm))
    return hidden + update, key, value


def _normed(hidden: Tensor, norm: Any) -> Recomputable:
    return Recomputable(lambda rows: normalise(rows, norm).to(norm.weight.dtype), (hidden,))


def _feed_forward(mlp: Any, rows: Recomputable) -> Tensor:
    halves = project(rows, mlp.gate_proj, mlp.up_proj)
    gated = Recomputable(lambda gate, up: _Gate.apply(gate, up, mlp.act_fn), halves)
    return at_full_size(mlp, project(gated, mlp.down_proj)[0])


def _placed(attention: Any, rows: Tensor, norm: str, rotation: KeysAndValues) -> Tensor:
    """Splits queries or keys into heads, and applies RoPE with each node's depth as position."""
    heads = rows.unflatten(1, (-1, attention.head_dim))
    if hasattr(attention, norm):
        heads = normalise(heads, getattr(attention, norm))
    if not getattr(attention, "use_rope", True):  # SmolLM3 leaves some layers without positions
        return heads
    return _Rotate.apply(heads, *rotation)


def _window_of(attention: Any) -> int | None:
    if attention.config.model_type == "mistral":
        return attention.config.sliding_window
    return getattr(attention, "sliding_window", None)


def normalise(rows: Tensor, norm: Any) -> Tensor:
    """What transformers' module `norm` would give."""
    if hasattr(norm, "variance_epsilon"):
        return _Normalise.apply(rows, norm.weight, norm.variance_epsilon)
    return _Normalise.apply(rows, 1 + norm.weight.float(), norm.eps)  # Gemma's


class _Normalise(torch.autograd.Function):
    """RMSNorm, saving only its input for the backward pass."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, epsilon: float) -> Tensor:
        wide = rows.to(torch.float32, copy=True)
        length = torch.linalg.vector_norm(wide, dim=-1, keepdim=True)
        inverse = (length.square_() / rows.shape[-1] + epsilon).rsqrt_()
        ctx.save_for_backward(rows, weight, inverse)
        return wide.mul_(inverse).mul_(weight.float()).to(rows.dtype)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        rows, weight, inverse = ctx.saved_tensors
        wide, scaled = rows.float(), gradient.to(torch.float32, copy=True).mul_(weight.float())
        along = torch.linalg.vecdot(scaled, wide)[..., None] * inverse.square() / rows.shape[-1]
        return scaled.addcmul_(wide, along, value=-1).mul_(inverse).to(rows.dtype), None, None


class _Rotate(torch.autograd.Function):
    """RoPE, with one new tensor. The backward pass turns the gradient back by the same angle."""

    @staticmethod
    def forward(ctx: Any, heads: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        ctx.save_for_backward(cos, sin)
        return heads.roll(heads.shape[-1] // 2, -1).mul_(sin).addcmul_(heads, cos)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        cos, sin = ctx.saved_tensors
        return _Rotate.apply(gradient, cos, -sin), None, None


class _Gate(torch.autograd.Function):
    """activation(gate) * up, saving only its inputs for the backward pass."""

    @staticmethod
    def forward(
        ctx: Any, gate: Tensor, up: Tensor, activation: Callable[[Tensor], Tensor]
    ) -> Tensor:
        ctx.save_for_backward(gate, up)
        ctx.activation = activation
        return activation(gate).mul_(up)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        gate, up = ctx.saved_tensors
        with torch.enable_grad():
            active = ctx.activation(gate := gate.detach().requires_grad_())
        [of_gate] = torch.autograd.grad(active, gate, gradient * up)
        return of_gate, active.mul_(gradient), None

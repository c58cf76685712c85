"""Keeps a model's largest activations out of float16, whose numbers end at 65,504.

Only the matrix products need 16 bits to be fast. The residual stream, to which every layer adds,
and the norms that read it are held in float32.
"""

from typing import Any

from torch import Tensor, nn

# A feed-forward block makes the largest values. It computes its output this many times too small,
# and scales it back in float32. A power of two changes no digit.
HEADROOM = 16


def widen_stream(model: Any) -> None:
    model.get_input_embeddings().register_forward_hook(lambda _, __, rows: rows.float())
    for layer in model.modules():
        if type(layer).__name__.endswith("Norm"):
            layer.register_forward_pre_hook(lambda _, args: (args[0].float(), *args[1:]))
        if isinstance(layer, nn.LayerNorm):
            layer.float()


def add_headroom(mlp: Any) -> None:
    """`mlp` must compute down(activation(gate) * up), so that scaling one factor scales it all."""
    if mlp.down_proj.bias is None:
        mlp.headroom = HEADROOM
        mlp.act_fn.register_forward_hook(lambda _, __, active: active / HEADROOM)
        mlp.register_forward_hook(lambda _, __, output: at_full_size(mlp, output))


def at_full_size(mlp: Any, output: Tensor) -> Tensor:
    return output.float() * mlp.headroom if hasattr(mlp, "headroom") else output

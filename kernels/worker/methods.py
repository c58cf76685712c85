"""What `serve.py` can be asked to do."""

from typing import Any

from peft import PeftModel
from peft.tuners.lora import LoraLayer

from attention import takes_trees
from decoding import PlainDecoder, TreeDecoder
from loading import add_lora, load_model, through_nf4
from loss import tree_losses
from machine import describe_machine
from merging import merge_adapter
from precision import Precision, choose_precision
from tree import Example, pack

SCORING_BUDGET = 2048


class Methods:
    _model: Any
    _precision: Precision

    @classmethod
    def holding(cls, model: Any, precision: Precision) -> "Methods":
        methods = cls()
        methods._model, methods._precision = model.eval(), precision
        return methods

    def machine(self, device: str, bf16: bool) -> dict[str, Any]:
        return describe_machine(choose_precision(device, bf16))

    def merge(self, **params: Any) -> dict[str, Any]:
        return merge_adapter(**params)

    def load(
        self, weights: str, device: str, bf16: bool, four_bit: bool, adapter: str = ""
    ) -> None:
        self._precision = choose_precision(device, bf16)
        model = load_model(weights, self._precision, four_bit)
        self._model = (PeftModel.from_pretrained(model, adapter) if adapter else model).eval()

    def score(self, prompts: list[list[int]], replies: list[list[int]]) -> list[list[float]]:
        """The log-probability of each token of each reply."""
        examples = [Example(p + r, [1.0] * len(r)) for p, r in zip(prompts, replies, strict=True)]
        scores: list[list[float]] = [[] for _ in examples]
        shared = takes_trees(self._model)
        for tree in pack(examples, SCORING_BUDGET if shared else 0):
            losses = tree_losses(self._model, tree, self._precision, shared)
            for target, loss in zip(tree.targets, losses.tolist(), strict=True):
                scores[target.example].append(-loss)
        return scores

    def begin(self, prompts: list[list[int]]) -> list[list[int]]:
        """Each row's two likeliest next tokens: the second stands in when the first is banned."""
        self._decoder = (TreeDecoder if takes_trees(self._model) else PlainDecoder)(self._model)
        return self._decoder.begin(prompts).topk(2).indices.tolist()

    def advance(self, rows: list[int], tokens: list[int]) -> list[list[int]]:
        return self._decoder.advance(rows, tokens).topk(2).indices.tolist()

    def lora_layers(self, rank: int) -> list[dict[str, Any]]:
        """Adapts the loaded model, and lists the shapes that PEFT made."""
        adapted = add_lora(self._model, rank, rank, 0.0, checkpointing=False).get_base_model()
        return [
            {
                "name": name,
                "a": list(layer.lora_A["default"].weight.shape),
                "b": list(layer.lora_B["default"].weight.shape),
            }
            for name, layer in adapted.named_modules()
            if isinstance(layer, LoraLayer)
        ]

    def nf4(self, layer: str, count: int) -> dict[str, Any]:
        """A layer's first weights before and after NF4, and the whole layer's relative error."""
        weight = self._model.get_submodule(layer).weight.data.float()
        rounded = through_nf4(weight)
        return {
            "original": weight.flatten()[:count].tolist(),
            "rounded": rounded.flatten()[:count].tolist(),
            "error": ((rounded - weight).norm() / weight.norm()).item(),
        }

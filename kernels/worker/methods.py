"""What `serve.py` can be asked to do."""

import signal
import time
from typing import Any

import torch
from peft import PeftModel
from peft.tuners.lora import LoraLayer

from decoding import PlainDecoder, TreeDecoder
from failures import SCORES_NOT_FINITE, Failure
from layers import takes_trees
from loading import add_lora, flat_gradient, load_model, through_nf4
from machine import describe_machine, give_back_memory
from merging import merge_adapter
from precision import Precision, choose_precision
from projections import is_plain_lora
from stepper import Stepper
from tree import Example

REST_SECONDS = 30


def _best(logits: torch.Tensor, count: int) -> list[list[tuple[int, float]]]:
    rows = logits.log_softmax(-1, torch.float32)
    # JSON has no infinity.
    top = rows.clamp_(min=torch.finfo(rows.dtype).min).topk(min(count, rows.shape[1]))
    listed = zip(top.indices.tolist(), top.values.tolist(), strict=True)
    # Ties are common in 16 bits, and topk's order for them depends on the count.
    return [sorted(zip(*row, strict=True), key=lambda pair: (-pair[1], pair[0])) for row in listed]


class Methods:
    def use_model(self, model: Any, precision: Precision, shared: bool) -> None:
        self._model, self._precision = model.eval(), precision
        self._decoder = TreeDecoder(model) if shared else PlainDecoder(model, precision)

    def rest(self) -> None:
        """Frees the model. The process exits after REST_SECONDS, unless `wake` is called first."""
        vars(self).clear()
        give_back_memory()
        signal.alarm(REST_SECONDS)

    def wake(self) -> None:
        signal.alarm(0)

    def machine(self, device: str, bf16: bool) -> dict[str, Any]:
        return describe_machine(choose_precision(device, bf16))

    def merge(self, **params: Any) -> dict[str, Any]:
        return merge_adapter(**params)

    def load(
        self, weights: str, device: str, bf16: bool, four_bit: bool, adapter: str = ""
    ) -> None:
        precision = choose_precision(device, bf16)
        model = load_model(weights, precision, four_bit)
        shared = takes_trees(model)
        if adapter:
            model = PeftModel.from_pretrained(model, adapter)
            config = model.active_peft_config
            if config.is_prompt_learning or getattr(config, "alora_invocation_tokens", None):
                raise Failure(
                    f"The adapter in {adapter} is a learned prompt or an activated LoRA, which "
                    "can't be run a token at a time here. Use an adapter that PEFT can merge."
                )
            # Folded in, it costs nothing a token. Fewer bits would round part of it away.
            if precision.dtype == torch.float32 and not four_bit:
                model = model.merge_and_unload()
            else:
                shared = shared and is_plain_lora(model)
        self.use_model(model, precision, shared)

    def score(self, prompts: list[list[int]], replies: list[list[int]]) -> list[list[float]]:
        """The log-probability of each token of each reply."""
        return [scores.tolist() for scores in self._decoder.scores(prompts, replies)]

    def likeliest(
        self, sequences: list[list[int]], counts: list[int], drafts: list[list[int]] | None = None
    ) -> list[list[list[tuple[int, float]]]]:
        """The likeliest tokens after each sequence, and after each token of its draft if it is run.

        They come best first, with their log-probabilities.
        """
        if drafts and isinstance(self._decoder, TreeDecoder):
            sizes = [1 + len(draft) for draft in drafts]
            whole = [ids + draft for ids, draft in zip(sequences, drafts, strict=True)]
            logits = self._decoder.last_logits(whole, sizes)
        else:
            sizes, logits = [1] * len(sequences), self._decoder.next_logits(sequences)
        return [_best(rows, n) for rows, n in zip(logits.split(sizes), counts, strict=True)]

    def draw(self, sequences: list[list[int]], draws: list[float]) -> list[int]:
        """Samples each sequence's next token, with the caller's random numbers from 0 to 1."""
        chances = self._decoder.next_logits(sequences).cpu().softmax(-1, torch.float64)
        bounds = chances.cumsum(-1)
        if bounds[:, -1].isnan().any():
            raise Failure(SCORES_NOT_FINITE)
        points = torch.tensor(draws, dtype=torch.float64)[:, None] * bounds[:, -1:]
        return torch.searchsorted(bounds, points, right=True)[:, 0].tolist()

    def lora_layers(self, rank: int) -> list[dict[str, Any]]:
        """Adds LoRA to the loaded model, and lists the shapes of the new matrices."""
        adapted = add_lora(self._model, rank, rank, 0.0).get_base_model()
        return [
            {
                "name": name,
                "a": list(layer.lora_A["default"].weight.shape),
                "b": list(layer.lora_B["default"].weight.shape),
            }
            for name, layer in adapted.named_modules()
            if isinstance(layer, LoraLayer)
        ]

    def time_sharing(
        self, examples: list[dict[str, Any]], rank: int, most_tokens: int
    ) -> list[dict[str, float]]:
        """Adds LoRA, and times one step's gradient: each example alone, then over prefix trees."""
        if not takes_trees(self._model):
            raise Failure("This model can't be trained over trees. Choose a Llama or a Qwen.")
        model = add_lora(self._model, rank, rank, 0.0)
        step = [Example(example["ids"], example["weights"]) for example in examples]
        results, gradients = [], []
        for shared in (False, True):
            stepper = Stepper(model, self._precision, most_tokens, shared=shared)
            with torch.enable_grad():
                stepper.backward(step[:1])  # untimed: it warms the kernels up
                began = time.monotonic()
                loss, tokens = stepper.backward(step)
            seconds = time.monotonic() - began
            gradients.append(flat_gradient(model))
            gap = ((gradients[-1] - gradients[0]).norm() / gradients[0].norm()).item()
            results.append({"tokens": tokens, "seconds": seconds, "loss": loss, "gap": gap})
        return results

    def nf4(self, layer: str, count: int) -> dict[str, Any]:
        """A layer's first weights before and after NF4, and the whole layer's relative error."""
        weight = self._model.get_submodule(layer).weight.data.float()
        rounded = through_nf4(weight)
        return {
            "original": weight.flatten()[:count].tolist(),
            "rounded": rounded.flatten()[:count].tolist(),
            "error": ((rounded - weight).norm() / weight.norm()).item(),
        }

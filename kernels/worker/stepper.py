"""Takes one step of training, or measures a loss, in as much memory as is free."""

import gc
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch

import ranks
from budget import budgets
from failures import Failure, is_out_of_memory
from loading import trainable
from loss import Loss, example_scores, shared_loss, unshared_loss
from muon import Muon
from precision import Precision
from preference import Preference, pairs_of
from tree import Example

Result = TypeVar("Result")

MAX_GRADIENT_NORM = 1.0
# Below this, float16 would round small gradients to zero. It is also the scale without a scaler.
SMALLEST_LOSS_SCALE = 1.0
# How far over the base model's the loss on trained examples may end, by chance in a short job.
WORST_RISE = 1.0


class Stepper:
    def __init__(
        self,
        model: Any,
        precision: Precision,
        most_tokens: int,
        may_recompute: bool = False,
        shared: bool = True,
        notice: Callable[[str], None] = print,
        dpo: dict[str, float] | None = None,
        muon: bool = False,
    ) -> None:
        """With `dpo`, examples come in pairs, and the initial weights are the reference model."""
        self.model = model
        self.precision = precision
        self.notice = notice
        self.budgets = budgets(model, precision, most_tokens, may_recompute) if shared else iter([])
        self.budget = next(self.budgets, None)
        if may_recompute and not shared:
            model.activation_checkpointing_enable({"use_reentrant": False})
        self.parameters = list(trainable(model).values())
        ranks.copy_first(self.parameters)
        self.preference = Preference(model, precision, **dpo) if dpo else None
        self.details: dict[str, float] = {}  # other metrics of the last step or validation
        self.optimizer: torch.optim.Optimizer = (
            Muon(self.parameters)
            if muon
            else torch.optim.AdamW(self.parameters, weight_decay=0.0, fused=True)
        )
        self.scaler = precision.scaler()
        self.overflows = 0  # how often the last step was taken again at half the loss scale

    def step(self, number: int, examples: Sequence[Example], rate: float, seed: int = 0) -> Loss:
        self.optimizer.param_groups[0]["lr"] = rate
        self.overflows = 0
        while True:
            loss = self.backward(examples, seed)
            self.scaler.unscale_(self.optimizer)
            norm = torch.nn.utils.clip_grad_norm_(self.parameters, MAX_GRADIENT_NORM)
            if not math.isfinite(loss.total):
                raise self._not_finite(number)
            if norm.isfinite():
                break
            # The scaler would skip the step, and its examples would never be learned.
            if self.scaler.get_scale() <= SMALLEST_LOSS_SCALE:
                raise self._not_finite(number)
            self.scaler.update(self.scaler.get_scale() / 2)
            self.overflows += 1
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return loss

    def backward(self, examples: Sequence[Example], seed: int = 0) -> Loss:
        """Leaves the whole step's gradient on every rank."""
        self.model.train()
        loss = self._mean_loss(examples, seed)
        ranks.sum_gradients(self.parameters)
        return loss

    @torch.no_grad()
    def validation_loss(self, number: int, examples: Sequence[Example]) -> float:
        self.model.eval()
        loss = self._mean_loss(examples, 0).total
        if not math.isfinite(loss):
            raise self._not_finite(number)
        return loss

    def check_not_diverged(self, trained_on: Sequence[Example]) -> None:
        """Clipping keeps a diverged run's loss finite, so it would end as if it had learned."""
        wanted = sorted(example for example in trained_on if sum(example.weights) > 0)
        targets = max(1, sum(len(example.weights) for example in wanted))

        def loss() -> float:
            return -sum(example_scores(self.model, wanted, self.budget, self.precision)) / targets

        self.model.eval()
        with self.model.disable_adapter():
            base = self.within_memory(loss)
        if not (tuned := self.within_memory(loss)) <= base + WORST_RISE:
            raise Failure(
                f"Training diverged: on traces that it learned from, the loss is {tuned:.2f}, and "
                f"the base model's {base:.2f}. No adapter was written. "
                "Lower training.learning_rate."
            )

    def _mean_loss(self, examples: Sequence[Example], seed: int) -> Loss:
        scale = self.scaler.scale(torch.ones((), device=self.precision.device)).item()
        if self.preference:
            return self._pair_loss(self.preference, examples, scale)
        # Divide by the whole step's weight, or the loss would depend on how the step is split up.
        # GRPO's weights have signs, and may well add up to 0.
        weight = sum(sum(map(abs, example.weights)) for example in examples)
        own = self.within_memory(lambda: self._loss(ranks.share(examples), scale / weight), seed)
        total, tokens = ranks.total([own.total, own.tokens], self.precision.device)
        return Loss(total / weight, int(tokens))

    def _loss(self, examples: Sequence[Example], scale: float) -> Loss:
        if self.budget is None:
            return unshared_loss(self.model, examples, self.precision, scale)
        return shared_loss(self.model, examples, self.budget, scale)

    def _pair_loss(self, preference: Preference, examples: Sequence[Example], scale: float) -> Loss:
        pairs = pairs_of(examples)
        own = self.within_memory(
            lambda: preference.loss(ranks.part(pairs), pairs, self.budget, scale)
        )
        total, tokens, right = ranks.total(list(own), self.precision.device)
        self.details = {"ranked_right": right / len(pairs)}
        return Loss(total, int(tokens))

    def within_memory(self, work: Callable[[], Result], seed: int = 0) -> Result:
        """Runs `work`, and each time that memory runs out, runs it again with a smaller budget."""
        while True:
            self.optimizer.zero_grad()
            torch.manual_seed(seed + ranks.own())  # a resumed job draws the same dropout masks
            try:
                return work()
            except Exception as error:
                if not is_out_of_memory(error) or not (smaller := next(self.budgets, None)):
                    raise
            self.budget = smaller
            self.notice(f"Memory ran out, so the step is taken again with {smaller}.")
            gc.collect()  # the failed attempt's activations are in reference cycles
            torch.cuda.empty_cache()

    def _not_finite(self, number: int) -> Failure:
        cure = "Lower training.learning_rate."
        if number <= 1:
            cure = "Nothing had been learned yet, so check the weights that the job starts from."
        if self.precision.needs_scaler:
            cure += (
                " If that is not it, this model overflows fp16: use another, or a GPU with bf16."
            )
        return Failure(
            f"The loss or its gradient is not finite at step {number}. Earlier checkpoints are "
            f"kept, and no adapter was written. {cure}"
        )

"""Decision accuracy: does the model begin a call exactly where one is needed?"""

import math
from typing import Any

import ranks
from loss import example_scores
from stepper import Stepper
from tree import Example

THRESHOLD = 0.5


def measure_decisions(stepper: Stepper, asked: dict[str, Any]) -> dict[str, float]:
    """`asked` is decisions.json: prompts, and `opener`, the tokens with which a call begins."""
    opener, points = asked["opener"], sorted(asked["points"], key=lambda point: point["prompt"])
    own = ranks.part(points)
    examples = [Example(point["prompt"] + opener, [1.0] * len(opener)) for point in own]
    stepper.model.eval()
    scores = stepper.within_memory(
        lambda: example_scores(stepper.model, examples, stepper.budget, stepper.precision)
    )

    def recall_and_chance(due: bool) -> list[float]:
        chances = [math.exp(s) for s, p in zip(scores, own, strict=True) if p["due"] == due]
        sums = [sum((chance > THRESHOLD) == due for chance in chances), sum(chances)]
        count = sum(point["due"] == due for point in points)
        return [value / count for value in ranks.total(sums, stepper.precision.device)]

    (hits, when_due), (passes, when_not) = recall_and_chance(True), recall_and_chance(False)
    return {
        "decision_accuracy": (hits + passes) / 2,
        "call_chance_when_due": when_due,
        "call_chance_when_not": when_not,
    }

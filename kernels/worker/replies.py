"""Answers the evaluation prompts sent with a remote job, for scoring without the weights."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from failures import is_out_of_memory
from methods import Methods
from precision import Precision


def write_replies(
    model: Any,
    precision: Precision,
    shared: bool,
    asked: dict[str, Any],
    stopped: Callable[[], bool],
) -> dict[str, Any] | None:
    """Each prompt's replies from the model without and with its adapter. None if stopped."""
    methods = Methods()
    size, prompts = asked["batch_size"], asked["prompts"]
    replies: dict[str, list[Any]] = {"base": [], "tuned": []}
    for name, rows in replies.items():
        methods.use_model(model, precision, shared)  # this drops the other model's KV cache
        with model.disable_adapter() if name == "base" else nullcontext():
            while len(rows) < len(prompts):
                if stopped():
                    return None
                try:
                    rows += _reply_to(methods, prompts[len(rows) : len(rows) + size], asked)
                except Exception as error:
                    if size == 1 or not is_out_of_memory(error):
                        raise
                    size //= 2
    return {"format": 1, "label": asked["label"], **replies}


def _reply_to(methods: Methods, prompts: list[list[int]], asked: dict[str, Any]) -> list[Any]:
    """Three greedy replies to each prompt: unconstrained, forced to call, and forbidden to call.

    `opener` is the tokens with which a call begins. With its log-probability and these replies,
    any decision threshold can be applied later.
    """
    opener = asked["opener"]
    scores = methods.score(prompts, [opener] * len(prompts))
    free = _greedy(methods, [(prompt, [], False) for prompt in prompts], asked)
    rows = [
        {"opener_score": sum(score), "free": ids, "opened": ids, "barred": ids}
        for score, ids in zip(scores, free, strict=True)
    ]
    again = [(row, "opened") for row, ids in enumerate(free) if ids[: len(opener)] != opener]
    again += [(row, "barred") for row, ids in enumerate(free) if ids[0] == opener[0]]
    starts = [(prompts[row], opener * (kind == "opened"), kind == "barred") for row, kind in again]
    for (row, kind), ids in zip(again, _greedy(methods, starts, asked), strict=True):
        rows[row][kind] = ids
    return rows


def _greedy(
    methods: Methods, starts: list[tuple[list[int], list[int], bool]], asked: dict[str, Any]
) -> list[list[int]]:
    """Each start is a prompt, the reply's first tokens, and whether a call is forbidden."""
    written = [list(first) for _, first, _ in starts]
    rows = list(range(len(starts)))
    while rows:
        choices = methods.likeliest([starts[r][0] + written[r] for r in rows], [2] * len(rows))
        for row, [((best, _), (second, _))] in zip(rows, choices, strict=True):
            barred = starts[row][2] and not written[row] and best == asked["opener"][0]
            written[row].append(second if barred else best)
        rows = [
            row
            for row in rows
            if written[row][-1] != asked["end_token"]
            and len(written[row]) < asked["max_new_tokens"]
        ]
    return written

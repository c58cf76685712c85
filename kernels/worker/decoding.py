"""Next-token logits and reply scores, with a KV cache that later requests reuse."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from layers import KeysAndValues, Pass, logits_of, run_layers
from loss import LOGIT_ROWS, reply_scores
from precision import Precision
from tree import Example, Tree

TOKENS_A_PASS = 2048
# Cache rows beyond those that the current request needs. When they fill, the older half is dropped.
SPARE_NODES = 4096
ROOT = -1


class TreeDecoder:
    """Caches each prefix's keys, values and last hidden state. A node's place is its cache row."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self._forget()

    def _forget(self) -> None:
        self._places: dict[tuple[int, int], int] = {}  # (parent's place, token) -> place
        self._stores: dict[Any, Tensor] = {}
        self._room = 0
        self._requests = 0
        self._last_used = torch.zeros(0, dtype=torch.long)  # each place's latest request

    def next_logits(self, sequences: Sequence[list[int]]) -> Tensor:
        return self.last_logits(sequences, [1] * len(sequences))

    def last_logits(self, sequences: Sequence[list[int]], counts: Sequence[int]) -> Tensor:
        """The logits after each of a sequence's last `count` tokens, one sequence after another."""
        return logits_of(self.model, self._hidden(sequences, counts))

    def scores(self, prompts: Sequence[list[int]], replies: Sequence[list[int]]) -> list[Tensor]:
        sequences = [prompt + reply[:-1] for prompt, reply in zip(prompts, replies, strict=True)]
        hidden = self._hidden(sequences, [len(reply) for reply in replies]).split(LOGIT_ROWS)
        tokens = torch.tensor([[token] for ids in replies for token in ids]).to(self.model.device)
        scores = [
            logits_of(self.model, rows).log_softmax(-1, torch.float32).gather(1, wanted)
            for rows, wanted in zip(hidden, tokens.split(LOGIT_ROWS), strict=True)
        ]
        return list(torch.cat(scores)[:, 0].split([len(reply) for reply in replies]))

    def _hidden(self, sequences: Sequence[list[int]], counts: Sequence[int]) -> Tensor:
        tree = Tree.of([Example(ids, []) for ids in sequences])
        nodes = [n for path, count in zip(tree.paths, counts, strict=True) for n in path[-count:]]
        try:
            places = self._fill(tree)
        except Exception:
            self._forget()  # rows may be half filled, and a smaller batch may need their memory
            raise
        return self._stores["hidden"][places[nodes]]

    def _fill(self, tree: Tree) -> Tensor:
        """Computes the nodes that the cache lacks, and gives every node's place."""
        places, new = self._find(tree)
        if len(self._places) + len(new) > self._room:
            self._make_room(places)
            places, new = self._find(tree)
        on_device = torch.tensor(places, device=self.model.device)
        missing = (on_device >= len(self._places)).nonzero()[:, 0].cpu()
        for start in range(0, len(missing), TOKENS_A_PASS):
            self._compute(tree, missing[start : start + TOKENS_A_PASS], on_device)
        self._places |= new
        self._requests += 1
        self._last_used[on_device.cpu()] = self._requests
        return on_device

    def _find(self, tree: Tree) -> tuple[list[int], dict[tuple[int, int], int]]:
        """Each node's place, and the places that are yet to be filled."""
        places: list[int] = []
        new: dict[tuple[int, int], int] = {}
        path = [ROOT]
        for token, depth in zip(tree.tokens, tree.depths, strict=True):
            edge = (path[depth], token)
            place = self._places.get(edge)
            if place is None:
                place = new[edge] = len(self._places) + len(new)
            path[depth + 1 :] = [place]
            places.append(place)
        return places, new

    def _make_room(self, places: list[int]) -> None:
        """Keeps `places` and the most recently used, whose rows may be waiting for a tool."""
        needed = [place for place in places if place < len(self._places)]
        self._last_used[needed] = self._requests + 1
        # A parent is as recent as its child and has a lower place, so it is never dropped first.
        by_age = self._last_used[: len(self._places)].argsort(descending=True, stable=True)
        kept = sorted(by_age[: len(needed) + SPARE_NODES // 2].tolist())
        self._room = len(places) + SPARE_NODES
        moved = {ROOT: ROOT} | {old: new for new, old in enumerate(kept)}
        for name in self._stores:  # one at a time, so that the cache is never held twice
            old = self._stores[name]
            self._stores[name] = old.new_empty(self._room, *old.shape[1:])
            self._stores[name][: len(kept)] = old[kept]
        self._last_used = torch.nn.functional.pad(
            self._last_used[kept], (0, self._room - len(kept))
        )
        self._places = {
            (moved[parent], token): moved[place]
            for (parent, token), place in self._places.items()
            if place in moved
        }

    def _compute(self, tree: Tree, nodes: Tensor, places: Tensor) -> None:
        own = places[nodes]

        def store(name: Any, rows: Tensor) -> Tensor:
            if name not in self._stores:
                self._stores[name] = rows.new_empty(self._room, *rows.shape[1:])
            return self._stores[name].index_copy_(0, own, rows)

        def recall(layer: int, key: Tensor, value: Tensor) -> KeysAndValues:
            return store(("key", layer), key), store(("value", layer), value)

        work = Pass(tree, nodes, torch.arange(len(nodes)), recall, places)
        store("hidden", run_layers(self.model, work)[0])


class PlainDecoder:
    """One sequence after another, for architectures that don't support prefix trees."""

    def __init__(self, model: Any, precision: Precision) -> None:
        self.model = model
        self.precision = precision
        self._caches: dict[tuple[int, ...], Any] = {}

    def next_logits(self, sequences: Sequence[list[int]]) -> Tensor:
        earlier, self._caches = self._caches, {}
        logits = {}
        for ids in dict.fromkeys(map(tuple, sequences)):
            cache = earlier.pop(ids[:-1], None)
            tokens = torch.tensor([ids if cache is None else ids[-1:]], device=self.model.device)
            with self.precision.autocast():
                output = self.model(
                    input_ids=tokens, past_key_values=cache, use_cache=True, logits_to_keep=1
                )
            self._caches[ids], logits[ids] = output.past_key_values, output.logits[0, -1].clone()
        return torch.stack([logits[tuple(ids)] for ids in sequences])

    def scores(self, prompts: Sequence[list[int]], replies: Sequence[list[int]]) -> list[Tensor]:
        return [
            reply_scores(self.model, prompt + reply, len(reply), self.precision)
            for prompt, reply in zip(prompts, replies, strict=True)
        ]

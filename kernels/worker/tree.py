"""Merges examples into prefix trees, so that tokens which they share are computed once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


class Example(NamedTuple):
    """Token ids. The last len(weights) of them are the targets: the tokens that are learned."""

    ids: list[int]
    weights: list[float]


class Target(NamedTuple):
    """`token` should follow `node`. One node can precede several different tokens."""

    node: int
    token: int
    weight: float


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    for depth, (one, other) in enumerate(zip(first, second, strict=False)):
        if one != other:
            return depth
    return min(len(first), len(second))


@dataclass
class Tree:
    """Nodes are numbered depth first, so node q sees node k exactly when k <= q < ends[k]."""

    tokens: list[int] = field(default_factory=list)
    depths: list[int] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)
    owners: list[int] = field(default_factory=list)  # each target's example
    paths: list[list[int]] = field(default_factory=list)  # each example's nodes, in the order given

    @classmethod
    def of(cls, examples: Sequence[Example]) -> "Tree":
        tree = cls(paths=[[] for _ in examples])
        previous: list[int] = []
        path: list[int] = []
        # A last target is only ever predicted, so it needs no node.
        inputs = [ids[:-1] if weights else ids for ids, weights in examples]
        # Taking them in sorted order is what makes the numbering depth first.
        for index in sorted(range(len(inputs)), key=inputs.__getitem__):
            ids, weights = inputs[index], examples[index].weights
            learned = examples[index].ids[-len(weights) :]
            shared, size = shared_length(previous, ids), len(tree.tokens)
            tree._close(path[shared:])
            path = path[:shared] + list(range(size, size + len(ids) - shared))
            tree.tokens += ids[shared:]
            tree.depths += range(shared, len(ids))
            tree.ends += [0] * (len(ids) - shared)
            tree.targets += map(Target, path[len(path) - len(weights) :], learned, weights)
            tree.owners += [index] * len(weights)
            tree.paths[index], previous = path, ids
        tree._close(path)
        return tree

    def _close(self, nodes: Iterable[int]) -> None:
        for node in nodes:
            self.ends[node] = len(self.tokens)

"""Merges examples into prefix trees, so that tokens which they share are computed once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


class Example(NamedTuple):
    """Token ids, the last len(weights) of which are targets."""

    ids: list[int]
    weights: list[float]


class Target(NamedTuple):
    """`token` should follow `node`. One node can precede several different tokens."""

    node: int
    token: int
    weight: float
    example: int


@dataclass
class Tree:
    """Nodes are numbered depth first, so node q sees node k exactly when k <= q < ends[k]."""

    tokens: list[int] = field(default_factory=list)
    depths: list[int] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)
    leaves: dict[int, int] = field(default_factory=dict)  # example -> its last node
    path: list[int] = field(default_factory=list)  # the nodes of the newest example

    def shared_length(self, ids: Sequence[int]) -> int:
        for depth, (node, token) in enumerate(zip(self.path, ids, strict=False)):
            if self.tokens[node] != token:
                return depth
        return min(len(self.path), len(ids))

    def add(self, index: int, example: Example) -> None:
        """Examples must come sorted by their ids: that is what makes the numbering depth first."""
        ids, weights = example
        del self.path[self.shared_length(ids) :]
        for depth in range(len(self.path), len(ids)):
            self.path.append(len(self.tokens))
            self.tokens.append(ids[depth])
            self.depths.append(depth)
            self.ends.append(0)
        for node in self.path:
            self.ends[node] = len(self.tokens)
        for position, weight in enumerate(weights, start=len(ids) - len(weights)):
            self.targets.append(Target(self.path[position - 1], ids[position], weight, index))
        self.leaves[index] = self.path[-1]


def pack(examples: Sequence[Example], budget: float) -> Iterator[Tree]:
    """Trees of at most `budget` nodes. An example that is longer gets a tree to itself."""
    tree = Tree()
    for index, example in sorted(enumerate(examples), key=lambda item: item[1].ids):
        added = len(example.ids) - tree.shared_length(example.ids)
        if tree.tokens and len(tree.tokens) + added > budget:
            yield tree
            tree = Tree()
        tree.add(index, example)
    if tree.tokens:
        yield tree

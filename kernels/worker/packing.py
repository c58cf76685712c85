"""Splits a step's examples into trees that fit a token budget, repeating as little as it can."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, groupby, pairwise
from typing import NamedTuple

from tree import Example, Tree, shared_length

# A trunk is a prefix that several trees share, such as the tool list. It gets a pass of its own,
# which is worth it only from this length.
SHORTEST_TRUNK = 128


class Forest(NamedTuple):
    """Trees whose first `trunk` nodes are the same, and are computed once for them all."""

    trunk: int
    trees: list[Tree]


def pack(examples: Sequence[Example], budget: int) -> Iterator[Forest]:
    """A conversation is never split, so a long one may take its tree over the budget.

    So may a long trunk, since each tree is allowed at least half a budget beyond it.
    """
    loose = []
    ordered = sorted(examples, key=lambda example: example.ids)
    for family in _runs(ordered, lambda earlier: min(SHORTEST_TRUNK, len(earlier.ids))):
        conversations = _runs(family, lambda earlier: len(earlier.ids))
        if len(conversations) == 1 or _added([], family) <= budget:
            loose.append(family)
            continue
        first_targets = [len(ids) - len(weights) - 1 for ids, weights in family]
        trunk = min(shared_length(family[0].ids, family[-1].ids), *first_targets)
        yield Forest(trunk, _fill(conversations, max(budget, trunk + budget // 2)))
    if loose:
        yield Forest(0, _fill(loose, budget))


def pack_groups(groups: Sequence[Sequence[Example]], budget: int) -> Iterator[Forest]:
    """Keeps the groups in their order, and each in one tree, even if that is over the budget."""
    families: list[list[list[Example]]] = []
    for group in groups:
        if not families or shared_length(families[-1][-1][0].ids, group[0].ids) < SHORTEST_TRUNK:
            families.append([])
        families[-1].append(list(group))

    def fits(family: list[list[Example]]) -> bool:
        return len(family) == 1 or _added([], list(chain(*family))) <= budget

    for loose, neighbours in groupby(families, fits):
        if loose:
            yield Forest(0, _fill(list(chain(*neighbours)), budget))
            continue
        for family in neighbours:
            trunk = min(
                min(shared_length(family[0][0].ids, ids), len(ids) - len(weights) - 1)
                for ids, weights in chain(*family)
            )
            yield Forest(trunk, _fill(family, max(budget, trunk + budget // 2)))


def computed_tokens(forest: Forest) -> int:
    return forest.trunk + sum(len(tree.tokens) - forest.trunk for tree in forest.trees)


def _runs(ordered: list[Example], enough: Callable[[Example], int]) -> list[list[Example]]:
    """Groups neighbouring examples, as long as each shares `enough` tokens with the one before."""
    runs: list[list[Example]] = []
    for example in ordered:
        if runs and shared_length(runs[-1][-1].ids, example.ids) >= enough(runs[-1][-1]):
            runs[-1].append(example)
        else:
            runs.append([example])
    return runs


def _added(previous: list[int], run: list[Example]) -> int:
    """The nodes that a run adds to a tree whose last example was `previous`."""
    earlier = [previous, *(ids for ids, _ in run[:-1])]
    return sum(len(b.ids) - shared_length(a, b.ids) for a, b in zip(earlier, run, strict=True))


def _fill(runs: list[list[Example]], budget: int) -> list[Tree]:
    """As few trees as the budget allows, of even size, since the largest sets peak memory."""
    alone = [_added([], run) for run in runs]
    joined = [_added(earlier[-1].ids, run) for earlier, run in pairwise(runs)]

    def starts(limit: int) -> list[int]:
        found, size = [0], alone[0]
        for number, added in enumerate(joined, start=1):
            size += added
            if size > limit:
                found.append(number)
                size = alone[number]
        return found

    fewest = len(starts(budget))
    tightest = bisect_left(range(budget), True, key=lambda limit: len(starts(limit)) <= fewest)
    spans = pairwise([*starts(tightest), len(runs)])
    return [Tree.of(list(chain(*runs[start:stop]))) for start, stop in spans]

import pytest
import torch

from attention import find_blocks
from packing import pack
from tiny import branching_examples
from tree import Example, Tree


def fan(branches, trunk=200, own=20):
    return [Example([1] * trunk + [2 + n] * own, [1.0] * 5) for n in range(branches)]


def test_a_tree_holds_each_distinct_prefix_once():
    examples = branching_examples(1, 30)
    prefixes = {tuple(ids[:end]) for ids, _ in examples for end in range(1, len(ids))}
    assert len(Tree.of(examples).tokens) == len(prefixes)


def test_pitfall_3_the_end_token_is_a_target_even_when_it_is_the_pad_token():
    tree = Tree.of([Example([1, 5, 6, 2], [1.0] * 3), Example([1, 7, 2], [1.0] * 2)])
    learned = [(tree.tokens[node], token) for node, token, _ in tree.targets]
    assert learned == [(1, 5), (5, 6), (6, 2), (1, 7), (7, 2)]


@pytest.mark.parametrize("seed", range(5))
def test_trees_keep_to_the_budget_and_lose_no_target(seed):
    examples = branching_examples(seed, 30)
    trees = [tree for forest in pack(examples, 24) for tree in forest.trees]
    assert all(len(tree.tokens) <= max(24, *map(len, tree.paths)) for tree in trees)
    weights = sorted(target.weight for tree in trees for target in tree.targets)
    assert weights == sorted(weight for example in examples for weight in example.weights)


def test_a_trunk_is_computed_once_however_many_trees_it_has():
    [forest] = pack(fan(100), 400)
    assert forest.trunk == 200 and max(len(tree.tokens) for tree in forest.trees) <= 400
    assert sum(len(tree.tokens) - forest.trunk for tree in forest.trees) == 100 * 19


def test_the_turns_of_one_conversation_are_never_parted():
    turns = [Example(list(range(length)), [1.0]) for length in (50, 300, 900)]
    [forest] = pack(turns, 100)
    assert [len(tree.tokens) for tree in forest.trees] == [899]


def test_attention_grows_with_the_branches_and_not_their_square():
    def scores(branches):
        tree = Tree.of(fan(branches))
        ends, depths = torch.tensor(tree.ends), torch.tensor(tree.depths)
        blocks = find_blocks(ends, depths, torch.arange(len(ends)), None, torch.zeros(1))
        return sum(len(keys) * len(bias) for keys, bias in blocks)

    assert scores(1000) <= 10.5 * scores(100)

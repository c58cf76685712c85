import signal
import weakref

import pytest
import torch

import decoding
from decoding import PlainDecoder, TreeDecoder
from layers import TREE_ARCHITECTURES
from methods import REST_SECONDS, Methods
from tiny import FP32, adapted, branching_examples, tiny_model

pytestmark = pytest.mark.usefixtures("no_gradients")


@pytest.fixture
def no_gradients():
    with torch.no_grad():
        yield


def alone(model, ids):
    return model(input_ids=torch.tensor([ids])).logits[0]


@pytest.mark.parametrize("architecture", TREE_ARCHITECTURES)
@pytest.mark.parametrize("kind", ["tree", "cramped tree", "plain"])
def test_decoding_gives_the_logits_of_each_row_alone(architecture, kind, monkeypatch):
    if kind == "cramped tree":
        monkeypatch.setattr(decoding, "SPARE_NODES", 3)
        monkeypatch.setattr(decoding, "TOKENS_A_PASS", 7)
    model = adapted(tiny_model(architecture)).eval()
    decoder = PlainDecoder(model, FP32) if kind == "plain" else TreeDecoder(model)
    for seed in (3, 4, 3):
        texts = [list(ids) for ids, _ in branching_examples(seed, 4)]
        texts.append(list(texts[0]))
        while texts:
            expected = torch.stack([alone(model, ids)[-1] for ids in texts])
            torch.testing.assert_close(decoder.next_logits(texts), expected, atol=1e-4, rtol=0)
            texts = [[*ids, 3 + row] for row, ids in enumerate(texts) if row != len(texts) // 2]


@pytest.mark.parametrize("shared", [True, False])
def test_scores_are_each_replys_log_probabilities(shared, monkeypatch):
    monkeypatch.setattr(decoding, "LOGIT_ROWS", 5)
    model = tiny_model()
    decoder = TreeDecoder(model) if shared else PlainDecoder(model, FP32)
    pairs = [(ids[: -len(w)], ids[-len(w) :]) for ids, w in branching_examples(2)]
    for (prompt, reply), scores in zip(
        pairs, decoder.scores(*zip(*pairs, strict=True)), strict=True
    ):
        every = alone(model, prompt + reply)[len(prompt) - 1 : -1].log_softmax(-1)
        torch.testing.assert_close(scores, every[range(len(reply)), reply], atol=1e-4, rtol=0)


def test_a_prefix_is_computed_once_across_rows_batches_and_turns(monkeypatch):
    computed, real = [], decoding.run_layers

    def counting(model, work):
        computed.append(len(work.nodes))
        return real(model, work)

    monkeypatch.setattr(decoding, "run_layers", counting)
    monkeypatch.setattr(decoding, "SPARE_NODES", 5)
    decoder, tools = TreeDecoder(tiny_model()), list(range(3, 23))
    decoder.next_logits([[*tools, 4], [*tools, 5]])
    decoder.scores([[*tools, 4]], [[9]])
    decoder.next_logits([[*tools, 4, 9, 8]])
    for token in range(6, 30):  # far more than there is room for
        decoder.next_logits([[*tools, token]])
    assert computed == [22, 2] + [1] * 24
    assert len(decoder._places) <= 22 + 5


def test_a_request_that_fails_leaves_nothing_wrong_in_the_cache():
    model = tiny_model()
    decoder = TreeDecoder(model)
    decoder.next_logits([[3, 4]])
    with pytest.raises(IndexError):
        decoder.next_logits([[3, 4, 5, 10**6]])
    torch.testing.assert_close(decoder.next_logits([[3, 4, 5]])[0], alone(model, [3, 4, 5])[-1])


def test_a_resting_worker_holds_no_model_and_ends_unless_it_is_woken():
    methods, model = Methods(), tiny_model()
    methods.use_model(model, FP32, shared=True)
    methods.likeliest([[1, 2]], [2])
    held = weakref.ref(model)
    del model
    methods.rest()
    seconds_left, _ = signal.getitimer(signal.ITIMER_REAL)
    methods.wake()
    assert held() is None and 0 < seconds_left <= REST_SECONDS
    assert signal.alarm(0) == 0

import signal
import weakref
from unittest.mock import Mock

import pytest
import torch
from peft import IA3Config, LoraConfig, PeftModel, PromptTuningConfig, get_peft_model

import decoding
from decoding import PlainDecoder, TreeDecoder
from failures import Failure
from job_folder import JobFolder
from layers import TREE_ARCHITECTURES
from loading import load_model, trainable
from methods import REST_SECONDS, Methods
from precision import Precision
from replies import write_replies
from tiny import FP32, adapted, branching_examples, tiny_model
from trainer import answer_prompts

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


def test_a_full_cache_keeps_the_rows_that_were_used_last(monkeypatch):
    monkeypatch.setattr(decoding, "SPARE_NODES", 12)
    model = tiny_model()
    decoder, waiting = TreeDecoder(model), [3, 4, 5, 6]
    for ids in ([7] * 9, waiting, [8] * 9):
        decoder.next_logits([ids])
    monkeypatch.setattr(decoding, "run_layers", None)
    torch.testing.assert_close(decoder.next_logits([waiting])[0], alone(model, waiting)[-1])


@pytest.mark.parametrize("shared", [True, False])
def test_a_draft_is_checked_in_one_pass_where_trees_are_taken(shared, monkeypatch):
    monkeypatch.setattr(decoding, "run_layers", Mock(wraps=decoding.run_layers))
    methods, model = Methods(), tiny_model()
    methods.use_model(model, FP32, shared)
    sequences, drafts = [[3, 4, 5], [3, 4], [6]], [[7, 8, 9], [5, 6], []]
    answers = methods.likeliest(sequences, [1, 1, 1], drafts)
    assert decoding.run_layers.call_count == int(shared)
    for ids, draft, rows in zip(sequences, drafts, answers, strict=True):
        best = alone(model, ids + draft * shared)[len(ids) - 1 :].argmax(-1).tolist()
        assert [token for [(token, _)] in rows] == best


def test_a_stop_while_the_prompts_are_answered_is_noted(tmp_path):
    job = JobFolder(tmp_path)
    job.write("prompts.json", {"prompts": [[3]], "batch_size": 1})
    (tmp_path / "cancel").touch()
    answer_prompts(job, adapted(tiny_model()), FP32, shared=True)
    assert "stopped before it had answered" in (tmp_path / "events.jsonl").read_text()


def test_a_jobs_replies_are_written_in_smaller_batches_when_memory_runs_out(monkeypatch):
    model, real = adapted(tiny_model()), decoding.run_layers
    asked = {"prompts": [[3 + row] * 6 for row in range(5)], "batch_size": 4, "label": 0}
    asked |= {"opener": [4], "end_token": 2, "max_new_tokens": 3}

    def written():
        replies = write_replies(model, FP32, True, asked, lambda: False)
        return [row["free"] for row in replies["base"] + replies["tuned"]]

    def cramped(model, work):
        if len(work.nodes) > most:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return real(model, work)

    expected, most = written(), 12
    monkeypatch.setattr(decoding, "run_layers", cramped)
    assert written() == expected
    most = 5
    with pytest.raises(torch.OutOfMemoryError):
        written()


def test_an_adapter_that_is_folded_in_gives_the_same_scores(tmp_path):
    tiny_model().save_pretrained(tmp_path / "base")
    model, methods = adapted(tiny_model()).eval(), Methods()
    model.save_pretrained(tmp_path / "adapter")
    methods.load(str(tmp_path / "base"), "cpu", False, False, str(tmp_path / "adapter"))
    assert not any("lora" in name for name in methods._model.state_dict())
    expected = alone(model, [3, 4, 5])[-1].log_softmax(-1)[6].item()
    assert methods.score([[3, 4, 5]], [[6]]) == [[pytest.approx(expected, abs=1e-4)]]


def lora(targets="all-linear", **options):
    return LoraConfig(r=4, target_modules=targets, task_type="CAUSAL_LM", **options)


def saved_with(folder, config):
    tiny_model().save_pretrained(folder / "base")
    model = get_peft_model(tiny_model(), config)
    for weight in trainable(model).values():
        weight.data += 0.1 * torch.randn_like(weight)
    model.save_pretrained(folder / "adapter", save_embedding_layers=False)
    return str(folder / "base"), str(folder / "adapter")


ADAPTERS = {
    "plain": lora(),
    "q and v": lora(["q_proj", "v_proj"]),
    "v": lora(["v_proj"]),
    "up": lora(["up_proj"]),
    "DoRA": lora(use_dora=True),
    "alphas": lora(alpha_pattern={"v_proj": 32}),
    "ranks": lora(rank_pattern={"v_proj": 8}, alpha_pattern={"v_proj": 16}),
    "biases": lora(lora_bias=True),
    "saved head": lora(modules_to_save=["lm_head"]),
    "IA3": IA3Config(task_type="CAUSAL_LM"),
}


@pytest.mark.parametrize("kind", ADAPTERS)
def test_an_adapter_in_16_bits_gives_pefts_own_logits(tmp_path, monkeypatch, kind):
    half, methods = Precision(torch.device("cpu"), torch.bfloat16), Methods()
    monkeypatch.setattr("methods.choose_precision", lambda *_: half)
    base, adapter = saved_with(tmp_path, ADAPTERS[kind])
    methods.load(base, "cpu", True, False, adapter)
    assert isinstance(methods._decoder, TreeDecoder) == (kind == "plain")
    theirs = PeftModel.from_pretrained(load_model(base, FP32), adapter)
    for ids in ([3, 4, 5], [3, 4, 5, 6]):
        [logits] = methods._decoder.next_logits([ids]).float()
        torch.testing.assert_close(logits, alone(theirs, ids)[-1], atol=0.1, rtol=0)


@pytest.mark.parametrize(
    "config",
    [
        PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2),
        lora(alora_invocation_tokens=[4]),
    ],
)
def test_an_adapter_that_a_cache_would_spoil_is_refused(tmp_path, config):
    base, adapter = saved_with(tmp_path, config)
    with pytest.raises(Failure, match="learned prompt or an activated LoRA"):
        Methods().load(base, "cpu", False, False, adapter)


def test_plain_decoding_computes_only_the_last_tokens_logits():
    model, rows = tiny_model(), []
    model.lm_head.register_forward_hook(lambda _, __, logits: rows.append(logits.shape[1]))
    PlainDecoder(model, FP32).next_logits([[3, 4, 5]])
    assert rows == [1]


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

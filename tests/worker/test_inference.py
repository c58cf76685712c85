import json
import sys

import pytest
import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM

import attention
import gpu_check
import merging
from decoding import PlainDecoder, TreeDecoder
from failures import Failure
from loading import load_model
from tiny import FP32, adapted, branching_examples, tiny_model

IDS = [1, 9, 4, 17, 5]


@pytest.mark.parametrize("architecture", attention.TREE_ARCHITECTURES)
@pytest.mark.parametrize("decoder_class", [TreeDecoder, PlainDecoder])
@torch.no_grad()
def test_decoding_gives_the_logits_of_each_row_alone(architecture, decoder_class):
    model = tiny_model(architecture)
    texts = [list(ids) for ids, _ in branching_examples(3, 5)]
    texts.append(list(texts[0]))
    decoder, rows = decoder_class(model), list(range(len(texts)))
    logits = decoder.begin(texts)
    while rows:
        attention.use_trees(model, False)
        alone = [model(input_ids=torch.tensor([texts[row]])).logits[0, -1] for row in rows]
        torch.testing.assert_close(logits, torch.stack(alone), atol=1e-4, rtol=0)
        rows = rows[:2] + rows[3:] if len(rows) > 2 else rows[1:]
        for row in rows:
            texts[row].append(3 + row)
        if rows:
            logits = decoder.advance(rows, [3 + row for row in rows])


def merge_tiny(folder, four_bit):
    tiny_model().save_pretrained(folder / "base")
    adapted(tiny_model()).save_pretrained(folder / "adapter")
    paths = [str(folder / name) for name in ("base", "adapter", "merged")]
    return merging.merge_adapter(*paths, four_bit, "float32", end_token=7, ids=IDS)


@pytest.mark.parametrize("four_bit", [False, True])
@torch.no_grad()
def test_pitfall_19_merged_weights_are_full_precision_and_keep_the_tuning(tmp_path, four_bit):
    merge_tiny(tmp_path, four_bit)
    assert "quantization_config" not in json.loads((tmp_path / "merged/config.json").read_text())
    merged = AutoModelForCausalLM.from_pretrained(tmp_path / "merged")
    assert {weight.dtype for weight in merged.parameters()} == {torch.float32}
    assert merged.generation_config.eos_token_id == [7, 2]

    ids = torch.tensor([[3, 8, 21, 4, 4, 30]])
    base = load_model(tmp_path / "base", FP32, four_bit)
    untuned = base(ids).logits
    tuned = PeftModel.from_pretrained(base, tmp_path / "adapter")(ids).logits
    torch.testing.assert_close(merged(ids).logits, tuned, atol=1e-4, rtol=0)
    assert (merged(ids).logits - untuned).abs().max() > 0.1


def test_the_merge_check_catches_the_wrong_base(tmp_path, monkeypatch):
    monkeypatch.setattr(merging, "through_nf4", lambda weight: weight)
    with pytest.raises(Failure, match="from those of base plus adapter"):
        merge_tiny(tmp_path, four_bit=True)


def run_gpu_check(monkeypatch, capsys, *args):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(sys, "argv", ["gpu_check.py", "--small", "--steps", "1", *args])
    code = gpu_check.main()
    return code, json.loads(capsys.readouterr().out)


def test_the_gpu_check_passes_at_a_small_size_and_does_not_claim_a_t4(monkeypatch, capsys):
    code, report = run_gpu_check(monkeypatch, capsys)
    assert code == 0, report
    assert (report["device"], report["is_t4"], report["real_shapes"]) == ("CPU", False, False)
    assert list(report["presets"]) == ["t4", "7b"]


def test_the_gpu_check_fails_if_branches_can_see_each_other(monkeypatch, capsys):
    real = attention.tree_blocks

    def causal(tree, device):
        tree.ends = [len(tree.tokens)] * len(tree.tokens)
        return real(tree, device)

    monkeypatch.setattr(attention, "tree_blocks", causal)
    code, report = run_gpu_check(monkeypatch, capsys, "--preset", "t4")
    assert code == 1 and report["presets"]["t4"]["checks"]["tree_gradient"] is False

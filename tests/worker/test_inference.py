import json
import sys

import pytest
import torch

import attention
import gpu_check
from decoding import PlainDecoder, TreeDecoder
from tiny import branching_examples, tiny_model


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

import json
import sys

import torch

import gpu_check
from tiny import let_branches_see_each_other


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
    for preset in report["presets"].values():
        assert (
            preset["speedup"] == preset["traces_per_second"] / preset["unshared_traces_per_second"]
        )


def test_the_gpu_check_fails_if_branches_can_see_each_other(monkeypatch, capsys):
    let_branches_see_each_other(monkeypatch)
    code, report = run_gpu_check(monkeypatch, capsys, "--preset", "t4")
    assert code == 1 and report["presets"]["t4"]["checks"]["tree_gradient"] is False

import json
import sys

import pytest
import torch

import checkpoints
import gpu_check
from tiny import let_branches_see_each_other

pytestmark = pytest.mark.usefixtures("rehearsing_a_t4")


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
    assert "| resumes | yes | yes |" in gpu_check.markdown(report)
    for preset in report["presets"].values():
        assert {"resumes", "decodes", "merges"} < set(preset["checks"])
        assert (
            preset["speedup"] == preset["traces_per_second"] / preset["unshared_traces_per_second"]
        )


def test_the_gpu_check_fails_if_branches_see_each_other_or_nothing_is_restored(monkeypatch, capsys):
    monkeypatch.setattr(checkpoints.Checkpoints, "restore", lambda *_: 0)
    let_branches_see_each_other(monkeypatch)
    code, report = run_gpu_check(monkeypatch, capsys, "--preset", "t4")
    checks = report["presets"]["t4"]["checks"]
    assert (code, checks["tree_gradient"], checks["resumes"]) == (1, False, False)
    assert "| passed | **no** |" in gpu_check.markdown(report)

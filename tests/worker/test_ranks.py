import os
import subprocess
import sys
import time

import psutil
import pytest
import torch
from safetensors.torch import load_file

import rank_gradient
import train
import trainer
from failures import Failure
from job_folder import JobFolder
from precision import choose_precision
from tiny import events, tiny_job

# What is already there leads to the fork server.
PATHS = filter(None, [os.path.dirname(train.__file__), os.getenv("PYTHONPATH")])
ENV = {**os.environ, "PYTHONPATH": os.pathsep.join(PATHS)}


def test_two_ranks_give_one_ranks_gradient_with_unequal_shares_of_targets(tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    command = [*torchrun, "--nproc-per-node=2", rank_gradient.__file__, tmp_path]
    subprocess.run(command, env=ENV, check=True, timeout=300)
    for case in rank_gradient.CASES:
        alone = rank_gradient.gradient_of(case)
        first, second = (load_file(tmp_path / f"{case}-{rank}") for rank in (0, 1))
        assert first["targets"] != second["targets"]
        assert first["targets"] + second["targets"] == alone["targets"]
        assert torch.equal(first["gradient"], second["gradient"])
        gap = (first["gradient"] - alone["gradient"]).abs().max()
        print(f"{case}: {first['targets']} and {second['targets']} targets, gap {gap:.1e}")
        assert gap < 1e-4 and gap < 1e-4 * alone["gradient"].abs().max()
        assert abs(first["loss"] - alone["loss"]) < 1e-5


def test_two_ranks_finish_one_ranks_job_and_listen_on_loopback_only(tmp_path, monkeypatch):
    alone, options = tiny_job(tmp_path / "alone", steps=40, dropout=0)
    trainer.run_job(alone, options)
    job, options = tiny_job(tmp_path / "a folder", steps=40, dropout=0)
    monkeypatch.setattr(job, "cancel_requested", lambda: len(events(job, "step")) == 3)
    trainer.run_job(job, options)

    flags = [f"--weights={options.weights}", "--device=cpu", "--processes=2"]
    # The test watches this process's sockets, so it must not hand its work to the fork server.
    monkeypatch.delenv("TEST_FORK_SERVER", raising=False)
    torchrun = psutil.Popen([sys.executable, train.__file__, job.path, *flags])
    addresses = set()
    while torchrun.poll() is None:
        try:
            for process in [torchrun, *torchrun.children()]:
                listening = [c for c in process.net_connections() if c.status == "LISTEN"]
                addresses |= {connection.laddr.ip for connection in listening}
        except psutil.Error:
            pass
        if job.path.name == "a folder" and len(events(job, "step")) > 3:
            job = JobFolder(job.path.rename(tmp_path / "renamed while it runs"))
        time.sleep(0.1)
    assert torchrun.returncode == 0, (job.path / "worker.log").read_text()
    assert addresses and addresses <= {"127.0.0.1", "::1"}
    assert [(e["step"], e["ranks"]) for e in events(job, "started")] == [(0, 1), (3, 2)]
    losses = [[event["loss"] for event in events(each, "step")] for each in (job, alone)]
    assert losses[0] == pytest.approx(losses[1], abs=1e-3)


def test_more_ranks_than_cards_names_the_setting(monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "1")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (7, 5))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.raises(Failure, match="Set launcher.processes to 1"):
        choose_precision()

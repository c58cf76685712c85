"""What a bundle does around its worker, with a few lines in the worker's place."""

import json
import site
import sys
import zipfile
from argparse import Namespace

import pytest

import environment
from run_bundle import Run

KILL = "os.kill(os.getpid(), 9)"
FINISH = "os.mkdir('adapter')"
FAIL = """print('{"type": "failed", "message": "Mine"}', file=open('events.jsonl', 'a')); exit(1)"""


def events_of(worker, folder, monkeypatch):
    found = json.dumps({"python": sys.executable})
    with zipfile.ZipFile(folder / "bundle.zip", "w") as bundle:
        spec = {"job": "id", "model": {}, "flags": [], "seconds": None}
        bundle.writestr("bundle.json", json.dumps(spec))
        bundle.writestr("job/events.jsonl", '{"type": "failed", "message": "An earlier run"}\n')
        bundle.writestr("model/weights", "")
        bundle.writestr("environment.json", found)
        bundle.writestr("environment.py", "")
        bundle.writestr("train.py", f"import os, sys; os.chdir(sys.argv[1]); {worker}")
    monkeypatch.setattr(sys, "argv", [str(folder / "bundle.zip")])
    places = {"folder": folder, "outbox": folder, "home": folder, "backup": None}
    Run(Namespace(**places, for_people=True, machine=0)).train()
    return [json.loads(line) for line in (folder / "job/events.jsonl").read_text().splitlines()[3:]]


@pytest.mark.parametrize(
    ("worker", "kind", "said"),
    [
        (KILL, "failed", "killed by signal 9. If memory ran out"),
        ("exit(1)", "failed", "ended with code 1"),  # as torchrun does when a rank is killed
        (FAIL, "failed", "Mine"),
        (f"{FINISH}; {KILL}", "notice", "adapter is finished"),
    ],
)
def test_a_worker_that_dies_leaves_one_reason(worker, kind, said, tmp_path, monkeypatch):
    [event] = events_of(worker, tmp_path, monkeypatch)
    assert event["type"] == kind and said in event["message"]


@pytest.mark.parametrize(("enabled", "seen"), [(True, ["user", "system"]), (False, ["system"])])
def test_the_machines_packages_are_seen_in_pythons_order(enabled, seen, tmp_path, monkeypatch):
    monkeypatch.setattr(site, "ENABLE_USER_SITE", enabled)
    monkeypatch.setattr(site, "getsitepackages", lambda: ["system"])
    monkeypatch.setattr(site, "getusersitepackages", lambda: "user")
    monkeypatch.setattr(environment, "installed", lambda _: "1")
    monkeypatch.setattr(environment.subprocess, "run", lambda *_, **__: None)
    environment.install_beside_torch(tmp_path, "python", [])
    assert next(tmp_path.rglob("host.pth")).read_text().split() == seen

"""A bundle's `__main__`: `python BUNDLE FOLDER` unpacks it, runs its job and leaves the result."""

import argparse
import json
import os
import signal
import subprocess
import sys
import time
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from backup import Backup
from job_folder import JobFolder
from outbox import Outbox, Tail

# How long a cancelled worker has to finish its step and save, before it is killed.
CANCEL_GRACE_SECONDS = 60


class Run:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.folder: Path = options.folder.absolute()
        self.began = time.monotonic()
        with zipfile.ZipFile(sys.argv[0]) as bundle:
            self.spec: dict[str, Any] = json.loads(bundle.read("bundle.json"))
            # Run again in the same folder, the job goes on from where it got to.
            fresh = [n for n in bundle.namelist() if n != "job/events.jsonl" or not self.has(n)]
            bundle.extractall(self.folder, fresh)
        self.job = JobFolder(self.folder / "job")
        (self.job.path / "cancel").unlink(missing_ok=True)
        job_id = self.spec["job"]
        backup = Backup(options.backup, job_id) if options.backup else None
        if backup:
            backup.restore(self.job.path)
        self.outbox = Outbox(options.outbox, self.job.path, job_id, options.for_people, backup)
        self.stopped_at: float | None = None

    def has(self, name: str) -> bool:
        return (self.folder / name).exists()

    def stop(self, *_: Any) -> None:
        self.stopped_at = self.stopped_at or time.monotonic()
        (self.job.path / "cancel").touch()

    def supervise(self, command: list[Any], env: dict[str, str], grace: float) -> int:
        """Runs a program to its end, relaying its log and publishing its checkpoints meanwhile."""
        with (self.job.path / "worker.log").open("ab") as log:
            io: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            child = subprocess.Popen(command, env=env, start_new_session=True, **io)
        try:
            while child.poll() is None:
                limit = self.spec["seconds"]
                if limit and not self.stopped_at and time.monotonic() - self.began > limit:
                    cure = "Resume it, or raise launcher.time_limit_minutes."
                    cure = "Training was over by then." if self.has("job/adapter") else cure
                    self.job.emit("notice", message=f"The job reached its time limit. {cure}")
                    self.stop()
                if self.has("cancel"):
                    self.stop()
                if self.stopped_at and time.monotonic() - self.stopped_at >= grace:
                    if not self.has("job/adapter"):
                        self.job.emit("cancelled")
                    break
                self.outbox.relay()
                self.outbox.publish_checkpoint()
                time.sleep(0.2)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGTERM)
        return child.wait()

    def train(self) -> int:
        if self.has("job/adapter"):
            return 0
        model, found = self.spec["model"], self.folder / "environment.json"
        carried = self.has("model")
        self.job.emit("launched")
        self.job.emit("notice", message="Setting up the machine, which can take some minutes.")
        setup = [sys.executable, self.folder / "environment.py", self.options.home, found]
        setup += [] if carried else [model["id"], model["revision"]]
        if code := self.supervise(setup, dict(os.environ), grace=0):
            if not self.stopped_at:
                log = (self.job.path / "worker.log").read_text(errors="replace").strip()
                cause = " ".join(log.splitlines()[-3:])
                cure = "The machine must reach a Python package index and the Hub."
                self.job.emit("failed", message=f"Setting up failed: {cause} {cure}")
            return code
        paths = json.loads(found.read_text())
        weights = self.folder / "model" if carried else paths["weights"]
        command = [paths["python"], self.folder / "train.py", self.job.path, f"--weights={weights}"]
        command += [*self.spec["flags"], f"--machine={self.options.machine}"]
        env = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_TOKEN": ""}
        events = Tail(self.job.path / "events.jsonl")
        list(events.lines())
        code = self.supervise(command, env, CANCEL_GRACE_SECONDS)
        if code and not any('"type": "failed"' in line for line in events.lines()):
            self.report_death(code)
        return code

    def report_death(self, code: int) -> None:
        """A worker that is killed can't say so itself."""
        how = f"was killed by signal {-code}" if code < 0 else f"ended with code {code}"
        if self.has("job/adapter"):
            rest = (
                "Its adapter is finished. If its replies are missing, evaluation runs the weights."
            )
            self.job.emit("notice", message=f"The worker {how} after training. {rest}")
        elif not self.stopped_at:
            cure = (
                "If memory ran out, lower training.micro_batch_tokens or turn on "
                "training.gradient_checkpointing. Train again to resume from the last checkpoint."
            )
            self.job.emit("failed", message=f"The worker {how}. {cure}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to unpack and work")
    parser.add_argument("--outbox", type=Path, default=".", help="where archives are left")
    parser.add_argument("--backup", type=Path, help="a folder that outlasts this machine")
    parser.add_argument("--result", default="result.zip", help="the last archive's name")
    parser.add_argument("--home", default=Path.home() / ".cache/tooltutor", help="for packages")
    parser.add_argument("--machine", type=int, default=0, help="this one's number, from 0")
    parser.add_argument("--for-people", action="store_true", help="print events as sentences")
    options = parser.parse_args()
    run = Run(options)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, run.stop)
    try:
        return int(run.train() != 0)
    finally:
        run.outbox.relay()
        run.outbox.publish_result(options.result)


if __name__ == "__main__":
    sys.exit(main())

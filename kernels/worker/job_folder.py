"""Reads and writes a job's folder. It avoids torch's slow import, so the lock is taken at once."""

import fcntl
import json
import os
import shutil
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from failures import Failure
from tree import Example

FORMAT = 1


class JobFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        # Under torchrun only rank 0 writes to the folder, except that any rank may log a failure.
        self.is_main = os.environ.get("RANK", "0") == "0"

    def read(self, name: str) -> Any:
        return json.loads((self.path / name).read_text(encoding="utf-8"))

    def spec(self) -> dict[str, Any]:
        spec: dict[str, Any] = self.read("job.json")
        if spec["format"] != FORMAT:
            raise Failure(f"{self.path} has job format {spec['format']}. Update Tooltutor.")
        return spec

    def examples_of(self, traces: list[str]) -> list[Example]:
        """Read as they are needed: as Python lists, a large job's ids would take gigabytes."""
        examples = []
        with (self.path / "examples.jsonl").open("rb") as lines:
            for offset in (offset for trace in traces for offset in self._offsets[trace]):
                lines.seek(offset)
                row = json.loads(lines.readline())
                examples.append(Example(row["ids"], row["weights"]))
        return examples

    @cached_property
    def _offsets(self) -> dict[str, list[int]]:
        offsets = defaultdict(list)
        with (self.path / "examples.jsonl").open("rb") as lines:
            for line in lines:
                offsets[json.loads(line)["trace"]].append(lines.tell() - len(line))
        return dict(offsets)

    def claim(self) -> bool:
        """Locks the job until this process ends. False if another process has the lock."""
        self._lock = (self.path / "worker.lock").open("a")
        for _ in range(20):  # a watcher takes the lock for an instant to see if it is free
            with suppress(BlockingIOError):
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                with suppress(OSError):  # if the disk is full, the training loop will report it
                    self.write("heartbeat.json", {"pid": os.getpid()})
                return True
            time.sleep(0.05)
        return False

    def emit(self, kind: str, **fields: Any) -> None:
        if not self.is_main and kind != "failed":
            return
        line = json.dumps({"type": kind, "time": time.time(), **fields}, allow_nan=False)
        with (self.path / "events.jsonl").open("a+b") as log:
            if log.tell():
                log.seek(-1, os.SEEK_END)
                if log.read(1) != b"\n":  # the last worker was killed in mid-line
                    log.write(b"\n")
            log.write(line.encode() + b"\n")

    def logged_validation(self, step: int) -> dict[str, Any] | None:
        """The validation that followed the step, the last time that it was taken."""
        found = None
        for line in (self.path / "events.jsonl").read_bytes().splitlines():
            with suppress(ValueError):  # a line that a kill cut short
                event = json.loads(line)
                if event.get("step") == step and event["type"] in ("step", "validation"):
                    event.pop("time", None)
                    found = event if event.pop("type") == "validation" else None
        return found

    def write(self, name: str, value: Any) -> None:
        draft = self.path / f".{name}.draft"
        draft.write_text(json.dumps(value, allow_nan=False))
        draft.replace(self.path / name)

    def cancel_requested(self) -> bool:
        return (self.path / "cancel").exists()


@contextmanager
def whole_folder(path: Path) -> Iterator[Path]:
    """Yields a draft that becomes `path` only when every file in it has reached the disk."""
    draft = path.with_name(f".{path.name}.draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    try:
        yield draft
        for file in draft.iterdir():
            with file.open("rb") as written:
                os.fsync(written.fileno())
        shutil.rmtree(path, ignore_errors=True)
        draft.rename(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)

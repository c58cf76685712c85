"""What a remote job sends back: its log, on standard output, and archives of its tensors."""

import json
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from backup import Backup
from job_folder import JobFolder

# Two checkpoint archives are kept, since the older one may still be downloading.
KEPT = 2


class Tail:
    """Reads the complete lines that were added to a file since the last call."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.offset = 0

    def lines(self) -> Iterator[str]:
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            file.seek(self.offset)
            while (line := file.readline()).endswith(b"\n"):
                self.offset += len(line)
                yield without_token(line[:-1].decode(errors="replace"))


def without_token(text: str) -> str:
    token = os.environ.get("HF_TOKEN")
    return text.replace(token, "HF_TOKEN") if token else text


class Outbox:
    def __init__(
        self, folder: Path, job: Path, job_id: str, for_people: bool, backup: Backup | None
    ) -> None:
        self.folder, self.job, self.job_id, self.for_people = folder, job, job_id, for_people
        self.backup = backup
        self.events, self.log = Tail(job / "events.jsonl"), Tail(job / "worker.log")
        self.events_seen = len(list(self.events.lines()))
        list(self.log.lines())
        self.published = self._newest_checkpoint()
        self.archives: list[Path] = []
        folder.mkdir(parents=True, exist_ok=True)

    def relay(self) -> None:
        for line in self.log.lines():
            print(*line.splitlines(), sep="\n", flush=True)
        for line in self.events.lines():
            # Numbered, since a service may replay its log or lose part of it.
            self.events_seen += 1
            if not self.for_people:
                print(f"[tooltutor] event {self.events_seen} {line}", flush=True)
            elif text := _in_words(line):
                print(text, flush=True)

    def publish_checkpoint(self) -> None:
        newest = self._newest_checkpoint()
        if newest is None or newest == self.published:
            return
        self.published = newest
        step = int(newest.name.removeprefix("step-"))
        with self._noting_failure(f"Checkpoint {step}"):
            try:
                files = ["adapter.safetensors", "optimizer.safetensors", "state.json"]
                if "best" in json.loads((newest / "state.json").read_text()):
                    files.append("best.safetensors")
                archive = self._archive(f"checkpoint-{step}.zip", [newest / name for name in files])
            except FileNotFoundError:
                if newest.exists():
                    raise
                return  # the worker has removed it for a newer one
            self.archives.append(archive)
            if not self.for_people:
                print(f"[tooltutor] checkpoint {step}", flush=True)
            while len(self.archives) > KEPT:
                self.archives.pop(0).unlink(missing_ok=True)
            if self.backup:
                self.backup.keep(archive)

    def publish_result(self, name: str) -> None:
        adapter = self.job / "adapter/adapter_model.safetensors"
        newest = self._newest_checkpoint()
        tensors = [adapter] if adapter.exists() else [*newest.iterdir()] if newest else []
        others = [self.job / "replies.json", self.job / "worker.log"]
        archive = self._archive(name, [*tensors, *(path for path in others if path.exists())])
        if self.backup and tensors:
            with self._noting_failure("The result"):
                self.backup.keep(archive)

    @contextmanager
    def _noting_failure(self, what: str) -> Iterator[None]:
        """A full Drive or a lost bucket must not end training, which is on the local disk."""
        try:
            yield
        except OSError as error:
            message = f"{what} could not be copied ({error}), so it is only on this machine."
            JobFolder(self.job).emit("notice", message=message)
            self.relay()

    def _newest_checkpoint(self) -> Path | None:
        return max(self.job.glob("checkpoints/step-*"), default=None)

    def _archive(self, name: str, files: list[Path]) -> Path:
        # Made on the local disk: a mounted bucket or Drive can't seek.
        with tempfile.TemporaryDirectory(dir=self.job) as scratch:
            draft = Path(scratch, name)
            with zipfile.ZipFile(draft, "w") as archive:
                archive.writestr("result.json", json.dumps({"format": 1, "job": self.job_id}))
                for path in [*files, self.job / "events.jsonl"]:
                    inside = str(path.relative_to(self.job))
                    if path.suffix == ".safetensors":
                        archive.write(path, inside)
                    else:
                        text = path.read_bytes().decode(errors="replace")
                        archive.writestr(inside, without_token(text))
            return Path(shutil.move(draft, self.folder / name, shutil.copyfile))


def _in_words(line: str) -> str | None:
    with suppress(ValueError):  # a line that a kill cut short
        event = json.loads(line)
        wording = {
            "started": "Training on {device} in {precision}, from step {step}.",
            "step": "step {step}: loss {loss:.3f}",
            "validation": "step {step}: validation loss {loss:.3f}",
            "kept": "The adapter of step {step} was the best, and is kept.",
            "notice": "{message}",
            "failed": "The job failed. {message}",
            "cancelled": "Stopped, with a checkpoint. Run this cell again to go on.",
            "done": "Done.",
        }
        return wording.get(event["type"], "").format(**event)
    return None

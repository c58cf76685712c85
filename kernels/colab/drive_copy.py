"""Copies a project's jobs, and the files that its student wrote, to a folder on Google Drive.

The project itself stays on the machine's disk. It needs file locks, links and SQLite, which a
mounted Drive can't be relied on for, and every checkpoint that it deleted would fill Drive's bin.
"""

import hashlib
import json
import math
import shutil
import sys
import tempfile
import threading
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from backup import Backup, progress_of

EVERY_SECONDS = 5
# The digest of each file as `tt init` wrote it. Any other content is the student's.
STARTER = ".starter.json"


def files_in(folder: Path) -> list[Path]:
    """Hidden files are left out: they are drafts, or the keys in .env."""
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return [path for path in paths if not any(part.startswith(".") for part in path.parts)]


def own_files(folder: Path) -> list[Path]:
    others = ("outputs", "deno.json", "deno.lock")
    return [name for name in files_in(folder) if name.parts[0] not in others]


def digest(path: Path) -> str:
    stat = path.stat()
    return _digest(path, stat.st_size, stat.st_ctime_ns)


@cache
def _digest(path: Path, *version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def starter_files(project: Path) -> dict[str, str]:
    return json.loads((project / STARTER).read_text()) if (project / STARTER).exists() else {}


@contextmanager
def noting_starter_files(project: Path) -> Iterator[None]:
    before = set(own_files(project))
    try:
        yield
    finally:
        if made := {str(n): digest(project / n) for n in own_files(project) if n not in before}:
            (project / STARTER).write_text(json.dumps(starter_files(project) | made))


def state_of(job: Path) -> object:
    """A finished job still gains files, such as threshold.json, so it is known by all of them."""
    progress = progress_of(job)
    return progress if progress < math.inf else {name: digest(job / name) for name in files_in(job)}


def copy(name: Path, source: Path, target: Path) -> None:
    (target / name).parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source / name, target / name)


class DriveCopy:
    def __init__(self, project: Path, drive: Path) -> None:
        """Brings back what Drive has, but for files that the student has changed here."""
        self.project, self.drive = project, drive
        self.closed = threading.Event()
        self.backups: dict[Path, Backup] = {}
        # What needs no copy: a job's state or a file's digest on Drive, or else a starter file's.
        self.copied: dict[Path, object] = {Path(n): d for n, d in starter_files(project).items()}
        for name in drive.glob("outputs/**/jobs/tooltutor-*-backup-a.zip"):
            self._restore_job(name.relative_to(drive).with_name(name.name.split("-")[1]))
        for name in own_files(drive):
            self._restore_file(name)
        self.thread = threading.Thread(target=self._keep_copying, daemon=True)
        self.thread.start()

    def close(self) -> None:
        self.closed.set()
        self.thread.join()

    def _backup(self, job: Path) -> Backup:
        return self.backups.setdefault(job, Backup(self.drive / job.parent, job.name))

    def _restore_file(self, name: Path) -> None:
        here, there = self.project / name, digest(self.drive / name)
        if not here.exists() or digest(here) == self.copied.get(name):
            copy(name, self.drive, self.project)
        elif digest(here) != there:
            # Named by its content, so that it replaces no earlier one.
            spare = f"{name}.{there[:6]}.bak"
            shutil.copyfile(self.drive / name, self.drive / spare)
            copy(Path(spare), self.drive, self.project)
            print(f"This machine's {name} is kept. Drive's differed, and is now {spare}.")
        self.copied[name] = there

    def _restore_job(self, job: Path) -> None:
        folder = self.project / job
        was_here = folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
        self._backup(job).restore(folder)
        if not was_here:
            self.copied[job] = state_of(folder)
        with suppress(OSError):
            folder.rmdir()  # only if it is empty, as neither copy was whole

    def _keep_copying(self) -> None:
        failing = is_last = False
        while not is_last:
            is_last = self.closed.wait(EVERY_SECONDS)
            try:
                for spec in self.project.glob("outputs/**/jobs/*/job.json"):
                    self._copy_job(spec.parent.relative_to(self.project))
                self._copy_own_files()
                failing = False
            except OSError as error:
                # A file of the project may go at any time, such as a checkpoint for a newer one.
                is_ours = str(error.filename).startswith(str(self.project))
                if not failing and not (is_ours and isinstance(error, FileNotFoundError)):
                    failing = True
                    cure = "Free some space there, or run the set-up cell again."
                    print(f"Copying to Drive failed ({error}). {cure}", file=sys.stderr)

    def _copy_job(self, job: Path) -> None:
        folder = self.project / job
        state = state_of(folder)
        if not state or state == self.copied.get(job):
            return
        names = [name for name in files_in(folder) if name.parts[0] != "checkpoints"]
        if (folder / "adapter").exists():
            names.append(Path("adapter"))  # for its time, which says which job is the newest
        else:
            newest = max(folder.glob("checkpoints/step-*"))
            names += [path.relative_to(folder) for path in newest.iterdir()]
        with tempfile.NamedTemporaryFile() as draft:
            with zipfile.ZipFile(draft.name, "w") as archive:
                for name in names:
                    archive.write(folder / name, name)
            self._backup(job).keep(Path(draft.name))
        # So that the next machine asks for this very job, whatever GPU it has.
        self._copy_file(Path("config.yaml"))
        self.copied[job] = state

    def _copy_own_files(self) -> None:
        for name in own_files(self.project):
            if digest(self.project / name) != self.copied.get(name):
                self._copy_file(name)

    def _copy_file(self, name: Path) -> None:
        content = digest(self.project / name)  # first, as it may change during the copy
        copy(name, self.project, self.drive)
        self.copied[name] = content

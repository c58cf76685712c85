"""Copies a project's jobs, and the files that its student wrote, to a folder on Google Drive.

The project itself stays on the machine's disk. It needs file locks, links and SQLite, which a
mounted Drive can't be relied on for, and every checkpoint that it deleted would fill Drive's bin.
"""

import shutil
import sys
import tempfile
import threading
import zipfile
from contextlib import suppress
from pathlib import Path

from backup import Backup, progress_of

EVERY_SECONDS = 5


def files_in(folder: Path) -> list[Path]:
    """Hidden files are left out: they are drafts, or the keys in .env."""
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return [path for path in paths if not any(part.startswith(".") for part in path.parts)]


def copy(name: Path, source: Path, target: Path) -> None:
    (target / name).parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source / name, target / name)


class DriveCopy:
    def __init__(self, project: Path, drive: Path, is_new: bool) -> None:
        """Brings back what Drive has. A project that was already here keeps its own files."""
        self.project, self.drive = project, drive
        self.closed = threading.Event()
        self.backups: dict[Path, Backup] = {}
        # A job's progress, or a file's time, when it was last copied.
        self.copied: dict[Path, float] = {}
        for name in files_in(drive):
            if name.match("jobs/tooltutor-*-backup-a.zip"):
                self._restore_job(name.with_name(name.name.split("-")[1]))
            elif is_new and name.parts[0] != "outputs":
                copy(name, drive, project)
                self.copied[name] = (project / name).stat().st_mtime
        self.thread = threading.Thread(target=self._keep_copying, daemon=True)
        self.thread.start()

    def close(self) -> None:
        self.closed.set()
        self.thread.join()

    def _backup(self, job: Path) -> Backup:
        return self.backups.setdefault(job, Backup(self.drive / job.parent, job.name))

    def _restore_job(self, job: Path) -> None:
        folder = self.project / job
        was_here = folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
        self._backup(job).restore(folder)
        if not was_here:
            self.copied[job] = progress_of(folder)
        with suppress(OSError):
            folder.rmdir()  # only if it is empty, as neither copy was whole

    def _keep_copying(self) -> None:
        failing = False
        while not self.closed.wait(EVERY_SECONDS):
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
        progress = progress_of(folder)
        if progress <= self.copied.get(job, 0):
            return
        names = [name for name in files_in(folder) if name.parts[0] != "checkpoints"]
        if not (folder / "adapter").exists():
            newest = max(folder.glob("checkpoints/step-*"))
            names += [path.relative_to(folder) for path in newest.iterdir()]
        with tempfile.NamedTemporaryFile() as draft:
            with zipfile.ZipFile(draft.name, "w") as archive:
                for name in names:
                    archive.write(folder / name, name)
            self._backup(job).keep(Path(draft.name))
        # So that the next machine asks for this very job, whatever GPU it has.
        copy(Path("config.yaml"), self.project, self.drive)
        self.copied[job] = progress

    def _copy_own_files(self) -> None:
        made_at = (self.project / "deno.json").stat().st_mtime  # `tt init` writes it last
        for name in files_in(self.project):
            if name.parts[0] in ("outputs", "deno.json", "deno.lock"):
                continue
            changed_at = (self.project / name).stat().st_mtime
            if changed_at > self.copied.get(name, made_at):
                copy(name, self.project, self.drive)
                self.copied[name] = changed_at

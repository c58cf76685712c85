"""Copies of a job's progress in a folder that outlasts the machine, such as one on Google Drive.

A file that is deleted from Drive goes to its bin, where it still takes space. So none is deleted:
two files are written over in turn, and if a copy is cut short the other one is whole.
"""

import math
import os
import shutil
import tempfile
import time
import zipfile
from pathlib import Path


def progress_of(job: Path) -> float:
    if (job / "adapter").exists():
        return math.inf
    steps = (int(path.name.removeprefix("step-")) for path in job.glob("checkpoints/step-*"))
    return max(steps, default=0)


class Backup:
    def __init__(self, folder: Path, job_id: str) -> None:
        # The first is the next to be written over.
        self.files = [folder / f"tooltutor-{job_id}-backup-{name}.zip" for name in "ab"]

    def keep(self, archive: Path) -> None:
        self.files[0].parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(archive, self.files[0])
        self.files.reverse()

    def restore(self, job: Path) -> None:
        """Brings the job's folder up to the copy that has got furthest, or the later of equals."""
        progress = {}
        self.files.sort(key=lambda file: os.path.getmtime(file) if os.path.exists(file) else 0)
        for file in reversed(self.files):
            with tempfile.TemporaryDirectory(dir=job) as scratch:
                progress[file] = self._unpack(file, Path(scratch))
                if progress[file] > progress_of(job):
                    print(f"Going on from {file}.", flush=True)
                    shutil.copytree(scratch, job, dirs_exist_ok=True)
        self.files.sort(key=progress.__getitem__)

    def _unpack(self, file: Path, folder: Path) -> float:
        if not file.exists():
            return -1
        try:
            with zipfile.ZipFile(file) as archive:
                archive.extractall(folder)
                if "adapter/" in archive.namelist():  # `tuned` finds the newest job by this time
                    made_at = time.mktime((*archive.getinfo("adapter/").date_time, 0, 0, -1))
                    os.utime(folder / "adapter", (made_at, made_at))
        except (zipfile.BadZipFile, EOFError):
            print(f"{file} was cut short, so it was passed over.", flush=True)
            return -1
        except OSError as error:
            # Starting afresh would write over a copy that may be good.
            raise SystemExit(f"{file} can't be read ({error}). Mount its disk again.") from None
        return progress_of(folder)

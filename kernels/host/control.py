"""What a launcher can ask of a machine that runs Python for it: an SSH host, or a Colab kernel.

This file is sent with each request, so nothing need be installed first. Replies are marked lines,
since a login script or a command-line tool may print too.
"""

from __future__ import annotations  # so that an old Python can reach the version check

import fcntl
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path
from typing import IO, Any

MARK = "[tooltutor reply] "


def reply(value: Any = None) -> None:
    print(f"\n{MARK}{json.dumps({'value': value})}", flush=True)


def answer(request: str) -> None:
    action, params = json.loads(request)
    try:
        if sys.version_info < (3, 11):  # noqa: UP036
            found = f"{sys.executable} is {sys.version.split()[0]}"
            raise OSError(f"The worker needs Python 3.11 or later, and {found}.")
        globals()[action](**params)
    except (OSError, zipfile.BadZipFile) as error:
        print(f"\n{MARK}{json.dumps({'error': str(error)})}", flush=True)


def _copy_input(size: int, file: IO[bytes]) -> None:
    while size:
        chunk = sys.stdin.buffer.read(min(size, 2**20))
        if not chunk:
            raise OSError("The upload was cut short.")
        size -= file.write(chunk)


def _is_running(folder: str) -> bool:
    with Path(folder, "run.lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def locate(path: str) -> None:
    reply({"path": os.path.abspath(path), "exists": os.path.exists(path)})


def receive(folder: str, size: int) -> None:
    Path(folder).mkdir(0o700, parents=True, exist_ok=True)
    with Path(folder, "bundle.zip").open("wb") as bundle:
        _copy_input(size, bundle)
    reply()


def join(folder: str, parts: list[str]) -> None:
    Path(folder).mkdir(exist_ok=True)
    with Path(folder, "bundle.zip").open("wb") as bundle:
        for part in map(Path, parts):
            bundle.write(part.read_bytes())
            part.unlink()
    reply()


def start(folder: str, args: list[str], env: dict[str, str]) -> None:
    """Starts the bundle, detached. It inherits the lock, which shows that it is still running."""
    with Path(folder, "run.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with Path(folder, "run.log").open("xb") as log:
            subprocess.Popen(
                [sys.executable, "bundle.zip", ".", "--outbox=outbox", *args],
                cwd=folder,
                env={**os.environ, **env},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )
    reply()


def start_and_hold(folder: str, seconds: float) -> None:
    """Keeps a Colab kernel busy while the job runs, and for `seconds` more to fetch its result.

    Colab takes back a machine whose kernel is idle. A busy kernel answers nothing, so the launcher
    reads the outbox instead, for as long as the marker is there.
    """
    marker = Path(folder, "outbox/held")
    marker.parent.mkdir(exist_ok=True)
    marker.touch()
    try:
        start(folder, [], {})
        while _is_running(folder):
            time.sleep(0.2)
        if marker.with_name("result.zip").exists():
            time.sleep(seconds)
    finally:
        marker.unlink()


def state(folder: str) -> None:
    log = Path(folder, "run.log")
    if not log.exists():
        return reply({"stage": "absent"})
    if _is_running(folder):
        return reply({"stage": "running"})
    lines = log.read_text(errors="replace").splitlines()
    events = [line.split(" ", 3)[3] for line in lines if line.startswith("[tooltutor] event ")]
    failures = [event for event in events if '"type": "failed"' in event]
    # The bundle marks its own lines, so an unmarked last line comes from a crash.
    printed = "".join(line for line in lines[-1:] if not line.startswith("[tooltutor]"))
    last_line = json.loads(failures[0])["message"] if failures else printed
    reply({"stage": "ended", "failed": bool(failures), "last_line": last_line})


def follow(folder: str, skip: int, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    with Path(folder, "run.log").open("rb") as log:
        line = b""
        while True:
            running = _is_running(folder)
            while (line := line + log.readline()).endswith(b"\n"):
                if (skip := skip - 1) < 0:
                    reply(line[:-1].decode(errors="replace"))
                line = b""
            if not running or time.monotonic() > deadline:
                return
            time.sleep(0.2)


def cancel(folder: str) -> None:
    if Path(folder).exists():
        Path(folder, "cancel").touch()
    reply()


def send(path: str) -> None:
    """Replies with the file's size, which its bytes follow."""
    if not os.path.exists(path):
        return reply()
    with open(path, "rb") as file:
        reply(os.fstat(file.fileno()).st_size)
        shutil.copyfileobj(file, sys.stdout.buffer)


def remove(folder: str) -> None:
    if Path(folder).exists():
        Path(folder, "cancel").touch()
        while _is_running(folder):
            time.sleep(0.2)
        shutil.rmtree(folder)
    reply()


def unpack(folder: str, size: int) -> None:
    parent = Path(folder).parent
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent) as scratch, tempfile.TemporaryFile() as upload:
        _copy_input(size, upload)
        zipfile.ZipFile(upload).extractall(Path(scratch, "whole"))
        if not Path(folder).exists():
            Path(scratch, "whole").rename(folder)
    reply()


def set_up(code: str, home: str, model: list[str], env: dict[str, str]) -> None:
    with tempfile.NamedTemporaryFile("r") as found:
        command = [sys.executable, f"{code}/environment.py", home, found.name, *model]
        ran = subprocess.run(command, env={**os.environ, **env}, capture_output=True, text=True)
        if ran.returncode:
            raise OSError(" ".join(ran.stderr.splitlines()[-3:]))
        reply(json.load(found))


def serve(python: str, code: str, log: str) -> None:
    reply()
    os.execve(python, [python, f"{code}/serve.py", log], {**os.environ, "HF_HUB_OFFLINE": "1"})


def publish(draft: str, folder: str, copies: list[str], texts: dict[str, str]) -> None:
    """Completes a merged model and moves it into place."""
    for path in copies:
        shutil.copy(path, draft)
    for name, text in texts.items():
        Path(draft, name).write_text(text)
    shutil.rmtree(folder, ignore_errors=True)
    os.rename(draft, folder)
    reply()


def read(path: str) -> None:
    reply(Path(path).read_text() if os.path.exists(path) else None)

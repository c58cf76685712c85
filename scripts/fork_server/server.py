"""server.py SOCKET: imports PyTorch and transformers once, then forks for each worker of the tests.

Those imports take about 5 s, and the tests start a worker some 80 times. Only other people's
libraries are imported here. A fork runs the script that was asked for, with the arguments, folder,
environment and streams of the process that asked: see sitecustomize.py.
"""

import importlib
import json
import logging
import os
import runpy
import select
import signal
import socket
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

PROCESS = Path(__file__).parents[2] / "kernels/worker/process.py"
# The tests also run Colab's, Kaggle's and Jupyter's commands, and these are most of each run.
FOR_COMMANDS = [
    "bleach",
    "google.auth.transport.requests",
    "jupyter_kernel_client",
    "kagglesdk",
    "nbclient",
    "pydantic.main",
    "rich.markdown",
    "typer",
]


def import_libraries() -> None:
    logging.disable(logging.WARNING)  # bitsandbytes remarks that it is offline
    with runpy.run_path(str(PROCESS))["quick_imports"]():
        for name in FOR_COMMANDS:
            importlib.import_module(name)
        import bitsandbytes  # noqa: F401
        import peft  # noqa: F401
        import torch
        from transformers import AutoModelForCausalLM, LlamaForCausalLM  # noqa: F401
    logging.disable(logging.NOTSET)
    if torch.cuda.is_available():
        sys.exit()  # CUDA does not survive a fork, so here each worker starts in the usual way


def supervise(worker: int, client: socket.socket) -> NoReturn:
    """Kills the worker if its client dies, and else tells the client how the worker ended."""

    def kill_when_client_ends() -> None:
        with suppress(OSError):
            client.recv(1)
        # A client also ends once its worker has, and a traceback would land in that one's stderr.
        with suppress(ProcessLookupError):
            os.kill(worker, signal.SIGKILL)

    threading.Thread(target=kill_when_client_ends, daemon=True).start()
    code = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
    with suppress(OSError):
        client.sendall(b"%d" % code)
    os._exit(0)


def next_client(listener: socket.socket) -> socket.socket:
    """Returns once for each client, in a fork. The server ends when its standard input does."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while listener in select.select([listener, sys.stdin], [], [])[0]:
        client, _ = listener.accept()
        if os.fork() == 0:
            listener.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            return client
        client.close()
    os._exit(0)


def take_place_of(client: socket.socket) -> None:
    with client.makefile("rb") as lines:
        client.sendall(b"+")
        _, streams, _, _ = socket.recv_fds(client, 1, 3)
        request: dict[str, Any] = json.loads(lines.readline())
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    sys.argv = request["argv"]
    sys.path[:1] = [os.path.dirname(os.path.abspath(sys.argv[0])), *request["path"]]
    tempfile.tempdir = None
    sys.stdout.reconfigure(line_buffering=bool(os.environ.get("PYTHONUNBUFFERED")))


def run_script() -> NoReturn:
    """Ends as Python would, but without taking the libraries' objects apart, which is slow."""
    import torch

    # This makes a thread pool, which a fork would break. So it comes after the last one.
    if threads := os.environ.get("OMP_NUM_THREADS"):
        torch.set_num_threads(int(threads))
    code = 0
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
    except SystemExit as ending:
        if isinstance(code := ending.code or 0, str):
            print(code, file=sys.stderr)
            code = 1
    sys.stdout.flush()
    os._exit(code)


if __name__ == "__main__":
    listener = socket.create_server(sys.argv[1], family=socket.AF_UNIX)
    import_libraries()  # early clients wait in the socket's queue
    with next_client(listener) as client:
        take_place_of(client)
        if worker := os.fork():
            supervise(worker, client)
    run_script()

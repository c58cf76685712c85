"""How a worker's process starts and ends."""

import gc
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn


@contextmanager
def quick_imports() -> Iterator[None]:
    """Imports go faster with the garbage collector off, and what they create is never garbage."""
    if sys.platform != "darwin":
        # Otherwise bitsandbytes loads PyTorch's compiler, for kernels that only Apple's GPU runs.
        os.environ.setdefault("TORCHDYNAMO_DISABLE", "1")
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def exit_at_once(code: int) -> NoReturn:
    """Skips Python's slow clean-up at exit, so close every file before calling this."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)


def become_torchrun(options: Namespace) -> NoReturn:
    """Replaces this process with `torchrun`, which starts the same command once for each rank.

    The working folder is the job's.
    """
    flags = [f"--nproc-per-node={options.processes}", f"--nnodes={options.machines}"]
    if options.machines > 1:
        address, port = options.rendezvous.rsplit(":", 1)
        flags += [f"--master-addr={address.strip('[]')}", f"--master-port={port}"]
        flags += [f"--node-rank={options.machine}"]
    else:
        # The ranks meet through files: torchrun's own store would listen on every address.
        agents, ranks = (Path(f"rendezvous-{name}") for name in ("agents", "ranks"))
        for stale in (agents, ranks):
            stale.unlink(missing_ok=True)
        flags += ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file", f"--rdzv-endpoint={agents}"]
        os.environ["TORCH_DISABLE_SHARE_RDZV_TCP_STORE"] = "1"
        os.environ["TOOLTUTOR_RENDEZVOUS"] = f"file://{ranks.resolve()}"
        for library in ("GLOO", "NCCL"):
            loopback = "lo0" if sys.platform == "darwin" else "lo"
            os.environ.setdefault(f"{library}_SOCKET_IFNAME", loopback)
    script = str(Path(__file__).with_name("train.py"))
    rank = [script, ".", *sys.argv[2:], f"--weights={options.weights}"]
    command = [sys.executable, "-m", "torch.distributed.run", *flags, "--", *rank]
    os.execv(sys.executable, command)

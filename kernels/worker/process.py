"""Shortens the time that a worker spends starting and ending."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn


@contextmanager
def quick_imports() -> Iterator[None]:
    """The libraries' objects last as long as the process, so the collector needn't scan them."""
    if sys.platform != "darwin":
        # Else bitsandbytes loads PyTorch's whole compiler, for kernels that only Apple's GPU runs.
        os.environ.setdefault("TORCHDYNAMO_DISABLE", "1")
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def exit_at_once(code: int) -> NoReturn:
    """Skips taking those objects apart. Every file of ours must be closed by now."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)

"""What Deno's kernel lacks: a Run All that ends at an error, plain errors, a Stop that answers."""

import math
import time
from typing import Any, Protocol

Message = dict[str, Any]

PATIENCE_SECONDS = 4
STUCK = (
    "This cell has not stopped yet. If it goes on, choose Kernel > Restart Kernel, or in Colab "
    "Runtime > Restart session."
)
BEHIND = "A cell from before the page was reloaded is still running. Stop ends it, and runs this."


class Kernel(Protocol):
    def run(self, cell: Message) -> None: ...
    def skip(self, cell: Message) -> None: ...
    def tell(self, cell: Message, line: str) -> None: ...
    def interrupt(self) -> None: ...


def page_of(cell: Message) -> str:
    """A reloaded page has a new session, and can't see the output of the old one's cells."""
    return str(cell["header"]["session"])


def plain_error(error: dict[str, Any]) -> dict[str, Any]:
    """Leaves out the stack trace where the fault is not in the code."""
    name, message = error["ename"], error["evalue"]
    if name in ("TooltutorError", "AbortError"):
        return {**error, "traceback": [message]}
    if name == "ReferenceError" and message.endswith(" is not defined"):
        cure = "Run the cells above this one first, or check the spelling."
        return {**error, "traceback": [f"{message}. {cure}"]}
    return error


class Cells:
    """The cells that were asked for. Deno has the first, and the others wait here."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.queue: list[Message] = []
        self.reset()

    def reset(self) -> None:
        self.stopping = False
        self.interrupt_at = self.tell_at = math.inf

    def add(self, cell: Message) -> None:
        self.queue.append(cell)
        running = self.queue[0]
        if cell is running:
            self.kernel.run(cell)
        elif page_of(cell) != page_of(running):
            self.tell_at = min(self.tell_at, time.monotonic() + PATIENCE_SECONDS)
            if cell["content"]["code"] == running["content"]["code"]:
                self.stop()
                self.kernel.interrupt()

    def stop(self) -> None:
        if self.queue and not self.stopping:
            self.stopping = True
            self.interrupt_at = time.monotonic() + 1
            self.tell_at = time.monotonic() + PATIENCE_SECONDS

    def tick(self) -> None:
        now = time.monotonic()
        if now > self.interrupt_at:  # again, as the cell may have reached work that can be stopped
            self.interrupt_at = now + 1
            self.kernel.interrupt()
        if now > self.tell_at:
            self.tell_at = math.inf
            seen = next(cell for cell in self.queue if page_of(cell) == page_of(self.queue[-1]))
            self.kernel.tell(seen, STUCK if self.stopping else BEHIND)

    def finish(self, failed: bool) -> None:
        ended, *waiting = self.queue
        ends_run = self.stopping or (failed and ended["content"].get("stop_on_error", True))
        self.queue = []
        self.reset()
        for cell in waiting:
            if ends_run and page_of(cell) == page_of(ended):
                self.kernel.skip(cell)
            else:
                self.add(cell)

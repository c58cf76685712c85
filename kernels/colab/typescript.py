"""Runs a `%%ts` cell in the course's Deno kernel, and shows its output in the Python notebook."""

import signal
import sys
from contextlib import suppress
from pathlib import Path
from queue import Empty
from typing import Any

from IPython.display import publish_display_data
from jupyter_client.manager import start_new_kernel

POLL_SECONDS = 0.1
DIED = (
    "The TypeScript kernel ended, most likely for want of memory. A job that was training goes on. "
    "Run this lesson's cells again from its first."
)


class PlainError(Exception):
    """Ends a cell, and so a Run all, without Python's traceback."""

    def _render_traceback_(self) -> list[str]:
        return str(self).splitlines()


def show(kind: str, content: dict[str, Any]) -> None:
    if kind == "stream":
        print(content["text"], end="", file=getattr(sys, content["name"]), flush=True)
    elif kind in ("execute_result", "display_data", "update_display_data"):
        # A chart also comes as SVG, which needs no extension.
        data = {mime: value for mime, value in content["data"].items() if "vega" not in mime}
        if data:
            update = kind == "update_display_data"
            publish_display_data(data, transient=content.get("transient"), update=update)


class TypeScriptKernel:
    def __init__(self, project: Path) -> None:
        self.project = project
        self.start()

    def start(self) -> None:
        self.manager, self.client = start_new_kernel(kernel_name="deno", cwd=str(self.project))
        # Stop sends SIGINT, which kills Deno unless something listens for it.
        self.run('Deno.addSignalListener("SIGINT", () => {});')

    def close(self) -> None:
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)

    def run(self, code: str) -> None:
        if not self.manager.is_alive():
            self.close()
            self.start()
        self.stopped = False
        # A KeyboardInterrupt could come in the middle of a message, and lose it.
        before = signal.signal(signal.SIGINT, self._stop)
        try:
            error = self._follow(self.client.execute(code, allow_stdin=True))
        finally:
            signal.signal(signal.SIGINT, before)
        if error or self.stopped:
            raise PlainError(error or "Stopped. To go on, run this cell again.")

    def _stop(self, *_: object) -> None:
        self.stopped = True

    def _follow(self, cell: str) -> str:
        """Shows the cell's output until it ends, and returns its error."""
        error, interrupted = "", False
        while self.manager.is_alive():
            if self.stopped and not interrupted:
                interrupted = True
                self.manager.interrupt_kernel()
            try:
                message = self.client.get_iopub_msg(timeout=POLL_SECONDS)
            except Empty:
                with suppress(Empty):
                    self._answer(self.client.get_stdin_msg(timeout=0)["content"]["prompt"])
                continue
            content = message["content"]
            show(message["msg_type"], content)
            if message["msg_type"] == "error":
                error = "\n".join(content["traceback"])
            is_ours = message["parent_header"].get("msg_id") == cell
            if is_ours and content.get("execution_state") == "idle":
                self.client.get_shell_msg()
                return error
        return DIED

    def _answer(self, prompt: str) -> None:
        """`prompt()` gets an empty answer after Stop, and where nobody is there to type."""
        value = ""
        try:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            with suppress(EOFError, NotImplementedError):
                value = input(f"{prompt} ")
        except KeyboardInterrupt:
            self._stop()
        signal.signal(signal.SIGINT, self._stop)
        reply = self.client.session.msg("input_reply", {"value": value, "status": "ok"})
        self.client.stdin_channel.send(reply)

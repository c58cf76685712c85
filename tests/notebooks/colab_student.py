"""Runs cells on a Python kernel as a page would: a JSON line in for each, and a JSON line out."""

import json
import re
import sys

from jupyter_client.manager import KernelManager


def run(code, stop_at=None, typed=()):
    """Presses Stop when a redrawn output first matches `stop_at`, or in place of a None."""
    outputs, updates, by_id, answers = [], [], {}, iter(typed)

    def note(message):
        nonlocal stop_at
        kind, content = message["msg_type"], message["content"]
        display = content.get("transient", {}).get("display_id")
        if kind == "update_display_data":
            by_id[display].update(content)
            updates.append(content["data"])
            if stop_at and re.search(stop_at, content["data"]["text/plain"]):
                stop_at = manager.interrupt_kernel()
        elif kind in ("stream", "display_data", "execute_result", "error"):
            outputs.append(by_id.setdefault(display or len(outputs), {"output_type": kind}))
            outputs[-1].update(content)

    def answer(_):
        line = next(answers)
        manager.interrupt_kernel() if line is None else client.input(line)

    reply = client.execute_interactive(code, output_hook=note, stdin_hook=answer, timeout=600)
    return {"status": reply["content"]["status"], "outputs": outputs, "updates": updates}


manager = KernelManager(kernel_name="python3")
manager.start_kernel()
client = manager.client()
client.start_channels()
try:
    client.wait_for_ready(timeout=120)
    for line in sys.stdin:
        print(json.dumps(run(**json.loads(line))), flush=True)
finally:
    manager.shutdown_kernel(now=True)

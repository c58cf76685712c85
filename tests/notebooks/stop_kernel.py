"""Presses Stop on a real kernel, then kills it and opens another. Prints what each cell said."""

import atexit
import json
import time

from jupyter_client.manager import start_new_kernel

START = """import { openProject, train } from "tooltutor";
const job = await train(await openProject());"""


def run(client, code, when_shown=lambda text: None):
    said = []

    def note(message):
        content = message["content"]
        said.append(content.get("text") or content.get("data", {}).get("text/plain") or "")
        when_shown(said[-1])

    reply = client.execute_interactive(code, output_hook=note, timeout=180)["content"]
    assert reply["status"] == "ok", reply
    return "\n".join(said)


manager, client = start_new_kernel(kernel_name="deno")
# After a failure a kernel would keep this script's output open, and the test would never end.
atexit.register(lambda: manager.has_kernel and manager.shutdown_kernel(now=True))
seen = {"started": run(client, START)}
pressed = []


def press_stop_once(text):
    if "Chart: Loss" in text and not pressed:
        pressed.append(manager.interrupt_kernel())


seen["stopped"] = run(client, "await job.watch();", press_stop_once)
manager.interrupt_kernel()  # and again, while it is idle
time.sleep(0.5)
seen["after_stop"] = run(client, "(await job.status()).state")
manager.shutdown_kernel(now=True)

manager, client = start_new_kernel(kernel_name="deno")
seen["attached"] = run(client, START)
seen["watched"] = run(client, "await job.watch({ signal: AbortSignal.timeout(1000) });")
manager.shutdown_kernel(now=True)
print(json.dumps(seen))

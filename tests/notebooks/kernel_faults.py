"""Does to a real kernel what students do: Run All, Stop and a reload. Prints what cells said."""

import atexit
import json
import sys
import time

from jupyter_client import BlockingKernelClient
from jupyter_client.manager import start_new_kernel

manager, client = start_new_kernel(kernel_name="deno")
atexit.register(lambda: manager.has_kernel and manager.shutdown_kernel(now=True))

WATCH = """await interruptible((signal) => {
  console.log("watching");
  return new Promise((resolve) => signal.onabort = resolve);
});"""


def said(client, cell, until=None):
    """The cell's output, up to its end or to the text `until`."""
    text = ""
    while not (until and until in text):
        message = client.get_iopub_msg(timeout=120)
        content = message["content"]
        if message["parent_header"].get("msg_id") != cell:
            continue
        if content.get("execution_state") == "idle":
            break
        text += content.get("text", "") + "\n".join(content.get("traceback", []))
    return text


def statuses(client, count):
    return [client.get_shell_msg(timeout=120)["content"]["status"] for _ in range(count)]


def run(code, **options):
    text = said(client, client.execute(code, **options))
    statuses(client, 1)
    return text


seen = {}
run(f"""import {{ interruptible, protectKernelFromStop }} from "{sys.argv[1]}/display/interrupt.ts";
import {{ TooltutorError }} from "{sys.argv[1]}/base/errors.ts";
protectKernelFromStop();""")

failing = 'await new Promise((go) => setTimeout(go, 500)); throw new TooltutorError("Train first.")'
first, _ = client.execute(failing), client.execute("1")
seen["run_all"] = [said(client, first), *statuses(client, 2)]
seen["out_of_order"] = run("merged.folder")
seen["bug"] = run("null.x")
seen["stopped"] = run("""await interruptible((signal) => new Promise((_, reject) => {
  signal.onabort = () => reject(signal.reason);
  Deno.kill(Deno.pid, "SIGINT");
}));""")

asking = client.execute('console.log(prompt("Name?"))', allow_stdin=True)
client.get_stdin_msg(timeout=120)
client.stdin_channel.send(client.session.msg("input_reply", {"value": "Ada", "status": "ok"}))
seen["prompt"] = said(client, asking, "Ada")
statuses(client, 1)

unseen, _ = client.execute(WATCH), client.execute("1")
said(client, unseen, "watching")
reloaded = BlockingKernelClient()
reloaded.load_connection_file(manager.connection_file)
reloaded.start_channels()
time.sleep(0.5)
again, _ = reloaded.execute(WATCH), reloaded.execute("1")
seen["reloaded"] = [said(reloaded, again, "watching"), *statuses(client, 2)]
manager.interrupt_kernel()
seen["stop_in_run_all"] = statuses(reloaded, 2)

# It blocks the thread as an endless loop does, without using a core.
stuck = client.execute("Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)")
while client.get_iopub_msg(timeout=120)["parent_header"].get("msg_id") != stuck:
    pass
manager.interrupt_kernel()
seen["stuck"] = said(client, stuck, "\n")
print(json.dumps(seen))

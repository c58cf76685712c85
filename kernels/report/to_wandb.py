"""Logs a job's metrics with Weights & Biases' own client.

Standard input holds JSON lines: the run, then a row for each step, then the job's state. Standard
output is for the user to read.
"""

import fcntl
import io
import json
import os
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import wandb

NO_KEY = 3
PATIENCE_SECONDS = 30


def say(message: str) -> None:
    print(message, file=sys.__stdout__, flush=True)


def check_key() -> int:
    """Whether a key is at hand, without prompting the user or contacting the server."""
    if wandb.setup(wandb.Settings(silent=True)).settings.mode in ("offline", "dryrun", "disabled"):
        return 0
    return 0 if wandb.login(prompt=False, verify=False) else NO_KEY


def open_run(header: dict[str, Any]) -> wandb.Run:
    settings = wandb.Settings(
        quiet=True,  # not silent, which would hide a refused upload
        console="off",
        init_timeout=PATIENCE_SECONDS,
        finish_timeout=PATIENCE_SECONDS,
        finish_timeout_raises=True,
        # These would describe this script and this machine, and the job may run on another.
        disable_git=True,
        save_code=False,
        x_disable_meta=True,
        x_disable_stats=True,
        x_disable_machine_info=True,
        x_save_requirements=False,
    )
    chosen = wandb.setup().settings
    return wandb.init(
        id=header["run"],
        resume="allow",
        project=chosen.project or header["project"],
        name=chosen.run_name or header["name"],
        config=header["config"],
        allow_val_change=True,
        settings=settings,
    )


def report(header: dict[str, Any], lines: Iterator[dict[str, Any]]) -> None:
    run = open_run(header)
    if run.disabled:
        say("WANDB_MODE is disabled, so training.report_to has no effect.")
        return
    # The server knows which steps reached it. Offline, only our own count does.
    count = Path(header["count"])
    if run.offline:
        next_step = int(count.read_text()) if count.exists() else 0
        program = shlex.quote(str(Path(sys.executable).with_name("wandb")))
        # Of two parts that start in one second, the later has a suffix.
        parts = f"{shlex.quote(str(Path(run.dir).parents[1]))}/offline-run-*-{run.id}*"
        say(f"wandb is offline. To upload the run later: {program} sync {parts}")
    else:
        next_step = run.step
        say(f"Reporting to {run.url}")
    state = "running"
    for line in lines:
        if "state" in line:
            state = line["state"]
        elif line["step"] >= next_step:
            run.log(line["metrics"], step=line["step"], commit=True)
            next_step = line["step"] + 1
    run.summary["job_state"] = state
    run.finish(exit_code=int(state in ("failed", "interrupted")))
    draft = count.with_suffix(".draft")
    draft.write_text(str(next_step))
    os.replace(draft, count)


def main() -> int:
    if sys.argv[1:] == ["--check-key"]:
        return check_key()
    # A watcher that was killed may leave half a line.
    lines = (json.loads(line) for line in sys.stdin if line.endswith("\n"))
    header = next(lines)
    with open(f"{header['count']}.lock", "w") as lock:
        # The script of a watcher that was killed may still be uploading, so wait for it.
        fcntl.flock(lock, fcntl.LOCK_EX)
        report(header, lines)
    return 0


if __name__ == "__main__":
    sys.stdout = io.StringIO()  # for the client's own chatter
    try:
        sys.exit(main())
    except Exception as error:
        sys.exit(" ".join(str(error).split()) or type(error).__name__)

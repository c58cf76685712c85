"""kills.py FOLDER SEED: runs a job unbroken, and again through ten kills. Prints what happened.

Each life is a fork of this process, which has imported PyTorch and computed nothing.
"""

import json
import os
import random
import signal
import sys
import time
from pathlib import Path

import checkpoints
import train
import trainer  # noqa: F401 (imported once, for every life)
from job_folder import JobFolder
from tiny import tiny_job

KILLS = 10
STEPS = 100


def fork(work):
    if pid := os.fork():
        return pid
    os._exit(work() or 0)


def live(folder, dies_saving=False):
    def save_half_and_die(tensors, path):
        save(tensors, path)
        if path.name == "optimizer.safetensors":
            os.truncate(path, path.stat().st_size // 2)
            os.kill(os.getpid(), signal.SIGKILL)

    save = checkpoints.save_file
    if dies_saving:
        checkpoints.save_file = save_half_and_die
    sys.argv = ["train.py", str(folder), f"--weights={folder}/base", "--checkpoint-every=3"]
    return train.main()


def seen(job, kind):
    return (job.path / "events.jsonl").read_text().count(f'{{"type": "{kind}"')


def wait_for(job, kind, count):
    deadline = time.monotonic() + 120
    while seen(job, kind) < count:
        assert time.monotonic() < deadline and not seen(job, "failed")
        time.sleep(0.002)


if __name__ == "__main__":
    root, rng = Path(sys.argv[1]), random.Random(int(sys.argv[2]))
    for name in ("unbroken", "broken"):
        os.waitpid(fork(lambda name=name: tiny_job(root / name, STEPS) and None), 0)
    os.waitpid(fork(lambda: live(root / "unbroken")), 0)

    job, during_a_save, lives = JobFolder(root / "broken"), rng.randrange(1, KILLS), []
    for life in range(KILLS):
        steps = seen(job, "step")
        pid = fork(lambda life=life: live(job.path, life == during_a_save))
        if life != during_a_save:
            wait_for(job, "checkpoint", 1)
            wait_for(job, "step", steps + rng.randrange(9))  # 0 kills it as it loads
            time.sleep(rng.uniform(0, 0.02))
            os.kill(pid, signal.SIGKILL)
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        drafts = len(list(job.path.glob("checkpoints/.*.draft")))
        lives.append({"code": code, "steps": seen(job, "step") - steps, "drafts": drafts})
    os.waitpid(fork(lambda: live(job.path)), 0)
    print(json.dumps(lives))

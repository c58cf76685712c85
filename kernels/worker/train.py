"""Runs a job folder to its end, or resumes it."""

import argparse
import os
import traceback
from pathlib import Path

from failures import explain
from job_folder import JobFolder
from process import exit_at_once, quick_imports


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", type=Path, help="the job folder")
    parser.add_argument("--weights", required=True, help="the base model's folder")
    # These change how a job runs but not what it computes, so they are no part of its name.
    parser.add_argument("--device", default="auto", choices=["auto", "cuda", "mps", "cpu"])
    parser.add_argument("--micro-batch-tokens", type=int, default=2048)
    parser.add_argument("--gradient-checkpointing", action="store_true")
    parser.add_argument("--checkpoint-every", type=int, default=20, metavar="STEPS")
    args = parser.parse_args()

    job = JobFolder(args.job)
    if not job.claim() or (job.path / "adapter").exists():
        return 0
    with (job.path / "worker.log").open("a") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    try:
        job.emit("launched")
        with quick_imports():  # they take seconds, so they come after the claim
            from trainer import run_job

        run_job(job, args)
    except Exception as error:
        job.emit("failed", message=explain(error))
        traceback.print_exc()
        return 1
    return 0


if __name__ == "__main__":
    exit_at_once(main())

"""Runs a job folder to its end, or resumes it."""

import argparse
import os
import traceback
from pathlib import Path

from failures import explain
from job_folder import JobFolder
from process import become_torchrun, exit_at_once, quick_imports


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", type=Path, help="the job folder")
    parser.add_argument("--weights", required=True, help="the base model's folder")
    # These change how a job runs but not what it computes, so the job's id leaves them out.
    parser.add_argument("--device", default="auto", choices=["auto", "cuda", "mps", "cpu"])
    parser.add_argument("--micro-batch-tokens", type=int, default=2048)
    parser.add_argument("--gradient-checkpointing", action="store_true")
    parser.add_argument("--checkpoint-every", type=int, default=20, metavar="STEPS")
    parser.add_argument("--expect-gpu", action="store_true", help="warn if there is none")
    parser.add_argument("--processes", type=int, default=1, help="on each machine")
    parser.add_argument("--machines", type=int, default=1)
    parser.add_argument("--machine", type=int, default=0, help="this one's number, from 0")
    parser.add_argument("--rendezvous", metavar="HOST:PORT", help="where machine 0 listens")
    args = parser.parse_args()

    # Paths from the working folder stay right if the project is renamed while the job runs.
    args.weights = os.path.abspath(args.weights)
    os.chdir(args.job)
    job = JobFolder(Path())
    starts_ranks = args.processes * args.machines > 1 and "RANK" not in os.environ
    if (job.path / "adapter").exists() or (job.is_main and not starts_ranks and not job.claim()):
        return 0
    with (job.path / "worker.log").open("a") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    if starts_ranks:
        become_torchrun(args)
    try:
        job.emit("launched")
        with quick_imports():  # importing torch takes seconds, so the lock is taken first
            from trainer import run_job

        run_job(job, args)
    except Exception as error:
        job.emit("failed", message=explain(error))
        traceback.print_exc()
        return 1
    return 0


if __name__ == "__main__":
    exit_at_once(main())

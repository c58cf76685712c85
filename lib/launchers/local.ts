import { rm, statfs } from "node:fs/promises";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Config } from "../config/schema.ts";
import { FILES, workerIsAlive, workerPid } from "../jobs/folder.ts";
import { spawnWorker } from "../runtime/worker.ts";

/** How long a cancelled worker has to finish its step and save, before it is killed. */
const CANCEL_GRACE_MS = 60_000;
const FULL_DISK_BYTES = 10e6;

/** Waits until a child has locked the job or has exited, and lets it outlive this process. */
export async function detachOnceStarted(folder: string, child: Deno.ChildProcess): Promise<void> {
  let exited = false;
  child.status.then(() => exited = true);
  child.unref();
  while (!exited && !(await workerIsAlive(folder))) await sleep(25);
}

/** The settings that change how a job runs, but not what it computes. */
export function workerFlags({ training, launcher }: Config): string[] {
  return [
    `--device=${training.device}`,
    `--micro-batch-tokens=${training.micro_batch_tokens}`,
    `--checkpoint-every=${training.checkpoint_every}`,
    `--processes=${launcher.processes}`,
    ...training.gradient_checkpointing ? ["--gradient-checkpointing"] : [],
  ];
}

/** Starts a detached worker on this machine. */
export async function startWorker(folder: string, weights: string, config: Config): Promise<void> {
  await rm(join(folder, FILES.cancel), { force: true });
  const args = [resolve(folder), `--weights=${weights}`, ...workerFlags(config)];
  await detachOnceStarted(folder, await spawnWorker("train.py", args, "null"));
}

export async function stopWorker(folder: string): Promise<void> {
  if (!(await workerIsAlive(folder))) return;
  await Deno.writeTextFile(join(folder, FILES.cancel), "");
  const deadline = Date.now() + CANCEL_GRACE_MS;
  while (await workerIsAlive(folder)) {
    if (Date.now() > deadline) {
      Deno.kill(await workerPid(folder), "SIGKILL");
      await sleep(1000);
    }
    await sleep(100);
  }
}

/** What is known of a worker that ended without logging a final event. */
export async function whyInterrupted(folder: string): Promise<string> {
  const { bavail, bsize } = await statfs(folder);
  const cause = bavail * bsize < FULL_DISK_BYTES
    ? "The disk is full, so free some space first."
    : "It left no reason, as when it is killed, the machine restarts, its folder moves to another " +
      "disk, or memory runs out. For the last, lower training.micro_batch_tokens or turn on " +
      "training.gradient_checkpointing.";
  return `The worker is gone. ${cause} Train again to resume from the last checkpoint.`;
}

import { rm, statfs } from "node:fs/promises";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { readJson, withLock } from "../config/files.ts";
import type { Config } from "../config/schema.ts";
import { spawnWorker } from "../runtime/worker.ts";

/** How long a cancelled worker has to finish its step and save, before it is killed. */
const CANCEL_GRACE_MS = 60_000;
const FULL_DISK_BYTES = 10e6;

/** The worker holds a lock until it ends. Unlike a process id, that can't be a stranger's. */
export async function workerIsAlive(folder: string): Promise<boolean> {
  using lock = await Deno.open(join(folder, "worker.lock"), { create: true, write: true });
  return !(await lock.tryLock(false));
}

/** Starts a detached worker on this machine, unless one is running. True if it did. */
export function launch(
  folder: string,
  weights: string,
  training: Config["training"],
): Promise<boolean> {
  return withLock(join(folder, "launch.lock"), async () => {
    if (await workerIsAlive(folder)) return false;
    await rm(join(folder, "cancel"), { force: true });
    const child = await spawnWorker("train.py", [
      resolve(folder),
      `--weights=${weights}`,
      `--device=${training.device}`,
      `--micro-batch-tokens=${training.micro_batch_tokens}`,
      `--checkpoint-every=${training.checkpoint_every}`,
      ...training.gradient_checkpointing ? ["--gradient-checkpointing"] : [],
    ], "null");
    let exited = false;
    child.status.then(() => exited = true);
    child.unref();
    while (!exited && !(await workerIsAlive(folder))) await sleep(25);
    return true;
  });
}

export async function stopWorker(folder: string): Promise<void> {
  if (!(await workerIsAlive(folder))) return;
  await Deno.writeTextFile(join(folder, "cancel"), "");
  const deadline = Date.now() + CANCEL_GRACE_MS;
  while (await workerIsAlive(folder)) {
    if (Date.now() > deadline) {
      const { pid } = await readJson(join(folder, "heartbeat.json"), z.object({ pid: z.int() }));
      Deno.kill(pid, "SIGKILL");
      await sleep(1000);
    }
    await sleep(100);
  }
}

/** The likeliest reason why a worker vanished without a word. */
export async function whyInterrupted(folder: string): Promise<string> {
  const { bavail, bsize } = await statfs(folder);
  const cause = bavail * bsize < FULL_DISK_BYTES
    ? "The disk is full, so free some space first."
    : "If you didn't stop it, it most likely ran out of memory: lower " +
      "training.micro_batch_tokens or turn on training.gradient_checkpointing.";
  return `The worker was killed. ${cause} Train again to resume from the last checkpoint.`;
}

/** The layout of a job's folder. kernels/worker/job_folder.py is the worker's side of it. */
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { readJson, withLock } from "../base/files.ts";

export const FILES = {
  // Written when the job is created.
  spec: "job.json",
  plan: "plan.json",
  examples: "examples.jsonl",
  tokenizer: "tokenizer",
  decisions: "decisions.json",
  startAdapter: "start.safetensors",
  // Written each time that the job is asked for.
  origin: "origin.json",
  request: "request.json",
  // Written by the worker, or by the follower of a job that runs on another machine.
  events: "events.jsonl",
  workerLog: "worker.log",
  checkpoints: "checkpoints",
  adapter: "adapter",
  replies: "replies.json",
  heartbeat: "heartbeat.json",
  workerLock: "worker.lock",
  // Written by those who start, stop, report or evaluate the job.
  launchLock: "launch.lock",
  run: "run.json",
  cancel: "cancel",
  wandbRun: "wandb.json",
  wandbLock: "wandb.lock",
  wandbCount: "wandb.count",
  threshold: "threshold.json",
};

/** PEFT's names for the two files of an adapter's folder. */
export const ADAPTER_WEIGHTS = "adapter_model.safetensors";
export const ADAPTER_CONFIG = "adapter_config.json";

export const CHECKPOINT_FILES = ["adapter.safetensors", "optimizer.safetensors", "state.json"];
/** With `training.keep_best`, a checkpoint also holds the best adapter so far. */
export const BEST_FILE = "best.safetensors";

/** The names of the complete checkpoints, oldest first. */
export function checkpointsOf(folder: string): string[] {
  const parent = join(folder, FILES.checkpoints);
  return (existsSync(parent) ? readdirSync(parent) : [])
    .filter((name) => /^step-\d+$/.test(name))
    .filter((name) => CHECKPOINT_FILES.every((file) => existsSync(join(parent, name, file))))
    .sort();
}

/** The step of the newest complete checkpoint, or 0 if there is none. */
export function checkpointStep(folder: string): number {
  return Number(checkpointsOf(folder).at(-1)?.slice("step-".length) ?? 0);
}

/**
 * The worker, or the follower of a remote job, holds a file lock for as long as it lives. A process
 * id would not do, since the system may have given it to another program.
 */
export async function workerIsAlive(folder: string): Promise<boolean> {
  using lock = await Deno.open(join(folder, FILES.workerLock), { create: true, write: true });
  return !(await lock.tryLock(false));
}

export async function workerPid(folder: string): Promise<number> {
  return (await readJson(join(folder, FILES.heartbeat), z.object({ pid: z.int() }))).pid;
}

/** Held while a job is started or changed, so that two cells at once can't start it twice. */
export function withLaunchLock<T>(folder: string, work: () => Promise<T>): Promise<T> {
  return withLock(join(folder, FILES.launchLock), work);
}

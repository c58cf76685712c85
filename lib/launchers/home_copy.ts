/** The job folder on this machine, while the job runs on another. */
import { existsSync, readdirSync } from "node:fs";
import { appendFile, readFile } from "node:fs/promises";
import { join } from "node:path";

export const CHECKPOINT_FILES = ["adapter.safetensors", "optimizer.safetensors", "state.json"];

/** In a checkpoint of a job that keeps its best adapter, once it has one. */
export const BEST_FILE = "best.safetensors";

/** The folders of whole checkpoints, oldest first. */
export function checkpointsOf(folder: string): string[] {
  const parent = join(folder, "checkpoints");
  return (existsSync(parent) ? readdirSync(parent) : [])
    .filter((name) => /^step-\d+$/.test(name))
    .filter((name) => CHECKPOINT_FILES.every((file) => existsSync(join(parent, name, file))))
    .sort();
}

export const stepOf = (checkpoint?: string) => Number(checkpoint?.slice("step-".length) ?? 0);

/** The number of lines in the event log, once any that a kill cut short has been ended. */
export async function countEvents(folder: string): Promise<number> {
  const path = join(folder, "events.jsonl");
  const lines = (await readFile(path, "utf8")).split("\n");
  if (!lines.at(-1)) return lines.length - 1;
  await appendFile(path, "\n");
  return lines.length;
}

/** Adds what no worker was there to say. */
export async function addEvents(folder: string, ...events: object[]): Promise<void> {
  await countEvents(folder);
  const lines = events.map((event) => JSON.stringify({ ...event, time: Date.now() / 1000 }) + "\n");
  await appendFile(join(folder, "events.jsonl"), lines.join(""));
}

import { existsSync } from "node:fs";
import { readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { readJson, writeText } from "../base/files.ts";
import { FILES } from "./folder.ts";
import type { StoredJob } from "./records.ts";

/** In a job's folder, and copied to wherever its model goes. */
export const THRESHOLD_FILE = FILES.threshold;

export const thresholdSchema = z.object({
  format: z.literal(1),
  job: z.string(),
  threshold: z.number().min(0).max(1),
  /** How it was chosen: the searches allowed per question, the benchmark, and its rows' digest. */
  budget: z.number(),
  benchmark: z.string(),
  rows: z.string(),
  /** A digest of each question that it was chosen on, which the test split then leaves out. */
  questions: z.array(z.string()).optional(),
});
export type SavedThreshold = z.output<typeof thresholdSchema>;

/** Copies the job's threshold to `folder`. If it has none, removes any that another job left. */
export async function copyThreshold(job: StoredJob, folder: string): Promise<void> {
  const [from, to] = [join(job.folder, THRESHOLD_FILE), join(folder, THRESHOLD_FILE)];
  if (existsSync(from)) return await writeText(to, await readFile(from, "utf8"));
  const isOurs = await readJson(to, thresholdSchema).then(() => true, () => false);
  if (isOurs) await rm(to);
}

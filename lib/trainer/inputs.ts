/** A digest of all that a job is made from, which tells when it has gone stale. */
import { createHash } from "node:crypto";
import { createReadStream, existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { digest } from "../base/digest.ts";
import { readText } from "../base/files.ts";
import type { Project } from "../config/project.ts";
import { toolSetOf } from "../tools/project.ts";
import { MAX_FILE_BYTES } from "../traces/jsonl.ts";
import { isHubSource, isParquet } from "../traces/source.ts";
import { HOW_IT_RUNS, ONLY_FOR_DPO } from "./request.ts";

export const ADAPTER_WEIGHTS = "adapter_model.safetensors";

export const isJobId = (name: string): boolean => /^[0-9a-f]{12}$/.test(name);

export async function sha256Of(path: string): Promise<string> {
  const hash = createHash("sha256");
  for await (const chunk of createReadStream(path)) hash.update(chunk);
  return hash.digest("hex");
}

/** A Hub data set stands for itself by its name. */
async function rowsAt(path: string): Promise<string | null> {
  if (!existsSync(path)) return isHubSource(path) ? path : null;
  if (isParquet(path)) return (await readFile(path)).toString("base64");
  return await readText(path, MAX_FILE_BYTES);
}

/** Stored digests lack these settings, so they count only once they leave their defaults. */
const LATER_DEFAULTS: Record<string, unknown> = {
  more_traces: null,
  mask_names: 0,
  withhold_tools: 0,
  start_from: null,
  dpo_beta: 0.1,
  dpo_sft_weight: 0,
  keep_best: false,
};

function lessLaterDefaults(section: object): object {
  return Object.fromEntries(
    Object.entries(section).filter(([key, value]) => LATER_DEFAULTS[key] !== value),
  );
}

/** Tells whether the settings or data have changed, without tokenizing them again. */
export async function inputsDigest(project: Project): Promise<string> {
  const { training, data: { traces, pairs, ...split }, project: { today } } = project.config;
  const isDpo = training.method === "dpo";
  // Stored digests include report_to, so it is held at its default and not left out.
  const settings = Object.entries(lessLaterDefaults({ ...training, report_to: "none" }))
    .filter(([key]) => !HOW_IT_RUNS.includes(key) && (isDpo || !ONLY_FOR_DPO.includes(key)));
  const rows = await Promise.all(
    [traces, ...split.more_traces ?? [], ...isDpo ? [pairs] : []].map((file) =>
      rowsAt(project.path(file))
    ),
  );
  const { specs } = await toolSetOf(project);
  // A job's adapter never changes, but another folder's may.
  const start = training.start_from && join(project.path(training.start_from), ADAPTER_WEIGHTS);
  if (start && existsSync(start)) rows.push(await sha256Of(start));
  return digest([settings, lessLaterDefaults(split), today, specs, ...rows]);
}

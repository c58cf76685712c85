import { existsSync } from "node:fs";
import { join, relative, resolve } from "node:path";
import { z } from "zod";
import { readJson, writeJson } from "../base/files.ts";
import type { Project } from "../config/project.ts";
import { isHubSource } from "../traces/source.ts";
import type { Prepared } from "./prepare.ts";

/** Settings that change how a job runs, but not what it computes. */
export const HOW_IT_RUNS = [
  "device",
  "micro_batch_tokens",
  "gradient_checkpointing",
  "checkpoint_every",
];

export const ONLY_FOR_DPO = ["dpo_beta", "dpo_sft_weight"];

/** What a job was last asked for with, flags included. The names are tool-trainer's. */
const requestSchema = z.object({
  format: z.literal(1),
  data_path: z.string(),
  training_config: z.record(z.string(), z.unknown()),
  n_trajectories: z.int(),
  n_sft_rows: z.int(),
});
export type JobRequest = z.output<typeof requestSchema>;

/** The setting of `data` that names what this method trains on. */
export const dataKeyOf = (method: unknown): "pairs" | "traces" =>
  method === "dpo" ? "pairs" : "traces";

/** One spelling for each file, which inside the project does not give away the user's folders. */
function dataPathOf({ root, config }: Project, method: unknown): string {
  const file = config.data[dataKeyOf(method)];
  if (isHubSource(file)) return file;
  const near = relative(root, resolve(root, file));
  return near.startsWith("..") ? resolve(root, file) : near;
}

export function settingsOf(project: Project): Pick<JobRequest, "data_path" | "training_config"> {
  const { training } = project.config;
  return { data_path: dataPathOf(project, training.method), training_config: training };
}

export function writeRequest(folder: string, project: Project, prepared: Prepared): Promise<void> {
  const trained = new Set(prepared.traces.map((trace) => trace.id));
  const request: JobRequest = {
    format: 1,
    ...settingsOf(project),
    n_trajectories: trained.size,
    n_sft_rows: prepared.examples.filter((example) => trained.has(example.trace)).length,
  };
  return writeJson(join(folder, "request.json"), request);
}

/** A job that an earlier release made has none until it is trained again. */
export async function readRequest(folder: string): Promise<JobRequest | undefined> {
  const path = join(folder, "request.json");
  return existsSync(path) ? await readJson(path, requestSchema) : undefined;
}

/** The lines that the project's config needs to describe the job, such as `training.epochs: 3`. */
export async function settingsApart(project: Project, folder: string): Promise<string[]> {
  const asked = await readRequest(folder);
  if (!asked) return [];
  const { training_config } = settingsOf(project);
  const { data_path, training_config: { method } } = asked;
  return [
    ...data_path === dataPathOf(project, method) ? [] : [`data.${dataKeyOf(method)}: ${data_path}`],
    ...Object.entries(asked.training_config)
      .filter(([key]) => key !== "report_to" && !HOW_IT_RUNS.includes(key))
      .filter(([key]) => method === "dpo" || !ONLY_FOR_DPO.includes(key))
      .filter(([key, value]) => value !== training_config[key])
      .map(([key, value]) => `training.${key}: ${value}`),
  ];
}

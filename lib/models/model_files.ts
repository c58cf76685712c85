import { resolve } from "node:path";
import type { Project } from "../config/project.ts";
import { baseModelOf, type Tuning, tuningOf } from "../jobs/records.ts";
import { ModelHost } from "../launchers/model_host.ts";
import { fetchBaseModel } from "../runtime/hub.ts";
import { merge, mergeOnHost } from "../trainer/merge.ts";
import { failForWantOfAdapter, finishedJob } from "../trainer/tuned.ts";

export const MODEL_NAMES = ["base", "tuned"] as const;
export type ModelName = typeof MODEL_NAMES[number];

export interface ModelLocation {
  /** Where `weights` and `adapter` are, if not on this machine. */
  host?: ModelHost;
  weights: string;
  adapter?: string;
  /** Always on this machine. */
  tokenizerFolder: string;
  tuning?: Tuning;
}

export async function filesOf(project: Project, name: ModelName): Promise<ModelLocation> {
  const here = project.config.launcher.inference === "local";
  // Rounding merged weights to 4 bits would erase the tuning, so the adapter then stays apart.
  const merged = !project.config.evaluation.load_in_4bit;
  if (name === "tuned" && here && merged) {
    const { folder, record } = await merge(project);
    return { weights: resolve(folder), tokenizerFolder: folder, tuning: record };
  }
  const job = name === "tuned" &&
    (await finishedJob(project) ?? await failForWantOfAdapter(project));
  const base = await (job ? baseModelOf(job, here) : fetchBaseModel(project, here));
  const host = here ? undefined : await ModelHost.open(project, base);
  const weights = host?.weights ?? base.folder;
  if (!job) return { host, weights, tokenizerFolder: base.folder };

  const tuned = { host, tokenizerFolder: job.adapter, tuning: await tuningOf(job) };
  if (host && merged) return { ...tuned, weights: (await mergeOnHost(project, job, host)).folder };
  const adapter = await host?.adapter(job.id, job.adapter) ?? resolve(job.adapter);
  return { ...tuned, weights, adapter };
}

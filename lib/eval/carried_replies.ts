import type { Project } from "../config/project.ts";
import { announce } from "../display/output.ts";
import { tuningOf } from "../jobs/records.ts";
import { CarriedModel } from "../models/local/carried.ts";
import { isProjectModel } from "../models/named.ts";
import { bestJob, warnIfStale } from "../trainer/tuned.ts";
import type { Benchmark } from "./benchmarks/benchmark.ts";
import type { Carried } from "./subject.ts";

/** The replies that the finished job brought back, if they are all that is asked for. */
export async function carriedReplies(
  project: Project,
  names: string[],
  { rows }: Benchmark,
): Promise<Carried[]> {
  const { launcher, evaluation: { max_new_tokens, shots, loop } } = project.config;
  if (!launcher.evaluate || shots || loop === "staged" || !names.every(isProjectModel)) return [];
  const { job, stale } = await bestJob(project) ?? {};
  // A stale job's base may not be the config's, so it counts only beside that job's tuned model.
  if (!job || (stale && !names.includes("tuned"))) return [];
  const models = await CarriedModel.of(project, job, names);
  if (!models.length) return [];
  if (!rows.every((row) => models[0].canAnswer(row.context, row.tools, max_new_tokens))) {
    await announce(`Job ${job.id} brought replies, but not these, so the weights are run.`);
    return [];
  }
  if (stale) await warnIfStale(project, await tuningOf(job));
  const base = job.spec.settings.load_in_4bit ? ", from the 4-bit base that it trained on" : "";
  await announce(`Scoring the replies that job ${job.id} brought back${base}.`);
  return models.map((model) => ({ model, baseModel: job.spec.model.id }));
}

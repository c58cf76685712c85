import { existsSync } from "node:fs";
import { stat } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { TooltutorError } from "../base/errors.ts";
import { readJson } from "../base/files.ts";
import type { Project } from "../config/project.ts";
import { announce } from "../display/output.ts";
import { fetchModel, type ModelFiles } from "../runtime/hub.ts";
import { inputsDigest } from "./inputs.ts";
import type { Job } from "./job.ts";
import { jobSpecSchema, originSchema } from "./job_folder.ts";
import { listJobs, runningJobs } from "./jobs.ts";
import { settingsApart } from "./request.ts";

/** Where a tuned model came from. */
export const tuningSchema = z.object({
  job: z.string(),
  model: jobSpecSchema.shape.model,
  origin: originSchema,
});
export type Tuning = z.output<typeof tuningSchema>;

export async function tuningOf(job: Job): Promise<Tuning> {
  const origin = await readJson(join(job.folder, "origin.json"), originSchema);
  return { job: job.id, model: job.spec.model, origin };
}

export async function warnIfStale(project: Project, { job, origin }: Tuning): Promise<void> {
  if (origin.inputs === await inputsDigest(project)) return;
  const apart = await settingsApart(project, project.output("jobs", job));
  await announce(
    `The settings or data have changed since job ${job}, which is used here. ` +
      (apart.length
        ? `It was trained with ${apart.join(", ")}. Set that in the config, or train again.`
        : "Train again to bring the model up to date."),
  );
}

/** The finished job that matches today's settings and data, or else the newest. */
export async function bestJob(
  project: Project,
): Promise<{ job: Job; stale: boolean; newest: Job } | undefined> {
  // One that ended elsewhere while nothing followed it comes home now.
  await Promise.all((await runningJobs(project)).map((job) => job.refresh()));
  const finished = (await listJobs(project)).filter((job) => existsSync(job.adapter));
  const dated = await Promise.all(finished.map(async (job) => ({
    job,
    tuning: await tuningOf(job),
    time: (await stat(job.adapter)).mtimeMs,
  })));
  dated.sort((a, b) => b.time - a.time);
  const inputs = await inputsDigest(project);
  const chosen = dated.find(({ tuning }) => tuning.origin.inputs === inputs) ?? dated.at(0);
  if (!chosen) return;
  return { job: chosen.job, stale: chosen.tuning.origin.inputs !== inputs, newest: dated[0].job };
}

/** Someone who has just trained with flags expects that job, not the config's. */
async function warnOfNewer(project: Project, used: Job, newer: Job): Promise<void> {
  const apart = await settingsApart(project, newer.folder);
  if (!apart.length) return;
  await announce(
    `Job ${used.id} matches the config and is used here. To use the newer job ${newer.id}, ` +
      `set ${apart.join(", ")} in the config.`,
  );
}

/** `bestJob`, with a warning if it is stale or not the newest. */
export async function finishedJob(project: Project): Promise<Job | undefined> {
  const { job, stale, newest } = await bestJob(project) ?? {};
  if (stale) await warnIfStale(project, await tuningOf(job!));
  if (job !== newest) await warnOfNewer(project, job!, newest!);
  return job;
}

export async function failForWantOfAdapter(project: Project): Promise<never> {
  const [running] = await runningJobs(project);
  throw new TooltutorError(
    running
      ? `Job ${running.id} is still training. Wait for it with \`tt train\` or job.watch().`
      : "There is no trained adapter yet. Run `tt train`, or the notebook 13_train.",
  );
}

/** The very model that a job trains. With `weights` false, only its small files are fetched. */
export async function baseModelOf(
  { id, spec: { model } }: Job,
  weights = true,
): Promise<ModelFiles> {
  const base = await fetchModel(model.id, { revision: model.revision, weights });
  if (base.revision === model.revision) return base;
  throw new TooltutorError(`${model.id} has changed since job ${id}. Train again.`);
}

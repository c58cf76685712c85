/** Which job the name `tuned` means. */
import { existsSync } from "node:fs";
import { stat } from "node:fs/promises";
import { TooltutorError } from "../base/errors.ts";
import type { Project } from "../config/project.ts";
import { announce } from "../display/output.ts";
import { settingsApart, upToDateTest } from "../jobs/identity.ts";
import { readRequest, type Tuning, tuningOf } from "../jobs/records.ts";
import { type Job, listJobs, runningJobs } from "./job.ts";

/** Newest first. A job is stale if the settings or data have changed since it was made. */
async function finishedJobs(project: Project): Promise<{ job: Job; stale: boolean }[]> {
  const isUpToDate = await upToDateTest(project);
  const finished = (await listJobs(project)).filter((job) => existsSync(job.adapter));
  const dated = await Promise.all(finished.map(async (job) => ({
    job,
    stale: !isUpToDate((await tuningOf(job)).origin),
    time: (await stat(job.adapter)).mtimeMs,
  })));
  return dated.sort((a, b) => b.time - a.time);
}

/** `tuned` is the finished job that matches the present settings and data, or else the newest. */
export async function bestJob(
  project: Project,
): Promise<{ job: Job; stale: boolean; newest: Job } | undefined> {
  // A remote job may have ended while nothing was following it. This fetches its adapter.
  await Promise.all((await runningJobs(project)).map((job) => job.refresh()));
  const finished = await finishedJobs(project);
  if (!finished.length) return;
  const { job, stale } = finished.find(({ stale }) => !stale) ?? finished[0];
  return { job, stale, newest: finished[0].job };
}

/** `bestJob`, with a warning if it is stale or not the newest. */
export async function finishedJob(project: Project): Promise<Job | undefined> {
  const best = await bestJob(project);
  if (!best) return;
  if (best.stale) await warnIfStale(project, await tuningOf(best.job));
  if (best.job !== best.newest) await warnOfNewer(project, best.job, best.newest);
  return best.job;
}

/**
 * In `training.start_from`, `tuned` is the newest SFT job made with other settings or data. If the
 * present settings' own job counted, each `tt train` would start a new job from the last one.
 */
export async function newestSftJob(project: Project): Promise<Job | undefined> {
  for (const { job, stale } of await finishedJobs(project)) {
    if (stale && (await readRequest(job.folder)).training_config.method === "sft") return job;
  }
}

export async function warnIfStale(project: Project, { job, origin }: Tuning): Promise<void> {
  if ((await upToDateTest(project))(origin)) return;
  // A merged or exported model can outlive its job's folder.
  const folder = project.output("jobs", job);
  const apart = existsSync(folder) ? await settingsApart(project, folder) : [];
  await announce(
    `The settings or data have changed since job ${job}, which is used here. ` +
      (apart.length
        ? `It was trained with ${apart.join(", ")}. Set that in the config, or train again.`
        : "Train again to bring the model up to date."),
  );
}

/** After `tt train --epochs 3`, the user may expect that job, though the config matches another. */
async function warnOfNewer(project: Project, used: Job, newer: Job): Promise<void> {
  const apart = await settingsApart(project, newer.folder);
  if (!apart.length) return;
  await announce(
    `Job ${used.id} matches the config and is used here. To use the newer job ${newer.id}, ` +
      `set ${apart.join(", ")} in the config.`,
  );
}

export async function failForWantOfAdapter(project: Project): Promise<never> {
  const [running] = await runningJobs(project);
  throw new TooltutorError(
    running
      ? `Job ${running.id} is still training. Wait for it with \`tt train\` or job.watch().`
      : "There is no trained adapter yet. Run `tt train`, or the notebook 13_train.",
  );
}

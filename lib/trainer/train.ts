import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { TooltutorError } from "../base/errors.ts";
import type { Project } from "../config/project.ts";
import { count } from "../display/format.ts";
import { announce } from "../display/output.ts";
import { FILES, withLaunchLock, workerIsAlive } from "../jobs/folder.ts";
import { baseModelOf } from "../jobs/records.ts";
import { startWorker } from "../launchers/local.ts";
import {
  abandon,
  launcherOf,
  rejoinLocked,
  submit,
  unreachableWarning,
} from "../launchers/remote.ts";
import { launcherSettings } from "../launchers/run.ts";
import { fetchBaseModel } from "../runtime/hub.ts";
import { bundleOptions } from "./bundle_options.ts";
import { checkTraining } from "./check.ts";
import { createJobFolder } from "./create_job.ts";
import { secondsOnT4 } from "./estimate.ts";
import { Job, openJob, runningJobs } from "./job.ts";
import { packedInstructions, packFolder } from "./pack.ts";
import { newestSftJob } from "./tuned.ts";
import { setReporting } from "./wandb.ts";
import { requireWandb } from "./wandb_client.ts";

/** Starts a job where the config says, unless it is done or running. Says what it did. */
async function launch(project: Project, job: Job, detail: string): Promise<string> {
  const { config } = project;
  const earlier = await rejoinLocked(job.folder);
  if (earlier?.isOpen && earlier.record.problem && !existsSync(job.adapter)) {
    return `Attached to job ${job.id}. ${unreachableWarning(earlier)}\n` +
      `\`tt jobs resume ${job.id} --abandon\` goes on from the last downloaded checkpoint.`;
  }
  if (existsSync(job.adapter)) return `Job ${job.id} is already done.`;
  if (earlier?.isOpen) {
    const moving = earlier.record.launcher.type !== config.launcher.type;
    return `Attached to job ${job.id}, which is running on ${launcherOf(earlier).place}.` +
      (moving ? " To move it, cancel it and train again." : "");
  }
  if (await workerIsAlive(job.folder)) return `Attached to job ${job.id}, which is running.`;

  const began = `${(await job.status()).step ? "Resumed" : "Started"} job ${job.id}${detail}`;
  if (config.launcher.type === "manual") {
    return packedInstructions(await packFolder(project, job, project.output("packed")));
  }
  if (config.launcher.type === "local") {
    const { folder: weights } = await baseModelOf(job);
    await rm(join(job.folder, FILES.run), { force: true });
    await startWorker(job.folder, weights, config);
    return `${began}.`;
  }
  const options = await bundleOptions(project, job);
  const run = await submit(
    job.folder,
    launcherSettings(project),
    options,
    () => secondsOnT4(project, job),
  );
  return `${began}, on ${launcherOf(run).place}.`;
}

async function start(project: Project, job: Job, detail = ""): Promise<Job> {
  await announce(await withLaunchLock(job.folder, () => launch(project, job, detail)));
  for (const other of await runningJobs(project)) {
    if (other.id === job.id) continue;
    await announce(
      `Job ${other.id}, with other settings, is running too. \`tt cancel ${other.id}\` ends it.`,
    );
  }
  return job;
}

/** Starts the job that the config and data describe, resumes it, or attaches to it. */
export async function train(project: Project): Promise<Job> {
  const prepared = await checkTraining(project);
  const model = await fetchBaseModel(project, project.config.launcher.type === "local");
  const job = await Job.open(await createJobFolder(project, prepared, model));
  await setReporting(project, job);
  const used = `${count(prepared.traces.length)} of ${count(prepared.data.train.length)}`;
  const rows = `${prepared.noun}s`;
  const earlier = rows === "pairs" && !prepared.start && await newestSftJob(project);
  if (earlier) {
    await announce(
      `DPO starts from the base model. To go on from job ${earlier.id}, add --start-from tuned ` +
        "or set training.start_from.",
    );
  }
  const from = prepared.start ? `, from ${prepared.start.name}` : "";
  return start(project, job, ` on ${used} training ${rows}${from}`);
}

/**
 * Goes on with a job from its last checkpoint, on the config's launcher. `abandon` first gives up a
 * run that can't be reached, whose machine may still be live.
 */
export async function resumeJob(
  project: Project,
  id: string,
  options: { abandon?: boolean } = {},
): Promise<Job> {
  const job = await openJob(project, id);
  // Reporting is only ever turned on here, so a job started with --report-to wandb keeps it.
  if (project.config.training.report_to === "wandb") {
    await requireWandb();
    await setReporting(project, job);
  }
  const { state } = await job.refresh();
  if (state === "unreachable" && options.abandon) await abandon(job.folder);
  else if (state === "unreachable") {
    throw new TooltutorError(
      `${(await job.status()).warning}\nResuming could pay for two machines. If you have ended ` +
        "that one, or accept this, add --abandon.",
    );
  }
  return start(project, job);
}

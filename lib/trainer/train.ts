import { existsSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { TooltutorError } from "../config/errors.ts";
import type { Project } from "../config/project.ts";
import { count } from "../display/format.ts";
import { announce } from "../display/output.ts";
import { fetchBaseModel } from "../runtime/hub.ts";
import { Job } from "./job.ts";
import { createJobFolder } from "./job_folder.ts";
import { launch, workerIsAlive } from "./launcher.ts";
import { prepare } from "./prepare.ts";

export async function listJobs(project: Project): Promise<Job[]> {
  const folder = project.output("jobs");
  const names = existsSync(folder) ? await readdir(folder) : [];
  const ids = names.filter((name) => /^[0-9a-f]{12}$/.test(name)).sort();
  return Promise.all(ids.map((id) => Job.open(project.output("jobs", id))));
}

export async function runningJobs(project: Project): Promise<Job[]> {
  const jobs = await listJobs(project);
  const alive = await Promise.all(jobs.map((job) => workerIsAlive(job.folder)));
  return jobs.filter((_, index) => alive[index]);
}

/** A job by its id. This starts nothing. */
export async function openJob(project: Project, id: string): Promise<Job> {
  const jobs = await listJobs(project);
  const job = jobs.find((job) => job.id === id);
  if (job) return job;
  const ids = jobs.map((job) => job.id).join(", ") || "none";
  throw new TooltutorError(`This project has no job ${id}. Its jobs are: ${ids}.`);
}

/** Starts the job that the config and data describe, resumes it, or attaches to it. */
export async function train(project: Project): Promise<Job> {
  const prepared = await prepare(project);
  const model = await fetchBaseModel(project);
  const job = await Job.open(await createJobFolder(project, prepared, model));
  const verb = (await job.status()).step ? "Resumed" : "Started";
  if (existsSync(job.adapter)) {
    await announce(`Job ${job.id} is already done.`);
  } else if (await launch(job.folder, model.folder, project.config.training)) {
    const used = `${count(prepared.traces.length)} of ${count(prepared.data.train.length)}`;
    await announce(`${verb} job ${job.id} on ${used} training traces.`);
  } else {
    await announce(`Attached to job ${job.id}, which is running.`);
  }
  for (const other of await runningJobs(project)) {
    if (other.id === job.id) continue;
    await announce(
      `Job ${other.id}, with other settings, is running too. \`tt cancel ${other.id}\` ends it.`,
    );
  }
  return job;
}

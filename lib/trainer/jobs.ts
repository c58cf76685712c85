import { existsSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { TooltutorError } from "../base/errors.ts";
import type { Project } from "../config/project.ts";
import { workerIsAlive } from "../launchers/local.ts";
import { Run } from "../launchers/run.ts";
import { isJobId } from "./inputs.ts";
import { Job } from "./job.ts";

/** The project's jobs, by id. This starts nothing. */
export async function listJobs(project: Project): Promise<Job[]> {
  const folder = project.output("jobs");
  const names = existsSync(folder) ? await readdir(folder) : [];
  const ids = names.filter(isJobId).sort();
  return Promise.all(ids.map((id) => Job.open(project.output("jobs", id))));
}

/** True if it runs here, or may hold a machine elsewhere. */
export async function isLive({ folder }: Job): Promise<boolean> {
  return await workerIsAlive(folder) || Boolean((await Run.read(folder))?.isOpen);
}

export async function runningJobs(project: Project): Promise<Job[]> {
  const jobs = await listJobs(project);
  const live = await Promise.all(jobs.map(isLive));
  return jobs.filter((_, index) => live[index]);
}

/** A job by its id. This starts nothing. */
export async function openJob(project: Project, id: string): Promise<Job> {
  const jobs = await listJobs(project);
  const job = jobs.find((job) => job.id === id);
  if (job) return job;
  const ids = jobs.map((job) => job.id).join(", ") || "none";
  throw new TooltutorError(`This project has no job ${id}. Its jobs are: ${ids}.`);
}

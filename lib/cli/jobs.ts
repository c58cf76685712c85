import { type Command, Option } from "commander";
import { TooltutorError } from "../base/errors.ts";
import { openProject, type Project } from "../config/project.ts";
import { LAUNCHER_NAMES } from "../config/schema.ts";
import { announce } from "../display/output.ts";
import type { JobStatus } from "../jobs/events.ts";
import { jobsView } from "../jobs/view.ts";
import { type Job, listJobs, openJob, runningJobs } from "../trainer/job.ts";
import { importJob, packedInstructions, packJob } from "../trainer/pack.ts";
import { resumeJob } from "../trainer/train.ts";
import { setReporting } from "../trainer/wandb.ts";
import { print } from "./json.ts";
import { projectCommand } from "./shared.ts";

export const launcherOption = () =>
  new Option("--launcher <name>", "where to run, instead of the config's").choices(LAUNCHER_NAMES);

/** With no id: the project's only job, or its only running one. */
async function chosenJob(project: Project, id?: string): Promise<Job> {
  if (id) return openJob(project, id);
  const all = await listJobs(project);
  const choices = all.length === 1 ? all : await runningJobs(project);
  if (choices.length === 1) return choices[0];
  const ids = all.map((job) => job.id).join(", ");
  throw new TooltutorError(ids ? `Name a job: ${ids}.` : "This project has no job yet.");
}

export async function watchToEnd(job: Job): Promise<JobStatus & { adapter: string }> {
  if ((await job.status()).state !== "packed") await job.watch();
  const status = await job.status();
  if (status.state === "running" || status.state === "unreachable") {
    throw new DOMException(
      `\`tt jobs attach ${job.id}\` attaches again, and \`tt cancel\` ends it.`,
      "AbortError",
    );
  }
  if (status.state === "cancelled") {
    throw new TooltutorError(
      `Job ${job.id} was cancelled. \`tt jobs resume ${job.id}\` resumes it.`,
    );
  }
  return { ...status, adapter: job.adapter };
}

export async function showToEnd(job: Job, json: boolean, output?: string): Promise<JobStatus> {
  const status = await watchToEnd(job);
  if (output && status.state === "done") status.adapter = await job.saveAdapter(output);
  print(json, status, status.state === "done" ? [`The adapter is in ${status.adapter}`] : []);
  return status;
}

export function addCancel(parent: Command): void {
  projectCommand(parent, "cancel", "end a running job, with a checkpoint")
    .argument("[job]", "its id; by default, every running job of the project")
    .option("--abandon", "give up on one that can't be reached")
    .action(async (id, { json, config, abandon }) => {
      const project = await openProject({ config });
      if (id) await openJob(project, id); // refuses an unknown id
      const jobs = (await runningJobs(project)).filter((job) => !id || job.id === id);
      await Promise.all(jobs.map((job) => job.cancel({ abandon })));
      const cancelled = jobs.map((job) => job.id);
      print(json, { cancelled }, [jobs.length ? `Cancelled ${cancelled}.` : "Nothing to cancel."]);
    });
}

export function addJobs(tt: Command): void {
  const jobs = tt.command("jobs").alias("job").description("list, follow, move and end jobs");
  const onJob = (name: string, description: string) =>
    projectCommand(jobs, name, description).argument("[job]", "its id, if there are several");

  projectCommand(jobs, "list", "show each job's state (the default)", { isDefault: true })
    .action(async ({ json, config }) => {
      const all = await listJobs(await openProject({ config }));
      const statuses = await Promise.all(all.map((job) => job.refresh()));
      const rows = statuses.map(({ training: _, validation: __, ...status }, at) => ({
        ...status,
        model: all[at].spec.model.id,
      }));
      print(json, { jobs: rows }, [jobsView(rows)]);
      for (const { id, warning } of rows) if (warning) await announce(`${id}: ${warning}`);
    });

  onJob("attach", "follow a job to its end").action(async (id, { json, config }) => {
    const project = await openProject({ config });
    const job = await chosenJob(project, id);
    if (project.config.training.report_to === "wandb") await setReporting(project, job);
    await showToEnd(job, json);
  });

  onJob("logs", "print a job's events and its worker's log")
    .action(async (id, { json, config }) => {
      const job = await chosenJob(await openProject({ config }), id);
      await job.refresh();
      const log = await job.log();
      print(json, { id: job.id, log }, [log]);
    });

  addCancel(jobs);

  onJob("resume", "go on from the last checkpoint")
    .addOption(launcherOption())
    .option("--abandon", "first give up on a run that can't be reached")
    .action(async (id, { json, config, launcher, abandon }) => {
      const project = await openProject({ config, overrides: { launcher: { type: launcher } } });
      const job = await chosenJob(project, id);
      await showToEnd(await resumeJob(project, job.id, { abandon }), json);
    });

  projectCommand(jobs, "pack", "write a bundle and a notebook to run on any Colab")
    .option("--output <folder>", "where to write them (default: outputs/packed)")
    .action(async ({ json, config, output }) => {
      const packed = await packJob(await openProject({ config }), { output });
      print(json, packed, [packedInstructions(packed)]);
    });

  projectCommand(jobs, "import", "take back what the packed notebook wrote")
    .argument("<result>", "the zip, or the folder that it was unpacked into")
    .action(async (result, { json, config }) => {
      const job = await importJob(await openProject({ config }), result);
      const status = await job.status();
      print(json, { ...status, adapter: job.adapter }, []);
      if (status.state === "failed") Deno.exitCode = 1;
    });
}

/** The `manual` launcher: packing a job for the user to run, and importing its result. */
import { existsSync } from "node:fs";
import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { TooltutorError } from "../base/errors.ts";
import { type Project, shortPath } from "../config/project.ts";
import { announce } from "../display/output.ts";
import { checkpointStep, FILES, withLaunchLock } from "../jobs/folder.ts";
import { goesByDrive, type PackedJob, writePackedJob } from "../launchers/manual.ts";
import { openResult, takeFiles, takeTensors } from "../launchers/result.ts";
import { Run } from "../launchers/run.ts";
import { fetchBaseModel } from "../runtime/hub.ts";
import { bundleOptions } from "./bundle_options.ts";
import { createJobFolder } from "./create_job.ts";
import { isLive, Job, openJob } from "./job.ts";
import { prepare } from "./prepare.ts";

export function packedInstructions({ job, bundle, notebook, result }: PackedJob): string {
  return [
    `Packed job ${job}.`,
    `1. Open ${shortPath(notebook)} in Colab (File, Upload notebook), and run it.`,
    goesByDrive(bundle)
      ? `2. It reads ${shortPath(bundle)} from Google Drive, so put that in My Drive first.`
      : `2. Give it ${shortPath(bundle)} when it asks.`,
    `3. Back here, run \`tt job import ${result}\`.`,
  ].join("\n");
}

async function refuseIfLive(job: Job): Promise<void> {
  if (!await isLive(job)) return;
  throw new TooltutorError(`Job ${job.id} is running. End it first: \`tt jobs cancel ${job.id}\`.`);
}

/** The caller holds the job's launch lock. */
export async function packFolder(project: Project, job: Job, output: string): Promise<PackedJob> {
  const packed = await writePackedJob(job.folder, output, await bundleOptions(project, job));
  const settings = { ...project.config.launcher, type: "manual" } as const;
  await Run.create(job.folder, settings).save({ phase: "packed" });
  return packed;
}

/** Writes the project's job as a bundle and a Python notebook, to run on any Colab. */
export async function packJob(
  project: Project,
  { output = project.output("packed") }: { output?: string } = {},
): Promise<PackedJob> {
  const prepared = await prepare(project);
  const model = await fetchBaseModel(project, false);
  const job = await Job.open(await createJobFolder(project, prepared, model));
  return withLaunchLock(job.folder, async () => {
    if (existsSync(job.adapter)) {
      throw new TooltutorError(`Job ${job.id} is already done. Change a setting to make another.`);
    }
    await refuseIfLive(job);
    return packFolder(project, job, output);
  });
}

/** Imports what a packed notebook wrote: its result, or one of its checkpoints. */
export async function importJob(project: Project, path: string): Promise<Job> {
  await mkdir(project.output(), { recursive: true });
  await using result = await openResult(path, project.output());
  const job = await openJob(project, result.job).catch((error) => {
    const cure = "Import it in the project that packed it, or pack that job again here.";
    throw new TooltutorError(`${path} was not imported. ${error.message} ${cure}`);
  });
  await withLaunchLock(job.folder, async () => {
    await refuseIfLive(job);
    const taken = await takeTensors(result, job.folder);
    const step = checkpointStep(job.folder);
    // A result with no tensors still says why the job failed.
    const tellsMore = !existsSync(job.adapter) && step <= checkpointStep(result.path);
    if (!taken && !tellsMore) {
      return announce(`Job ${job.id} has got further here than in ${path}, so nothing changed.`);
    }
    await takeFiles(result, job.folder, [FILES.replies, FILES.workerLog, FILES.events]);
    for (const name of [FILES.run, FILES.cancel]) await rm(join(job.folder, name), { force: true });
    if (taken === "adapter") return announce(`Imported job ${job.id}, which is done.`);
    const { state, error } = await job.status();
    await announce(
      `Imported job ${job.id}, which ${
        state === "failed" ? `failed. ${error}` : "is unfinished."
      } ` +
        `Pack it or train again to ${step ? `go on from step ${step}` : "start afresh"}.`,
    );
  });
  return job;
}

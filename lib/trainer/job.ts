import { existsSync } from "node:fs";
import { readdir, readFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { TooltutorError } from "../base/errors.ts";
import { readJson } from "../base/files.ts";
import type { Project } from "../config/project.ts";
import { interruptible } from "../display/interrupt.ts";
import { announce, LiveOutput } from "../display/output.ts";
import { Progress } from "../display/progress.ts";
import { View, Viewable } from "../display/view.ts";
import { saveAdapter } from "../jobs/adapter_folder.ts";
import { EventLog, type JobStatus, statusFrom } from "../jobs/events.ts";
import { FILES, workerIsAlive } from "../jobs/folder.ts";
import { isJobId } from "../jobs/identity.ts";
import { type JobSpec, jobSpecSchema, type StoredJob } from "../jobs/records.ts";
import { eventLine, keptLine, lossCurve, progressLine, setupLine } from "../jobs/view.ts";
import { stopWorker, whyInterrupted } from "../launchers/local.ts";
import { abandon, cancelRun, rejoin, unreachableWarning } from "../launchers/remote.ts";
import { Run } from "../launchers/run.ts";
import { validationsIn } from "./plan.ts";
import { WandbReport } from "./wandb.ts";

const POLL_MS = 500;

/** A handle for watching and controlling a job. The job keeps running without it. */
export class Job extends Viewable implements StoredJob {
  readonly id: string;
  /** The folder in which the PEFT adapter appears when the job is done. */
  readonly adapter: string;
  readonly #log: EventLog;

  private constructor(readonly folder: string, readonly spec: JobSpec) {
    super();
    this.id = basename(folder);
    this.adapter = join(folder, FILES.adapter);
    this.#log = new EventLog(join(folder, FILES.events));
  }

  static async open(folder: string): Promise<Job> {
    return new Job(folder, await readJson(join(folder, FILES.spec), jobSpecSchema));
  }

  async status(): Promise<JobStatus> {
    try {
      return await this.#status();
    } catch (error) {
      if (existsSync(this.folder)) throw error;
      throw new TooltutorError(
        `${this.folder} was moved or deleted. A job goes on if its project is renamed: run ` +
          `\`tt jobs attach ${this.id}\` in the new folder.`,
      );
    }
  }

  async #status(): Promise<JobStatus> {
    // Checked before reading the log, so that a worker found dead has written its last event.
    const alive = await workerIsAlive(this.folder);
    const run = await Run.read(this.folder);
    const unreachable = run?.isOpen && (!alive || run.record.problem);
    const hasAdapter = existsSync(this.adapter);
    const { steps } = this.spec;
    const validations = validationsIn(steps);
    const job = { id: this.id, steps, validations, alive: alive && !unreachable, hasAdapter };
    const launcher = run?.record.launcher.type ?? "local";
    const status = { ...statusFrom(this.#log.read(), job), launcher };
    if (unreachable) {
      const state = hasAdapter ? "done" : "unreachable";
      return { ...status, state, error: undefined, warning: unreachableWarning(run) };
    }
    if (run?.record.phase === "packed") return { ...status, state: "packed", error: undefined };
    if (status.state !== "interrupted" || status.error) return status;
    if (existsSync(join(this.folder, FILES.cancel))) return { ...status, state: "cancelled" };
    return { ...status, error: await whyInterrupted(this.folder) };
  }

  /** The status, after reconnecting to a remote run if nothing is following it. */
  async refresh(): Promise<JobStatus> {
    await rejoin(this.folder);
    return this.status();
  }

  /** The job's events, and then what the worker printed. */
  async log(): Promise<string> {
    const path = join(this.folder, FILES.workerLog);
    const printed = existsSync(path) ? await readFile(path, "utf8") : "";
    const events = this.#log.read().map(eventLine).join("\n");
    return printed.trim() ? `${events}\n\nThe worker printed:\n${printed.trimEnd()}` : events;
  }

  /**
   * Draws the job's progress until it ends, and throws if it failed. Stop, Ctrl-C or `signal` ends
   * the watching and leaves the job running. With `training.report_to`, it also reports the job.
   */
  async watch({ signal }: { signal?: AbortSignal } = {}): Promise<void> {
    await using report = new WandbReport(this);
    const { state, error } = await interruptible((stop) => this.#follow(stop, report), signal);
    if (error) {
      const log = join(this.folder, FILES.workerLog);
      throw new TooltutorError(`Job ${this.id} did not finish. ${error} Its log is ${log}.`);
    }
    const parting = {
      running: `Stopped watching. Job ${this.id} is still running.`,
      unreachable: `Stopped watching. Job ${this.id} may still be running.`,
      packed: `Job ${this.id} waits to be run by hand. \`tt job import\` takes its result back.`,
    }[state as string];
    if (parting) await announce(parting);
  }

  async #follow(stop: AbortSignal, report: WandbReport): Promise<JobStatus> {
    const curve = new LiveOutput();
    await using bar = new Progress("Training", this.spec.steps);
    const told = new Set<string>();
    let [pointsDrawn, warned] = [0, false];
    for (;;) {
      const status = await this.refresh();
      if (status.warning && !warned) await announce(status.warning);
      if (!status.warning && warned) await announce("The job can be reached again.");
      warned = Boolean(status.warning);
      for (const line of [...status.notices, setupLine(status), keptLine(status)]) {
        if (line && !told.has(line)) await announce(line);
        if (line) told.add(line);
      }
      await report.update(status);
      bar.update(status.step, progressLine(status));
      const points = status.training.length + status.validation.length;
      if (points !== pointsDrawn) await curve.update(() => lossCurve(status));
      pointsDrawn = points;
      if (!["running", "unreachable"].includes(status.state) || stop.aborted) return status;
      await sleep(POLL_MS);
    }
  }

  /**
   * Ends the job, with a checkpoint where its launcher allows, and releases its machine. Training
   * again resumes it. A job that can't be reached throws, unless `abandon` gives up on it.
   */
  async cancel(options: { abandon?: boolean } = {}): Promise<void> {
    if (!(await Run.read(this.folder))?.isOpen) return stopWorker(this.folder);
    await cancelRun(this.folder).catch((error) =>
      options.abandon ? abandon(this.folder) : Promise.reject(error)
    );
  }

  /**
   * Copies the finished adapter and its tokenizer to the top of `folder`, with a metadata.json, and
   * returns the folder. Other files there are kept; an adapter that we did not write is refused.
   */
  async saveAdapter(folder: string): Promise<string> {
    if (!existsSync(this.adapter)) {
      const { state } = await this.status();
      throw new TooltutorError(
        `Job ${this.id} has no adapter to save: its state is "${state}". Train it to its end first.`,
      );
    }
    await saveAdapter(this, folder);
    return folder;
  }

  view(): View {
    return new View(`Job ${this.id}: ${this.spec.steps} steps of ${this.spec.model.id}`);
  }
}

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

import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { TooltutorError } from "../config/errors.ts";
import { readJson } from "../config/files.ts";
import { interruptible } from "../display/interrupt.ts";
import { announce, LiveOutput } from "../display/output.ts";
import { Progress } from "../display/progress.ts";
import { View, Viewable } from "../display/view.ts";
import { EventLog, type JobStatus, statusFrom } from "./events.ts";
import { type JobSpec, jobSpecSchema } from "./job_folder.ts";
import { stopWorker, whyInterrupted, workerIsAlive } from "./launcher.ts";
import { lossCurve, progressLine, setupLine } from "./view.ts";

const POLL_MS = 500;

/** A handle on a job folder. The job runs on without it. */
export class Job extends Viewable {
  readonly id: string;
  /** Where the PEFT adapter appears when the job is done. */
  readonly adapter: string;
  readonly #log: EventLog;

  private constructor(readonly folder: string, readonly spec: JobSpec) {
    super();
    this.id = basename(folder);
    this.adapter = join(folder, "adapter");
    this.#log = new EventLog(join(folder, "events.jsonl"));
  }

  static async open(folder: string): Promise<Job> {
    return new Job(folder, await readJson(join(folder, "job.json"), jobSpecSchema));
  }

  async status(): Promise<JobStatus> {
    // In this order, so that a worker found dead has already written its last event.
    const alive = await workerIsAlive(this.folder);
    const status = statusFrom(this.#log.read(), {
      id: this.id,
      steps: this.spec.steps,
      alive,
      hasAdapter: existsSync(this.adapter),
    });
    if (status.state !== "interrupted") return status;
    if (existsSync(join(this.folder, "cancel"))) return { ...status, state: "cancelled" };
    return { ...status, error: await whyInterrupted(this.folder) };
  }

  /**
   * Draws the job's progress until it ends, and throws if it failed. Stop, Ctrl-C or `signal` ends
   * the watching and leaves the job running.
   */
  async watch({ signal }: { signal?: AbortSignal } = {}): Promise<void> {
    const { state, error } = await interruptible((stop) => this.#follow(stop), signal);
    if (error) {
      const log = join(this.folder, "worker.log");
      throw new TooltutorError(`Job ${this.id} did not finish. ${error} Its log is ${log}.`);
    }
    if (state === "running") await announce(`Stopped watching. Job ${this.id} is still running.`);
  }

  async #follow(stop: AbortSignal): Promise<JobStatus> {
    const curve = new LiveOutput();
    await using bar = new Progress("Training", this.spec.steps);
    const told = new Set<string>();
    let pointsDrawn = 0;
    for (;;) {
      const status = await this.status();
      for (const line of [...status.notices, setupLine(status)]) {
        if (line && !told.has(line)) await announce(line);
        if (line) told.add(line);
      }
      bar.update(status.step, progressLine(status));
      const points = status.training.length + status.validation.length;
      if (points !== pointsDrawn) await curve.update(() => lossCurve(status));
      pointsDrawn = points;
      if (status.state !== "running" || stop.aborted) return status;
      await sleep(POLL_MS);
    }
  }

  /** Ends the job after its current step, with a checkpoint. Training again resumes it. */
  cancel(): Promise<void> {
    return stopWorker(this.folder);
  }

  view(): View {
    return new View(`Job ${this.id}: ${this.spec.steps} steps of ${this.spec.model.id}`);
  }
}

import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import process from "node:process";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { z } from "zod";
import { digest } from "../base/digest.ts";
import { messageOf } from "../base/errors.ts";
import { jsonLines, readJson, writeJson } from "../base/files.ts";
import type { Project } from "../config/project.ts";
import { announce } from "../display/output.ts";
import type { JobStatus } from "../jobs/events.ts";
import { FILES, withLaunchLock } from "../jobs/folder.ts";
import { type Plan, readPlan, readRequest, type StoredJob } from "../jobs/records.ts";
import { metricRows } from "./metrics.ts";
import { spawnWandb } from "./wandb_client.ts";

/** Longer than the script's own limits on opening and finishing a run, put together. */
const GIVE_UP_MS = 90_000;

const runSchema = z.object({
  format: z.literal(1),
  /** Not the job's id: two people can train the same job, and wandb never reuses a deleted id. */
  run: z.string(),
  project: z.string(),
  enabled: z.boolean(),
});

const recordPath = (job: StoredJob) => join(job.folder, FILES.wandbRun);

async function readRun(job: StoredJob): Promise<z.output<typeof runSchema> | undefined> {
  return existsSync(recordPath(job)) ? await readJson(recordPath(job), runSchema) : undefined;
}

/** Saves the config's `report_to` with the job, for whatever watches it later. */
export function setReporting(project: Project, job: StoredJob): Promise<void> {
  const enabled = project.config.training.report_to === "wandb";
  return withLaunchLock(job.folder, async () => {
    const old = await readRun(job);
    if (enabled === (old?.enabled ?? false)) return;
    await writeJson(recordPath(job), {
      format: 1,
      run: digest(crypto.randomUUID()),
      // wandb refuses these characters, and longer names.
      project: project.config.project.name.replace(/[/\\#?%:]/g, "-").slice(0, 128),
      ...old,
      enabled,
    });
    if (enabled) return;
    await announce(`Job ${job.id} is no longer reported to wandb. --report-to wandb goes on.`);
  });
}

/** Feeds a job's metrics to wandb, if it is to be reported. Every failure is only a warning. */
export class WandbReport implements AsyncDisposable {
  #feed?: {
    child: Deno.ChildProcess;
    input: WritableStreamDefaultWriter<Uint8Array>;
    plan: Plan;
    ended: Promise<unknown>;
  };
  #lock?: Deno.FsFile;
  #failed = false;
  #nextStep = 0;
  #state: JobStatus["state"] = "running";

  constructor(readonly job: StoredJob) {}

  async update(status: JobStatus): Promise<void> {
    if (this.#failed || status.state === "packed") return;
    this.#state = status.state;
    try {
      if (!this.#feed) await this.#start();
      if (!this.#feed) return;
      const rows = metricRows(status, this.#feed.plan, this.#nextStep);
      if (!rows.length) return;
      this.#send(rows);
      this.#nextStep = rows.at(-1)!.step + 1;
    } catch (error) {
      await this.#warn(messageOf(error));
    }
  }

  async #start(): Promise<void> {
    const { id, folder, spec } = this.job;
    const record = await readRun(this.job);
    if (!record?.enabled) return;
    // Of two watchers one reports, and the other takes over when that one stops.
    this.#lock ??= await Deno.open(join(folder, FILES.wandbLock), { create: true, write: true });
    if (!await this.#lock.tryLock(true)) return;
    const plan = await readPlan(folder);
    const { format: _, training_config, ...data } = await readRequest(folder);
    const { child, ended } = await spawnWandb(folder);
    const relay = async () => {
      for await (const line of createInterface(Readable.from(child.stdout))) await announce(line);
      const { fault } = await ended;
      if (fault) await this.#warn(fault);
    };
    this.#feed = { child, input: child.stdin.getWriter(), plan, ended: relay() };
    this.#send([{
      run: record.run,
      project: record.project,
      name: id,
      count: resolve(folder, FILES.wandbCount),
      config: {
        base_model: spec.model.id,
        ...training_config,
        ...data,
        steps: spec.steps,
        job: id,
      },
    }]);
  }

  /** Not awaited, so that a slow server can't hold up the progress bar. `ended` reports errors. */
  #send(lines: object[]): void {
    this.#feed!.input.write(new TextEncoder().encode(jsonLines(lines))).catch(() => {});
  }

  async #warn(fault: string): Promise<void> {
    if (this.#failed) return;
    this.#failed = true;
    const cure = /error 40[13]/.test(fault) ? " Check WANDB_API_KEY and WANDB_ENTITY." : "";
    await announce(
      `Reporting to wandb failed: ${fault}${cure}\nThe job is unharmed. Once that is mended, ` +
        `\`tt jobs attach ${this.job.id}\` or job.watch() sends the steps that are missing.`,
    );
  }

  async [Symbol.asyncDispose](): Promise<void> {
    using _lock = this.#lock;
    if (!this.#feed) return;
    const { child, input, ended } = this.#feed;
    this.#send([{ state: this.#state }]);
    input.close().catch(() => {});
    const timer = setTimeout(() => {
      this.#warn(`Its client did not finish in ${GIVE_UP_MS / 1000} seconds.`);
      try {
        process.kill(-child.pid, "SIGKILL"); // the group, since the client starts a helper
      } catch { /* it has just ended */ }
    }, GIVE_UP_MS);
    await ended.finally(() => clearTimeout(timer));
  }
}

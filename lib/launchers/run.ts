import { existsSync } from "node:fs";
import { basename, join, relative } from "node:path";
import { z } from "zod";
import { readJson, writeJson } from "../base/files.ts";
import type { Project } from "../config/project.ts";
import { type Config, SECTIONS } from "../config/schema.ts";
import { FILES } from "../jobs/folder.ts";

export const runSchema = z.object({
  format: z.literal(1),
  /** Names the run's session, label and files on the service, so that it can be found again. */
  name: z.string().regex(/^tooltutor-[0-9a-f]{12}-[0-9a-f]{6}$/),
  launcher: SECTIONS.launcher,
  /** `launcher.ssh_config` as seen from the job's folder, to find it in a project that has moved. */
  ssh_config_from_job: z.string().optional(),
  /** "submitting" is saved before a machine is requested, so a crash can't hide a paid one. */
  phase: z.enum(["packed", "submitting", "running", "collected", "closed"]),
  /** The service's ids for the run's job, account or VM. */
  handles: z.record(z.string(), z.string()),
  /** How many lines of the remote log have been read. */
  log_lines: z.int(),
  /** The steps of the last checkpoints that the log announced. */
  offered: z.array(z.int()),
  /** When the service was last asked, and what went wrong then. */
  asked_at: z.number(),
  problem: z.string().optional(),
});
export type RunRecord = z.output<typeof runSchema>;

/** The launcher's settings, with no path that depends on the working folder. */
export function launcherSettings(project: Project): Config["launcher"] {
  const { launcher } = project.config;
  return { ...launcher, ssh_config: launcher.ssh_config && project.absolute(launcher.ssh_config) };
}

/** run.json: a job's latest run on another machine. */
export class Run {
  #saving = Promise.resolve();

  private constructor(readonly folder: string, readonly record: RunRecord) {}

  /** Not on disk until it is saved. */
  static create(folder: string, launcher: Config["launcher"]): Run {
    const name = `tooltutor-${basename(folder)}-${crypto.randomUUID().slice(0, 6)}`;
    const nothingYet = { handles: {}, log_lines: 0, offered: [], asked_at: 0 };
    const ssh_config_from_job = launcher.ssh_config
      ? relative(folder, launcher.ssh_config)
      : undefined;
    const settings = { launcher, ssh_config_from_job };
    return new Run(folder, { format: 1, name, ...settings, phase: "submitting", ...nothingYet });
  }

  static async read(folder: string): Promise<Run | undefined> {
    const path = join(folder, FILES.run);
    return existsSync(path) ? new Run(folder, await readJson(path, runSchema)) : undefined;
  }

  /** The launcher's settings, with `ssh_config` where it is now. */
  get settings(): Config["launcher"] {
    const { launcher, ssh_config_from_job } = this.record;
    if (!ssh_config_from_job || existsSync(launcher.ssh_config!)) return launcher;
    const moved = join(this.folder, ssh_config_from_job);
    return existsSync(moved) ? { ...launcher, ssh_config: moved } : launcher;
  }

  /** True while a machine may be held for it. */
  get isOpen(): boolean {
    return this.record.phase !== "packed" && this.record.phase !== "closed";
  }

  save(changes: Partial<RunRecord> = {}): Promise<void> {
    Object.assign(this.record, changes);
    const write = () => writeJson(join(this.folder, FILES.run), this.record);
    return this.#saving = this.#saving.then(write, write);
  }
}

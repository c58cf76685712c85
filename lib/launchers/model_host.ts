import { mkdir, readdir } from "node:fs/promises";
import { isAbsolute, join } from "node:path";
import { z } from "zod";
import { digest } from "../base/digest.ts";
import { scratchFolder } from "../base/scratch.ts";
import type { Project } from "../config/project.ts";
import { announce } from "../display/output.ts";
import { homePath } from "../runtime/home.ts";
import { type ModelFiles, tokenFor, workerFilesIn } from "../runtime/hub.ts";
import { Worker } from "../runtime/worker.ts";
import { type Contents, filesIn, writeZip } from "./archive.ts";
import { workerCode } from "./bundle.ts";
import { locationSchema } from "./control.ts";
import { launcherSettings } from "./run.ts";
import { SshHost } from "./ssh_host.ts";

const environmentSchema = z.object({ python: z.string(), weights: z.string().nullable() });

/** An SSH host that holds a model for merging, evaluation and chat. */
export class ModelHost {
  private constructor(
    readonly ssh: SshHost,
    /** The base model's folder there. */
    readonly weights: string,
    readonly program: { python: string; code: string },
  ) {}

  /** Gives the host whatever it lacks of the worker, its packages and the model. */
  static async open(project: Project, { id, revision, folder }: ModelFiles): Promise<ModelHost> {
    const settings = launcherSettings(project);
    const ssh = new SshHost(settings.host![0], settings);
    await announce(`Setting up ${id} on ${ssh.name}. The first time can take some minutes.`);
    const files = await workerCode();
    const sources = Object.values(files).map((f) => "path" in f && Deno.readTextFileSync(f.path));
    const code = await place(ssh, `worker-${digest(sources)}`, files);
    const uploaded = isAbsolute(id) &&
      await place(ssh, `weights/${revision}`, filesIn(folder, await workerFilesIn(folder)));
    const token = await tokenFor(id, revision);
    const { python, weights } = await ssh.ask("set_up", {
      code,
      home: ssh.path(),
      model: uploaded ? [] : [id, revision],
      env: token ? { HF_TOKEN: token } : {},
    }, environmentSchema);
    return new ModelHost(ssh, uploaded || weights!, { python, code });
  }

  /** The folder there that holds a job's adapter. */
  async adapter(job: string, folder: string): Promise<string> {
    return place(this.ssh, `adapters/${job}`, filesIn(folder, await readdir(folder)));
  }

  async startWorker(): Promise<Worker> {
    const log = this.ssh.path("worker.log");
    const { child } = await this.ssh.open("serve", { ...this.program, log });
    return new Worker(
      child,
      (lastLines) =>
        `The worker on ${this.ssh.name} has ended: the connection dropped, or it ran out of ` +
        `memory. Open the model again. Its log there is ${log}.\n${lastLines}`,
    );
  }
}

/** Uploads a folder unless the host has it, and returns its whole path there. */
async function place(ssh: SshHost, name: string, contents: Contents): Promise<string> {
  const { path, exists } = await ssh.ask("locate", { path: ssh.path(name) }, locationSchema);
  if (exists) return path;
  await mkdir(homePath(), { recursive: true });
  await using scratch = await scratchFolder(homePath());
  const zip = join(scratch.path, "upload.zip");
  await writeZip(zip, contents);
  await ssh.ask("unpack", { folder: path }, z.null(), zip);
  return path;
}

import { existsSync } from "node:fs";
import { rename } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { TooltutorError } from "../base/errors.ts";
import { writeJson } from "../base/files.ts";
import { scratchFolder } from "../base/scratch.ts";
import { announce } from "../display/output.ts";
import { errorSummary, linesOf, Program, TRANSFER_MS } from "./command.ts";
import {
  type Launcher,
  type RemoteState,
  secondsBefore,
  skipping,
  type Submission,
} from "./launcher.ts";
import type { Run } from "./run.ts";

/** The default card is a P100, for which Kaggle's own PyTorch has no kernels. */
const T4 = "NvidiaTeslaT4";
const SESSION_SECONDS = 12 * 3600;
const DATASET_WAIT_MS = 20 * 60_000;
/** Not ".zip", which Kaggle would unpack. */
const BUNDLE = "tooltutor.bundle";
/** It exits with 0 even if the job fails, so that Kaggle keeps the archive with the error. */
const SCRIPT = `import glob, subprocess, sys, tempfile
[bundle] = glob.glob("../input/**/${BUNDLE}", recursive=True)
subprocess.run([sys.executable, bundle, tempfile.mkdtemp()])
`;
const ENDED = ["COMPLETE", "ERROR", "CANCEL_ACKNOWLEDGED"];
/** Kaggle answers 403 for what doesn't exist, as it might be somebody's private work. */
const NOT_THERE = /\b40[34] Client Error|Cannot access kernel/;

/** Kaggle, through its CLI. A push carries only a script, so the bundle is a private data set. */
export class KaggleLauncher implements Launcher {
  readonly place = "Kaggle";
  readonly liveFiles = false;
  readonly #kaggle = new Program("kaggle", [], "Install it with `uv tool install kaggle`.");

  constructor(readonly run: Run) {}

  get howToRelease(): string {
    return `To end it, open the notebook ${this.#kernel} on Kaggle and stop its run.`;
  }

  get #kernel(): string {
    return `${this.run.record.handles.owner}/${this.run.record.name}`;
  }

  /** A data set and a notebook can't share a title. */
  get #dataset(): string {
    return `${this.#kernel}-job`;
  }

  /** The CLI exits with 0 after some refusals, so its output must match `success`. */
  async #expect(success: RegExp, args: string[], cure?: string): Promise<string[]> {
    const ran = await this.#kaggle.run(args, TRANSFER_MS);
    const found = ran.success && ran.stdout.match(success);
    if (found) return found;
    throw this.#kaggle.failure(args.slice(0, 2), ran.output, cure);
  }

  async check(token?: string): Promise<void> {
    if (token) {
      throw new TooltutorError(
        "This model needs HF_TOKEN, and Kaggle's CLI can't attach a secret. Use an open model, " +
          "or set launcher to manual, ssh or hf.",
      );
    }
    const { handles } = this.run.record;
    const signIn = "Run `kaggle auth login`, or set KAGGLE_API_TOKEN.";
    [, handles.owner] = await this.#expect(/^- username: (?!None$)(\w[\w.-]*)$/m, [
      "config",
      "view",
    ], signIn);
  }

  async prepare({ pack, token }: Submission): Promise<() => Promise<void>> {
    await this.check(token);
    const { launcher } = this.run.record;
    const limit = Math.min(SESSION_SECONDS, 60 * (launcher.time_limit_minutes ?? Infinity));
    await this.#upload(await pack({ seconds: secondsBefore(limit) }));
    await announce(
      "Kaggle hands over files only when a run ends, so no checkpoint is downloaded before then. " +
        "If it gives no live log, the curve is drawn at the end too.",
    );
    return () => this.#push(Math.ceil(limit));
  }

  async #upload(bundle: string): Promise<void> {
    await using scratch = await scratchFolder(this.run.folder);
    await rename(bundle, join(scratch.path, BUNDLE));
    await writeJson(join(scratch.path, "dataset-metadata.json"), {
      id: this.#dataset,
      title: this.#dataset.split("/")[1],
      licenses: [{ name: "unknown" }],
    });
    const create = ["datasets", "create", "-p", scratch.path, "--quiet", "--keep-tabular"];
    await this.#expect(/private Dataset is being created/, create);
    // A notebook pushed before this is ready would run without it.
    for (const deadline = Date.now() + DATASET_WAIT_MS;; await sleep(2000)) {
      const { output } = await this.#kaggle.run(["datasets", "status", this.#dataset]);
      if (/^ready$/m.test(output)) return;
      if (/^failed$/m.test(output) || Date.now() > deadline) {
        throw new TooltutorError(
          `Kaggle did not take the job in (${errorSummary(output)}). Try again.`,
        );
      }
    }
  }

  async #push(seconds: number): Promise<void> {
    await using scratch = await scratchFolder(this.run.folder);
    await Deno.writeTextFile(join(scratch.path, "job.py"), SCRIPT);
    await writeJson(join(scratch.path, "kernel-metadata.json"), {
      id: this.#kernel,
      title: this.run.record.name,
      code_file: "job.py",
      language: "python",
      kernel_type: "script",
      is_private: true,
      enable_gpu: true,
      enable_internet: true,
      machine_shape: T4,
      dataset_sources: [this.#dataset],
    });
    const push = ["kernels", "push", "-p", scratch.path, "--accelerator", T4, "-t", `${seconds}`];
    const cure = "A GPU needs a verified account and hours left; see `kaggle quota`.";
    const [said] = await this.#expect(/^.*successfully pushed/s, push, cure);
    if (!said.includes("not valid dataset sources")) return;
    await this.cancel();
    throw new TooltutorError(
      `Kaggle would not attach ${this.#dataset} to the notebook. Try again.`,
    );
  }

  async state(): Promise<RemoteState> {
    const { handles, phase } = this.run.record;
    if (handles.deleted) return { stage: phase === "submitting" ? "absent" : "ended" };
    const args = ["kernels", "status", this.#kernel];
    const { stdout, output } = await this.#kaggle.run(args);
    const status = stdout.match(/has status "(?:\w+\.)?(\w+)"/)?.[1].toUpperCase();
    if (!status && phase === "submitting" && NOT_THERE.test(output)) return { stage: "absent" };
    if (!status) throw this.#kaggle.failure(args.slice(0, 2), output);
    if (!ENDED.includes(status)) return { stage: "running" };
    const message = stdout.match(/Failure message: "(.*)"/s)?.[1] ?? "";
    return { stage: "ended", failure: `Kaggle ended the run as ${status}. ${message}`.trim() };
  }

  async *log(skip: number, signal: AbortSignal): AsyncIterable<string> {
    if (this.run.record.handles.deleted) return;
    const child = this.#kaggle.spawn(["kernels", "logs", this.#kernel, "--follow"], signal);
    const lines = linesOf(child, (output) => this.#kaggle.failure(["kernels", "logs"], output));
    yield* skipping(skip, lines);
  }

  async fetch(name: string, target: string): Promise<boolean> {
    if (this.run.record.handles.deleted) return false;
    await using scratch = await scratchFolder(this.run.folder);
    const only = ["--file-pattern", `^${name.replace(".", "\\.")}$`];
    await this.#expect(/^/, ["kernels", "output", this.#kernel, "-p", scratch.path, ...only]);
    if (!existsSync(join(scratch.path, name))) return false;
    await rename(join(scratch.path, name), target);
    return true;
  }

  async #delete(kind: string, name: string): Promise<void> {
    const { success, output } = await this.#kaggle.run([kind, "delete", name, "--yes"]);
    if (!success && !NOT_THERE.test(output)) throw this.#kaggle.failure([kind, "delete"], output);
  }

  /** The CLI has no way to stop a run but to delete its notebook. */
  async cancel(): Promise<void> {
    if (this.run.record.handles.deleted) return;
    await this.#delete("kernels", this.#kernel);
    this.run.record.handles.deleted = "true";
    await this.run.save();
  }

  async release(): Promise<void> {
    if (!this.run.record.handles.owner) return;
    await this.#delete("kernels", this.#kernel);
    await this.#delete("datasets", this.#dataset);
  }
}

import { createReadStream } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { TooltutorError } from "../base/errors.ts";
import { scratchFolder } from "../base/scratch.ts";
import { announce } from "../display/output.ts";
import { FILES } from "../jobs/folder.ts";
import { linesOf, Program, TRANSFER_MS } from "./command.ts";
import { controlScript, endedOn, replyIn, stateSchema } from "./control.ts";
import type { Launcher, RemoteState, Submission } from "./launcher.ts";
import type { Run } from "./run.ts";

/** An upload is one JSON body, so a checkpoint goes up in parts. */
const PART_BYTES = 24 * 2 ** 20;
const POLL_MS = 2000;

/**
 * Colab, through Google's CLI. The VM's kernel stays busy while the job runs, so the job is followed
 * through its files, which can be listed and copied without the kernel.
 */
export class ColabLauncher implements Launcher {
  readonly place = "Colab";
  readonly liveFiles = true;
  readonly howToRelease: string;
  readonly #colab: Program;
  readonly #name: string;

  constructor(readonly run: Run) {
    this.#name = run.record.name;
    this.#colab = new Program(
      "colab",
      [`--auth=${run.record.launcher.colab_auth}`],
      "Install it with `uv tool install google-colab-cli`, or set launcher to manual.",
    );
    this.howToRelease = `To end it, run \`colab stop -s ${this.#name}\`, or open Colab and ` +
      "choose Runtime, Manage sessions.";
  }

  async #inSession(command: string, args: string[], timeoutMs?: number): Promise<string> {
    const ran = await this.#colab.run([command, "-s", this.#name, ...args], timeoutMs);
    if (ran.success) return ran.output;
    throw this.#colab.failure([command], ran.output);
  }

  async #script(action: string, params: object) {
    const scratch = await scratchFolder(this.run.folder);
    const file = join(scratch.path, "control.py");
    await Deno.writeTextFile(file, controlScript(action, params));
    return { ...scratch, args: ["-f", file, "--timeout", "120"] };
  }

  /** `colab exec` exits with 0 even if the code threw, so success means finding a reply line. */
  async #ask<T>(action: string, params: object, schema: z.ZodType<T>): Promise<T> {
    await using script = await this.#script(action, params);
    const output = await this.#inSession("exec", script.args);
    const reply = output.split("\n").map((line) => replyIn(line, "Colab")).find(Boolean);
    if (!reply) throw this.#colab.failure(["exec"], output);
    return schema.parse(reply.value);
  }

  /** The account's VMs by address, with the CLI's name for each: "?" where it has none. */
  async #machines(): Promise<Map<string, string>> {
    const { success, stdout, stderr, output } = await this.#colab.run(["sessions"]);
    const listed = [...stdout.matchAll(/^\[(\S+)\] (\S+) \| Hardware/gm)];
    // A failed sign-in can end in "No active sessions" too, with the cause on standard error.
    const none = stdout.includes("No active sessions") && !/credentials/i.test(stderr);
    if (success && (listed.length || none)) return new Map(listed.map(([, n, at]) => [at, n]));
    const signIn = `colab ${this.#colab.first} sessions`;
    throw this.#colab.failure(["sessions"], output, `To sign in, run \`${signIn}\` in a terminal.`);
  }

  /** Undefined if our VM is gone. Otherwise, says whether the CLI still knows it by name. */
  async #ownMachine(): Promise<{ named: boolean } | undefined> {
    const { handles } = this.run.record;
    const machines = await this.#machines();
    const named = [...machines].find(([, name]) => name === this.#name);
    if (named) {
      if (!handles.machine) await this.run.save({ handles: { ...handles, machine: named[0] } });
      return { named: true };
    }
    // If `colab new` was interrupted, our VM is a nameless one that was not there before.
    const isOurs = ([address, name]: [string, string]) =>
      handles.machine
        ? address === handles.machine
        : name === "?" && !handles.others.split(" ").includes(address);
    return [...machines].some(isOurs) ? { named: false } : undefined;
  }

  async check(token?: string): Promise<void> {
    if (token) {
      throw new TooltutorError(
        "This model needs HF_TOKEN, and Colab's CLI writes all that it sends to a history file. " +
          "Use an open model, or set launcher to manual and keep the token in Colab's Secrets.",
      );
    }
    this.run.record.handles.others = [...(await this.#machines()).keys()].join(" ");
  }

  async prepare({ pack, token }: Submission): Promise<() => Promise<void>> {
    await this.check(token);
    const bundle = await pack();
    await announce(
      "Asking Colab for a T4. On a paid plan it uses compute units until the job ends.",
    );
    return async () => {
      await this.#inSession("new", ["--gpu", "T4"], TRANSFER_MS);
      await this.#ownMachine();
      await this.#upload(bundle);
      await this.#start();
    };
  }

  /** Ends the CLI once the job has started. The kernel goes on without it. */
  async #start(): Promise<void> {
    const params = { folder: this.#name, seconds: TRANSFER_MS / 1000 };
    await using script = await this.#script("start_and_hold", params);
    const stop = new AbortController();
    const child = this.#colab.spawn(["exec", "-s", this.#name, ...script.args], stop.signal);
    try {
      for await (const line of linesOf(child, (output) => this.#colab.failure(["exec"], output))) {
        if (replyIn(line, "Colab")) return;
      }
    } finally {
      stop.abort();
    }
    throw new TooltutorError("Colab did not say that the job had started.");
  }

  async #outbox(): Promise<string[]> {
    return (await this.#inSession("ls", [`content/${this.#name}/outbox`])).split("\n");
  }

  async #upload(bundle: string): Promise<void> {
    await using scratch = await scratchFolder(this.run.folder);
    const [file, parts] = [join(scratch.path, "part"), [] as string[]];
    for await (const bytes of createReadStream(bundle, { highWaterMark: PART_BYTES })) {
      parts.push(`${this.#name}.part${parts.length}`);
      await Deno.writeFile(file, bytes);
      await this.#inSession("upload", [file, `content/${parts.at(-1)}`], TRANSFER_MS);
    }
    await this.#ask("join", { folder: this.#name, parts }, z.null());
  }

  async state(): Promise<RemoteState> {
    const files = await this.#outbox().catch((): string[] => []);
    if (files.includes("result.zip")) return { stage: "ended", succeeded: true };
    if (files.includes("held")) return { stage: "running" };
    try {
      const { stage, last_line } = await this.#ask("state", { folder: this.#name }, stateSchema);
      return { stage, failure: endedOn("Colab", last_line) };
    } catch (error) {
      // The CLI reports any 401 or 404 as a dead VM, so check the list of sessions to be sure.
      if (await this.#ownMachine()) throw error;
      this.run.record.handles.gone = "true";
      if (this.run.record.phase === "submitting") return { stage: "absent" };
      return { stage: "ended", failure: "Colab has taken its machine back." };
    }
  }

  async *log(skip: number, signal: AbortSignal): AsyncIterable<string> {
    await using scratch = await scratchFolder(this.run.folder);
    const copy = join(scratch.path, "run.log");
    for (;; await sleep(POLL_MS, undefined, { signal })) {
      const { stage } = await this.state();
      await this.#inSession("download", [`content/${this.#name}/run.log`, copy]);
      const lines = (await Deno.readTextFile(copy)).split("\n").slice(skip, -1);
      skip += lines.length;
      yield* lines;
      if (stage !== "running") return;
    }
  }

  async fetch(name: string, target: string): Promise<boolean> {
    // A failed download would not tell a missing file from a lost connection: both are a 404.
    if (this.run.record.handles.gone || !(await this.#outbox()).includes(name)) return false;
    await this.#inSession(
      "download",
      [`content/${this.#name}/outbox/${name}`, target],
      TRANSFER_MS,
    );
    return true;
  }

  async cancel(): Promise<void> {
    await this.#inSession("upload", [
      join(this.run.folder, FILES.cancel),
      `content/${this.#name}/cancel`,
    ]);
  }

  async release(): Promise<void> {
    if (this.run.record.handles.others === undefined) return;
    const machine = await this.#ownMachine();
    if (machine?.named) await this.#inSession("stop", []);
    else if (machine) throw new TooltutorError("Colab lists a VM that its CLI has lost track of.");
  }
}

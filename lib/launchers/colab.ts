import { createReadStream } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { TooltutorError } from "../base/errors.ts";
import { scratchFolder } from "../base/files.ts";
import { announce } from "../display/output.ts";
import { linesOf, Program, TRANSFER_MS } from "./command.ts";
import {
  controlScript,
  endedOn,
  locationSchema,
  logLinesIn,
  replyIn,
  stateSchema,
} from "./control.ts";
import type { Launcher, RemoteState, Submission } from "./launcher.ts";
import type { Run } from "./run.ts";

/** An upload is one JSON body, so a checkpoint goes up in parts. */
const PART_BYTES = 24 * 2 ** 20;
/** The kernel does one thing at a time, so a cancel may wait this long behind the log. */
const FOLLOW_SECONDS = 10;

/** Colab, through Google's CLI. The job runs detached on the VM, and the kernel checks on it. */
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
      handles.machine = named[0];
      await this.run.save();
      return { named: true };
    }
    // If `colab new` was interrupted, our VM is a nameless one that was not there before.
    const isOurs = ([address, name]: [string, string]) =>
      handles.machine
        ? address === handles.machine
        : name === "?" && !handles.others.split(" ").includes(address);
    return [...machines].some(isOurs) ? { named: false } : undefined;
  }

  async prepare({ pack, token }: Submission): Promise<() => Promise<void>> {
    if (token) {
      throw new TooltutorError(
        "This model needs HF_TOKEN, and Colab's CLI writes all that it sends to a history file. " +
          "Use an open model, or set launcher to manual and keep the token in Colab's Secrets.",
      );
    }
    this.run.record.handles.others = [...(await this.#machines()).keys()].join(" ");
    const bundle = await pack();
    await announce(
      "Asking Colab for a T4. On a paid plan it uses compute units until the job ends.",
    );
    return async () => {
      await this.#inSession("new", ["--gpu", "T4"], TRANSFER_MS);
      await this.#ownMachine();
      await this.#upload(bundle);
      await this.#ask("start", { folder: this.#name, args: [], env: {} }, z.null());
    };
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
    const params = { folder: this.#name, skip, seconds: FOLLOW_SECONDS };
    await using script = await this.#script("follow", params);
    const child = this.#colab.spawn(["exec", "-s", this.#name, ...script.args], signal);
    yield* logLinesIn(linesOf(child, (output) => this.#colab.failure(["exec"], output)), "Colab");
  }

  async fetch(name: string, target: string): Promise<boolean> {
    if (this.run.record.handles.gone) return false;
    const path = `${this.#name}/outbox/${name}`;
    try {
      await this.#inSession("download", [`content/${path}`, target], TRANSFER_MS);
      return true;
    } catch (error) {
      // A missing file and a lost connection are both a 404.
      if ((await this.#ask("locate", { path }, locationSchema)).exists) throw error;
      return false;
    }
  }

  async cancel(): Promise<void> {
    await this.#ask("cancel", { folder: this.#name }, z.null());
  }

  async release(): Promise<void> {
    if (this.run.record.handles.others === undefined) return;
    const machine = await this.#ownMachine();
    if (machine?.named) await this.#inSession("stop", []);
    else if (machine) throw new TooltutorError("Colab lists a VM that its CLI has lost track of.");
  }
}

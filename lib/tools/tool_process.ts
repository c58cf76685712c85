/**
 * Runs a user's module in another process, so that a tool which loops or blocks can be ended.
 * A Worker would not do: Deno's `terminate` leaves a busy thread running.
 */
import { type ChildProcess, spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import pTimeout from "p-timeout";
import { z } from "zod";
import denoConfig from "../../deno.json" with { type: "json" };
import { digest } from "../base/digest.ts";
import { TooltutorError } from "../base/errors.ts";
import { packagePath, readJson, writeText } from "../base/files.ts";
import { linkLibrary } from "../config/deno_config.ts";
import { homePath } from "../runtime/home.ts";
import type { HostReply, HostRequest } from "./tool_host.ts";

/** A process that answers nothing for this long, once a call was given up on, is stuck. */
const STUCK_MS = 1000;
/** Generous, since Deno may have to download what the module imports. */
export const LOAD_SECONDS = 120;

const importsSchema = z.object({ imports: z.record(z.string(), z.string()).default({}) });

/** Deno's flags for the project's deno.json if the user added imports to it, and else for ours. */
async function configFlags(folder: string): Promise<string[]> {
  const nearest = join(folder, "deno.json");
  if (existsSync(nearest)) {
    const { imports } = await readJson(nearest, importsSchema).catch(() => ({ imports: {} }));
    const hasOwn = Object.keys(imports).some((name) => !(name in denoConfig.imports));
    if (hasOwn && "tooltutor" in imports) {
      // The process takes our imports from this file too, and an update may have added some.
      const isBehind = Object.keys(denoConfig.imports).some((name) => !(name in imports));
      if (isBehind) await linkLibrary(folder);
      return ["--config", nearest];
    }
  } else if (dirname(folder) !== folder) return await configFlags(dirname(folder));
  // Deno adds what the module imports to the lock file, and our folder may be read-only.
  const locked = await Deno.readTextFile(packagePath("deno.lock"));
  const lock = homePath(`tools-${digest(locked)}.lock`);
  if (!existsSync(lock)) await writeText(lock, locked);
  return ["--config", packagePath("deno.json"), "--lock", lock];
}

type Value = HostReply["value"];

/** One process. It never keeps this one alive, and ends when this one does. */
class Host {
  readonly #child: ChildProcess;
  readonly #pending = new Map<number, (reply: HostReply) => void>();
  #lastId = 0;
  /** "killed" if we ended it, and "exited" if it ended by itself. */
  state: "running" | "killed" | "exited" = "running";

  constructor(path: string, flags: string[]) {
    const args = ["run", "-A", ...flags, packagePath("lib/tools/tool_host.ts"), path];
    // What a tool prints goes to standard error, so that it can't spoil `--json`.
    this.#child = spawn(Deno.execPath(), args, { stdio: ["ignore", 2, 2, "ipc"] });
    this.#child.on("message", (reply: HostReply) => this.#pending.get(reply.id)?.(reply));
    this.#child.on("error", () => {}); // a message to a process that has just ended
    this.#child.on("exit", (code, signal) => {
      this.#end("exited", `the process that runs ${path} ended (${signal ?? `code ${code}`})`);
    });
    this.#child.unref();
    this.#child.channel?.unref();
  }

  #end(state: Host["state"], error: string): void {
    if (this.state !== "running") return;
    this.state = state;
    for (const [id, tell] of this.#pending) tell({ id, error });
  }

  /** `begun` is false if the process ended before it got to this request. */
  ask(call?: HostRequest["call"]): { begun: Promise<boolean>; value: Promise<Value> } {
    const id = ++this.#lastId;
    const [begun, value] = [Promise.withResolvers<boolean>(), Promise.withResolvers<Value>()];
    value.promise.catch(() => {}); // the caller may have given up on it
    this.#pending.set(id, (reply) => {
      begun.resolve(Boolean(reply.begun));
      if (reply.begun) return;
      this.#pending.delete(id);
      if (reply.error === undefined) value.resolve(reply.value);
      else value.reject(new TooltutorError(reply.error));
    });
    this.#child.send({ id, call } satisfies HostRequest);
    return { begun: begun.promise, value: value.promise };
  }

  kill(why: string): void {
    this.#end("killed", why);
    this.#child.kill("SIGKILL");
  }

  /** A tool that only awaits leaves the process free, and then its other calls and state are kept. */
  async killIfStuck(): Promise<void> {
    if (this.state !== "running") return;
    const fallback = () => this.kill("another call was stuck, so the tools were started again");
    await pTimeout(this.ask().begun, { milliseconds: STUCK_MS, fallback });
  }
}

/** A module's process, which is started again whenever it has ended. */
export class ToolProcess {
  #host?: Host;

  private constructor(readonly path: string, readonly flags: string[]) {}

  static async of(path: string): Promise<ToolProcess> {
    return new ToolProcess(path, await configFlags(dirname(resolve(path))));
  }

  restart(): void {
    this.#host?.kill(`${this.path} changed during the call`);
  }

  /**
   * Makes a call, or with none asks for the specs. The time limit starts when the tool does, so a
   * call that waits behind a stuck one does not fail with it.
   */
  async ask(call: HostRequest["call"], seconds: number, signal?: AbortSignal): Promise<Value> {
    if (this.#host?.state !== "running") this.#host = new Host(this.path, this.flags);
    const host = this.#host;
    const within = <T>(work: Promise<T>, seconds: number, message: string) =>
      pTimeout(work, { milliseconds: 1000 * seconds, message, signal })
        .catch((error) => (host.killIfStuck(), Promise.reject(error)));
    const { begun, value } = host.ask(call);
    const longest = Math.max(seconds + STUCK_MS / 500, LOAD_SECONDS);
    const hasBegun = await within(begun, longest, `${this.path} was busy for ${longest} s`);
    if (!hasBegun && host.state === "killed") return await this.ask(call, seconds, signal);
    await within(value.catch(() => {}), seconds, `the tool gave no result within ${seconds} s`);
    return await value;
  }
}

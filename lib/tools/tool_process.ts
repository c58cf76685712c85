/**
 * Runs a user's module in another process, so that a tool which loops or blocks can be ended.
 * A Worker would not do: Deno's `terminate` leaves a busy thread running. An MCP server's client
 * runs there too, so that its connection never keeps a program alive, nor its server outlives one.
 */
import { type ChildProcess, spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import pTimeout from "p-timeout";
import { z } from "zod";
import denoConfig from "../../deno.json" with { type: "json" };
import { withPlainNumbers } from "../base/big_integer.ts";
import { digest } from "../base/digest.ts";
import { messageOf, TooltutorError } from "../base/errors.ts";
import { packagePath, readJson, writeText } from "../base/files.ts";
import { linkLibrary } from "../config/deno_config.ts";
import { homePath } from "../runtime/home.ts";
import type { McpSettings } from "./mcp_client.ts";
import { type Tool, TOOL_SECONDS } from "./tool.ts";
import type { HostReply, HostRequest, ToolFacts } from "./tool_host.ts";

/** A process that answers nothing for this long, once a call was given up on, is stuck. */
const STUCK_MS = 1000;
/** Generous, since Deno may have to download what the module imports. */
const LOAD_SECONDS = 120;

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
  return await ownConfigFlags();
}

async function ownConfigFlags(): Promise<string[]> {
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

  constructor(path: string, flags: string[], readonly server?: McpSettings) {
    const args = ["run", "-A", ...flags, packagePath("lib/tools/tool_host.ts")];
    const env = {
      ...Deno.env.toObject(),
      TOOLTUTOR_PARENT: String(Deno.pid),
      // Anyone on the machine can read a process's arguments, so keys don't go there.
      TOOLTUTOR_MCP: JSON.stringify(server),
    };
    // What a tool prints goes to standard error, so that it can't spoil `--json`.
    this.#child = spawn(Deno.execPath(), server ? args : [...args, path], {
      stdio: ["ignore", 2, 2, "ipc"],
      env,
      detached: Boolean(server),
    });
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
    try {
      if (this.server) Deno.kill(-this.#child.pid!, "SIGKILL"); // its whole group
      else this.#child.kill("SIGKILL");
    } catch { /* nothing of it is left */ }
    for (const [id, tell] of this.#pending) tell({ id, error });
  }

  /** `begun` is false if the process ended before it got to this request. */
  ask(request: Omit<HostRequest, "id">): { begun: Promise<boolean>; value: Promise<Value> } {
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
    this.#child.send({ id, ...request } satisfies HostRequest);
    return { begun: begun.promise, value: value.promise };
  }

  kill(why: string): void {
    this.#end("killed", why);
  }

  /** A tool that only awaits leaves the process free, and then its other calls and state are kept. */
  async killIfStuck(): Promise<void> {
    if (this.state !== "running") return;
    const fallback = () => this.kill("another call was stuck, so the tools were started again");
    await pTimeout(this.ask({ ping: true }).begun, { milliseconds: STUCK_MS, fallback });
  }
}

/** A module's or a server's process, which is started again whenever it has ended. */
export class ToolProcess {
  #host?: Host;

  private constructor(
    readonly path: string,
    readonly flags: string[],
    readonly server?: McpSettings,
  ) {}

  static async of(path: string): Promise<ToolProcess> {
    return new ToolProcess(path, await configFlags(dirname(resolve(path))));
  }

  static async ofServer(server: McpSettings): Promise<ToolProcess> {
    return new ToolProcess("the MCP server", await ownConfigFlags(), server);
  }

  /** Stand-ins for the tools in the process. */
  async tools(): Promise<Tool[]> {
    const listed = await this.#ask(undefined, LOAD_SECONDS).catch((error) => {
      this.restart(); // the cause may lie elsewhere, and be mended by the next try
      throw new TooltutorError(messageOf(error));
    });
    return (listed as ToolFacts[]).map((facts) => {
      const { name } = facts.spec.function;
      const runWithin: Tool["runWithin"] = async (args, seconds, signal) =>
        await this.#ask({ name, arguments: withPlainNumbers(args) }, seconds, signal) as string;
      return { ...facts, runWithin, run: (args) => runWithin(args, TOOL_SECONDS) };
    });
  }

  restart(): void {
    this.#host?.kill(`${this.path} changed during the call`);
  }

  /**
   * Makes a call, or with none asks for the specs. The time limit starts when the tool does, so a
   * call that waits behind a stuck one does not fail with it.
   */
  async #ask(call: HostRequest["call"], seconds: number, signal?: AbortSignal): Promise<Value> {
    if (this.#host?.state !== "running") this.#host = new Host(this.path, this.flags, this.server);
    const host = this.#host;
    const within = <T>(work: Promise<T>, seconds: number, message: string) =>
      pTimeout(work, { milliseconds: 1000 * seconds, message, signal })
        .catch((error) => (host.killIfStuck(), Promise.reject(error)));
    const { begun, value } = host.ask({ call, seconds });
    const longest = Math.max(seconds + STUCK_MS / 500, LOAD_SECONDS + (this.server?.seconds ?? 0));
    const hasBegun = await within(begun, longest, `${this.path} was busy for ${longest} s`);
    if (!hasBegun && host.state === "killed") return await this.#ask(call, seconds, signal);
    await within(value.catch(() => {}), seconds, `the tool gave no result within ${seconds} s`);
    return await value;
  }
}

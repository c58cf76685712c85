import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { posix } from "node:path";
import { quote } from "shlex";
import type { z } from "zod";
import { TooltutorError } from "../base/errors.ts";
import type { Config } from "../config/schema.ts";
import { errorSummary, linesOf, Program, TRANSFER_MS } from "./command.ts";
import { controlScript, logLinesIn, replyIn } from "./control.ts";

/** Never prompt for a password, and notice a dead connection. */
const OPTIONS = ["BatchMode=yes", "ConnectTimeout=20", "ServerAliveInterval=15", "RequestTTY=no"];
/** The only command that the host's shell sees. Paths and tokens follow on standard input. */
const LOADER = "import json,sys;exec(json.loads(sys.stdin.buffer.readline()))";

/** One machine, reached through the system's `ssh` and the user's own config. */
export class SshHost {
  readonly #ssh: Program;

  constructor(readonly name: string, readonly settings: Config["launcher"]) {
    const config = settings.ssh_config ? ["-F", settings.ssh_config] : [];
    const options = OPTIONS.flatMap((option) => ["-o", option]);
    this.#ssh = new Program("ssh", [...config, ...options], "Install OpenSSH's client.");
  }

  /** A path in Tooltutor's folder there. Relative ones start at the user's home. */
  path(...parts: string[]): string {
    return posix.join(this.settings.folder.replace(/^~(\/|$)/, "./"), ...parts);
  }

  /** The name that `ssh` would connect to. */
  async address(): Promise<string> {
    const { stdout } = await this.#ssh.run(["-G", "--", this.name]);
    return stdout.match(/^hostname (.+)$/m)?.[1] ?? this.name;
  }

  #failure(output: string): TooltutorError {
    return new TooltutorError(
      `ssh ${this.name} failed: ${errorSummary(output) || "the connection was closed."} ` +
        `Check that \`ssh ${this.name} ${this.settings.python} -V\` works and asks for nothing.`,
    );
  }

  async #request(action: string, params: object, signal?: AbortSignal, upload?: string) {
    const python = this.settings.python.replace(/^~\//, "./");
    const command = `${quote(python)} -c ${quote(LOADER)}`;
    const child = this.#ssh.spawn(["--", this.name, command], signal, "piped");
    const size = upload && { size: (await stat(upload)).size };
    const script = JSON.stringify(controlScript(action, { ...params, ...size }));
    const input = child.stdin.getWriter();
    try {
      await input.write(new TextEncoder().encode(`${script}\n`));
      if (upload) { for await (const chunk of createReadStream(upload)) await input.write(chunk); }
    } catch { /* ssh has exited, and its standard error says why */ }
    input.releaseLock();
    return child;
  }

  /** Reads up to the reply, and leaves the connection open. `rest` is any bytes read after it. */
  async open(action: string, params: object, signal?: AbortSignal, upload?: string) {
    const child = await this.#request(action, params, signal, upload);
    const output = child.stdout.getReader();
    try {
      for (let rest = new Uint8Array();;) {
        const end = rest.indexOf(10);
        if (end < 0) {
          const { value } = await output.read();
          if (!value) throw this.#failure(await new Response(child.stderr).text());
          rest = new Uint8Array(await new Blob([rest, value]).arrayBuffer());
          continue;
        }
        const reply = replyIn(new TextDecoder().decode(rest.subarray(0, end)), this.name);
        rest = rest.slice(end + 1);
        if (reply) return { child, value: reply.value, rest };
      }
    } catch (error) {
      await hangUp(child, output);
      throw error;
    } finally {
      output.releaseLock();
    }
  }

  async ask<T>(action: string, params: object, schema: z.ZodType<T>, upload?: string): Promise<T> {
    const signal = AbortSignal.timeout(TRANSFER_MS);
    const { child, value } = await this.open(action, params, signal, upload);
    await hangUp(child);
    return schema.parse(value);
  }

  async *log(folder: string, skip: number, signal: AbortSignal): AsyncIterable<string> {
    const child = await this.#request("follow", { folder, skip, seconds: 600 }, signal);
    await child.stdin.close().catch(() => {});
    yield* logLinesIn(linesOf(child, (output) => this.#failure(output)), this.name);
  }

  async download(path: string, target: string): Promise<boolean> {
    const { child, value: size, rest } = await this.open("send", { path });
    try {
      if (size === null) return false;
      await Deno.writeFile(target, rest);
      await Deno.writeFile(target, child.stdout, { append: true });
    } finally {
      await hangUp(child);
    }
    if ((await stat(target)).size < Number(size)) throw this.#failure("");
    await Deno.truncate(target, Number(size)); // a logout script may have printed after it
    return true;
  }
}

async function hangUp(
  child: Deno.ChildProcess,
  output: { cancel(): Promise<void> } = child.stdout,
): Promise<void> {
  await Promise.allSettled([child.stdin.close(), output.cancel(), child.stderr.cancel()]);
  await child.status;
}

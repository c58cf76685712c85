/** A llama-server on loopback, queried through the same chat route that users will call. */
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { messageOf, TooltutorError } from "../base/errors.ts";
import type { DecisionRow } from "../data/decisions.ts";
import { type Conversation, emptyReply, type RequestSettings } from "../models/hosted/backend.ts";
import { pairCalls } from "../models/hosted/call_ids.ts";
import { hostedReply } from "../models/hosted/hosted_reply.ts";
import { chatFields, OPENAI_ID_PATTERN } from "../models/hosted/openai_format.ts";
import { guardStream } from "../models/hosted/stream_guard.ts";
import type { Reply } from "../models/model.ts";
import type { ExportSettings, Runner, RunOptions } from "./format.ts";
import { librariesFor, llamaProgram } from "./llama_cpp.ts";
import { lastLines } from "./step.ts";

const TIMEOUT_MS = 600_000;

type ServerSettings = Pick<ExportSettings, "contextLength" | "signal">;

/** Without --jinja, older builds drop the tools. Without --temp 0, replies are sampled. */
export function serverArguments(file: string, settings: ServerSettings, port: number): string[] {
  return [
    ...["--model", file, "--jinja", "--temp", "0", "--ctx-size", String(settings.contextLength)],
    ...["--host", "127.0.0.1", "--port", String(port)],
  ];
}

function freePort(): number {
  using listener = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  return listener.addr.port;
}

/** Deno sends even loopback requests to HTTP_PROXY. A client reads NO_PROXY once, when it is made. */
function clientWithoutProxy(): Deno.HttpClient {
  const before = Deno.env.get("NO_PROXY");
  Deno.env.set("NO_PROXY", "127.0.0.1");
  try {
    return Deno.createHttpClient({});
  } finally {
    if (before === undefined) Deno.env.delete("NO_PROXY");
    else Deno.env.set("NO_PROXY", before);
  }
}

function chatRequest(
  { context, tools }: DecisionRow,
  maxNewTokens: number,
): [Conversation, RequestSettings] {
  return [
    { messages: pairCalls(context, OPENAI_ID_PATTERN), tools, mayCall: true },
    { maxNewTokens, temperature: 0, stop: [], stream: true, refused: new Set() },
  ];
}

export class LlamaServer implements Runner {
  readonly name = "llama-server";
  readonly #child: Deno.ChildProcess;
  readonly #log: Promise<string>;
  readonly #signal: AbortSignal;
  readonly #client = clientWithoutProxy();
  readonly #fetch: typeof fetch = (url, init) => fetch(url, { ...init, client: this.#client });
  #isClosed = false;

  private constructor(readonly url: string, child: Deno.ChildProcess, signal: AbortSignal) {
    this.#child = child;
    this.#log = new Response(child.stderr).text();
    this.#signal = signal;
  }

  static async start(
    file: string,
    settings: ServerSettings,
    flags: string[] = [],
  ): Promise<LlamaServer> {
    const { signal } = settings;
    const program = await llamaProgram("llama-server", signal);
    const libraries = await librariesFor(file, signal);
    const [port, threads] = [freePort(), Deno.env.get("OMP_NUM_THREADS")];
    const child = new Deno.Command(program, {
      args: [...serverArguments(file, settings, port), "--threads", threads || "-1", ...flags],
      env: { LLAMA_API_KEY: "", ...libraries.length && { LD_PRELOAD: libraries.join(":") } },
      stdin: "null",
      stdout: "null",
      stderr: "piped",
    }).spawn();
    const server = new LlamaServer(`http://127.0.0.1:${port}`, child, signal);
    let ended = false;
    child.status.then(() => ended = true);
    const deadline = Date.now() + TIMEOUT_MS;
    while (!await server.#isReady()) {
      if (ended || signal.aborted) await server.#fail();
      if (Date.now() > deadline) await server.#fail(`was not ready in ${TIMEOUT_MS / 1000} s`);
      await sleep(100);
    }
    return server;
  }

  async #isReady(): Promise<boolean> {
    const signal = AbortSignal.any([this.#signal, AbortSignal.timeout(TIMEOUT_MS)]);
    const response = await this.#fetch(`${this.url}/health`, { signal }).catch(() => undefined);
    await response?.body?.cancel();
    return response?.ok ?? false;
  }

  async #fail(what = "stopped"): Promise<never> {
    await this[Symbol.asyncDispose]();
    this.#signal.throwIfAborted();
    throw new TooltutorError(`llama-server ${what}:\n${lastLines(await this.#log)}`);
  }

  async #post<T>(route: string, body: object, schema: z.ZodType<T>): Promise<T> {
    const request = { method: "POST", body: JSON.stringify(body), signal: this.#signal };
    const response = await this.#fetch(this.url + route, request).catch(() => this.#fail());
    if (response.ok) return schema.parse(await response.json());
    throw new TooltutorError(`llama-server can't build the prompt: ${await response.text()}`);
  }

  async promptOf(row: DecisionRow): Promise<number[]> {
    const request = chatFields(...chatRequest(row, 1));
    const { prompt } = await this.#post(
      "/apply-template",
      request,
      z.object({ prompt: z.string() }),
    );
    // The chat route adds special tokens too, so a doubled start token would be caught here.
    const text = { content: prompt, add_special: true };
    return (await this.#post("/tokenize", text, z.object({ tokens: z.array(z.int()) }))).tokens;
  }

  /** Not through `HostedModel`, which renames tools with dots and so would change the prompt. */
  async reply(row: DecisionRow, { maxNewTokens, stopWhen, signal }: RunOptions): Promise<Reply> {
    const { connect } = await import("../models/hosted/openai.ts");
    const url = `${this.url}/v1`;
    const backend = connect({ model: "export", url, timeoutMs: TIMEOUT_MS, fetch: this.#fetch });
    const send = (signal: AbortSignal) => backend.chat(...chatRequest(row, maxNewTokens), signal);
    let raw = emptyReply();
    try {
      for await (raw of guardStream(send, TIMEOUT_MS, signal)) {
        if (raw.calls.length || !stopWhen(raw.text)) continue;
        return hostedReply({ ...raw, finish: "stop" }, []);
      }
      return hostedReply(raw, []);
    } catch (error) {
      if (signal.aborted || !await this.#isReady()) await this.#fail();
      // The server reports a call that it can't parse as an error. That is the model's mistake.
      const malformed = `llama-server: ${messageOf(error) || "the reply broke off"}`;
      return { ...hostedReply(raw, []), malformed };
    }
  }

  async [Symbol.asyncDispose](): Promise<void> {
    try {
      this.#child.kill("SIGKILL");
    } catch { /* it has ended */ }
    await Promise.all([this.#child.status, this.#log]);
    if (!this.#isClosed) this.#client.close();
    this.#isClosed = true;
  }
}

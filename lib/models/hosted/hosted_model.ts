import { TooltutorError } from "../../base/errors.ts";
import { View, Viewable } from "../../display/view.ts";
import { withRetries } from "../../requests/retry.ts";
import { parseReply } from "../../tokenize/call_format.ts";
import type { Message } from "../../traces/trace.ts";
import type { ChatOptions, CompleteOptions, Model, Reply } from "../model.ts";
import { beforeStop, settledText } from "../stop.ts";
import { type Backend, emptyReply, type RawReply, type RequestSettings } from "./backend.ts";
import { asBackendError, BackendError, type Endpoint, explainError } from "./backend_error.ts";
import { pairCalls } from "./call_ids.ts";
import { hostedReply } from "./hosted_reply.ts";
import { blamedSettings, type RefusedSetting } from "./refused_settings.ts";
import { guardStream } from "./stream_guard.ts";
import { answerSoFar, withoutThinking } from "./thinking.ts";
import { ToolAliases } from "./tool_names.ts";

/** More than a local model gets, since hidden reasoning counts against the same limit. */
export const DEFAULT_MAX_NEW_TOKENS = 1024;

interface Request extends CompleteOptions {
  method: "chat" | "complete";
  send(settings: RequestSettings, signal: AbortSignal): AsyncIterable<RawReply>;
}

/** A model behind a web API. The key is in private fields, which no display or JSON shows. */
export class HostedModel extends Viewable implements Model {
  readonly name: string;
  readonly #backend: Backend;
  readonly #endpoint: Endpoint;
  readonly #limits: { timeoutMs: number; retries: number };
  readonly #refused = new Set<RefusedSetting>();

  constructor(backend: Backend, endpoint: Endpoint, timeoutMs: number, retries: number) {
    super();
    this.name = endpoint.spec;
    this.#backend = backend;
    this.#endpoint = endpoint;
    this.#limits = { timeoutMs, retries };
  }

  /** False if the service never gets one, or has rejected it. */
  get takesTemperature(): boolean {
    return !this.#backend.omitsTemperature && !this.#refused.has("temperature");
  }

  /** Services don't report the chance of a call, so only a threshold of 1 ("never") has effect. */
  async chat(messages: Message[], options: ChatOptions = {}): Promise<Reply> {
    const { tools = [], threshold = 0, stop = [] } = options;
    const aliases = new ToolAliases(tools);
    const conversation = aliases.applyTo({
      messages: pairCalls(messages, this.#backend.idPattern),
      tools,
      mayCall: threshold < 1,
    });
    const send = this.#backend.chat.bind(null, conversation);
    const raw = await this.#request({ ...options, method: "chat", send });
    const calls = raw.calls.map((call) => ({ ...call, name: aliases.original(call.name) }));
    return hostedReply({ ...raw, text: withoutThinking(raw.text), calls }, stop);
  }

  async complete(prompt: string, options: CompleteOptions = {}): Promise<Reply> {
    const send = this.#backend.complete?.bind(null, prompt);
    if (!send) {
      throw explainError(new BackendError("", { kind: "unsupported" }), this.#endpoint, "complete");
    }
    const raw = await this.#request({ ...options, method: "complete", send });
    const reply = hostedReply(raw, options.stop ?? []);
    return { ...reply, ...parseReply(reply.text) };
  }

  score(_prompt?: number[], _reply?: number[]): Promise<number[]> {
    return Promise.reject(this.#needsLocal("Scoring"));
  }

  get tokenizer(): never {
    throw this.#needsLocal("A tokenizer");
  }

  #needsLocal(what: string): TooltutorError {
    return new TooltutorError(
      `${what} needs a local \`hf:\` model, and ${this.name} is hosted. Open one such as ` +
        "hf:HuggingFaceTB/SmolLM2-135M-Instruct.",
    );
  }

  /** Reads a reply to its end, even past a stop string, because the token counts come last. */
  async #request(request: Request): Promise<RawReply> {
    const { stop = [], onText, signal } = request;
    let shown = "";
    let timedOut = false;
    const show = (text: string) => {
      if (text.length > shown.length) onText?.(shown = text);
    };
    const visible = ({ text }: RawReply) => request.method === "chat" ? answerSoFar(text) : text;
    const attempt = async () => {
      let reply = emptyReply();
      for await (reply of this.#stream(request, () => timedOut = true)) {
        if (onText) show(settledText(visible(reply), stop));
      }
      show(beforeStop(visible(reply), stop) ?? visible(reply));
      return reply;
    };
    // A second reply would not continue the text already shown, and a timeout has taken too long.
    return await withRetries(attempt, this.#limits.retries, signal, () => !shown && !timedOut);
  }

  /** One attempt. If the server rejects a setting, the request is sent again without it. */
  async *#stream(request: Request, onTimeout: () => void): AsyncGenerator<RawReply> {
    const { maxNewTokens = DEFAULT_MAX_NEW_TOKENS, temperature, stop = [], onText } = request;
    // A copy, since a parallel request may add the same setting before this one fails.
    const refused = new Set(this.#refused);
    const stream = Boolean(onText);
    const settings = { maxNewTokens, temperature, stop: stop.filter(Boolean), stream, refused };
    try {
      yield* guardStream(request.send.bind(null, settings), this.#limits.timeoutMs, request.signal);
    } catch (thrown) {
      request.signal?.throwIfAborted();
      const error = this.#backend.readError(thrown) ?? asBackendError(thrown);
      if (error.details.kind === "timeout") onTimeout();
      const setting = blamedSettings(error).find((blamed) => !refused.has(blamed));
      if (!setting) throw explainError(error, this.#endpoint, request.method);
      this.#refused.add(setting);
      yield* this.#stream(request, onTimeout);
    }
  }

  view(): View {
    return new View(`${this.name}, hosted at ${new URL(this.#endpoint.access.url).host}`);
  }

  /** There is nothing to free. */
  close(): Promise<void> {
    return Promise.resolve();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

import { TooltutorError } from "../../base/errors.ts";
import { View, Viewable } from "../../display/view.ts";
import { parseReply } from "../../tokenize/call_format.ts";
import type { Message } from "../../traces/trace.ts";
import type { ChatOptions, CompleteOptions, Model, Reply } from "../model.ts";
import { beforeStop, settledText } from "../stop.ts";
import { type Ask, type Backend, type Draft, emptyDraft } from "./backend.ts";
import { pairCalls } from "./call_ids.ts";
import { hostedReply } from "./hosted_reply.ts";
import { type RefusedSetting, refusedSetting } from "./refused_settings.ts";
import { explainFault, type FaultContext, meansChatOnly, ServiceFault } from "./service_fault.ts";
import { ToolAliases } from "./tool_names.ts";

/** More than a local model gets, since hidden reasoning is paid from the same budget. */
const DEFAULT_MAX_NEW_TOKENS = 1024;

type Send = (ask: Ask) => AsyncIterable<Draft>;

/** A model behind a web API. The key is in private fields, which no display or JSON shows. */
export class HostedModel extends Viewable implements Model {
  readonly name: string;
  readonly #backend: Backend;
  readonly #context: FaultContext;
  readonly #timeoutMs: number;
  readonly #refused = new Set<RefusedSetting>();

  constructor(backend: Backend, context: FaultContext, timeoutMs: number) {
    super();
    this.name = context.spec;
    this.#backend = backend;
    this.#context = context;
    this.#timeoutMs = timeoutMs;
  }

  /** A service gives no chance of a call, so a threshold counts only from 1 up: do not call. */
  async chat(messages: Message[], options: ChatOptions = {}): Promise<Reply> {
    const { tools = [], threshold = 0, stop = [] } = options;
    const aliases = new ToolAliases(tools);
    const conversation = aliases.applyTo({
      messages: pairCalls(messages, this.#backend.idPattern),
      tools,
      mayCall: threshold < 1,
    });
    const draft = await this.#write((ask) => this.#backend.chat(conversation, ask), options);
    const calls = draft.calls.map((call) => ({ ...call, name: aliases.original(call.name) }));
    return hostedReply({ ...draft, calls }, stop);
  }

  async complete(prompt: string, options: CompleteOptions = {}): Promise<Reply> {
    const backend = this.#backend;
    const draft = await this.#write(async function* (ask) {
      if (!backend.complete) throw new ServiceFault("", { kind: "chat only" });
      try {
        yield* backend.complete(prompt, ask);
      } catch (error) {
        if (!(error instanceof ServiceFault && meansChatOnly(error))) throw error;
        throw new ServiceFault(error.message, { kind: "chat only" });
      }
    }, options);
    const reply = hostedReply(draft, options.stop ?? []);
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

  /** Reads a reply to its end, even past a stop string, because the usage comes last. */
  async #write(send: Send, options: CompleteOptions): Promise<Draft> {
    const { stop = [], onText } = options;
    let draft = emptyDraft();
    let shown = "";
    const show = (text: string) => {
      if (text.length > shown.length) onText?.(shown = text);
    };
    for await (draft of this.#drafts(send, options)) {
      if (onText) show(settledText(draft.text, stop));
    }
    show(beforeStop(draft.text, stop) ?? draft.text);
    return draft;
  }

  /** Asks again without each setting that the server turns down, and explains any other fault. */
  async *#drafts(send: Send, options: CompleteOptions): AsyncGenerator<Draft> {
    const { maxNewTokens = DEFAULT_MAX_NEW_TOKENS, stop = [], onText, signal } = options;
    const { temperature } = options;
    const settings = {
      maxNewTokens,
      temperature,
      stop: stop.filter(Boolean),
      stream: Boolean(onText),
    };
    for (;;) {
      // A copy, since a request that runs beside this one may learn of the same refusal first.
      const refused = new Set(this.#refused);
      try {
        return yield* this.#attempt((signal) => send({ ...settings, refused, signal }), signal);
      } catch (error) {
        signal?.throwIfAborted();
        const setting = error instanceof ServiceFault ? refusedSetting(error) : undefined;
        if (!setting || refused.has(setting)) throw explainFault(error, this.#context);
        this.#refused.add(setting);
      }
    }
  }

  /** The clients would wait for ever on a stream that stalls, and take one cut short for whole. */
  async *#attempt(
    send: (signal: AbortSignal) => AsyncIterable<Draft>,
    signal?: AbortSignal,
  ): AsyncGenerator<Draft> {
    signal?.throwIfAborted();
    const hangUp = new AbortController();
    const either = AbortSignal.any(signal ? [signal, hangUp.signal] : [hangUp.signal]);
    const startTimer = () => setTimeout(() => hangUp.abort(), this.#timeoutMs);
    let timer = startTimer();
    let finished = false;
    try {
      for await (const draft of send(either)) {
        either.throwIfAborted();
        clearTimeout(timer);
        timer = startTimer();
        finished = draft.finish !== undefined;
        yield draft;
      }
      either.throwIfAborted();
      if (!finished) throw new ServiceFault("", { kind: "broken" });
    } catch (error) {
      throw hangUp.signal.aborted ? new ServiceFault("", { kind: "timeout" }) : error;
    } finally {
      clearTimeout(timer);
      hangUp.abort();
    }
  }

  view(): View {
    return new View(`${this.name}, hosted at ${new URL(this.#context.access.url).host}`);
  }

  /** There is nothing to free. */
  close(): Promise<void> {
    return Promise.resolve();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

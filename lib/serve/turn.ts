/** One request's work: the server's tools run here, until the model answers or calls a client's. */
import { type LoopEvent, toolLoop } from "../agents/tool_loop.ts";
import type { Config } from "../config/schema.ts";
import { HostedModel } from "../models/hosted/hosted.ts";
import type { Reply, Request } from "../models/model.ts";
import { chatTokens, formatOf, replyTo } from "../models/reply.ts";
import { proseSoFar } from "../models/stop.ts";
import { type Grounding, groundingOf } from "../tools/grounding.ts";
import { type Toolbox, toolboxOf } from "../tools/toolbox.ts";
import type { Message, ToolCall } from "../traces/trace.ts";
import { type Source, sourcesIn } from "../traces/view.ts";
import { ApiError } from "./errors.ts";
import { apiMessage } from "./messages.ts";
import type { ServedModel } from "./models.ts";
import type { TurnRequest } from "./request.ts";
import { askingFor, checkAnswer } from "./structured.ts";

/** Added to the content, since most clients ignore our `tooltutor` field and would show nothing. */
const NOTES: Record<string, string> = {
  malformed: "[The model wrote a malformed call.]",
  kept_calling: "[The model called a tool where it had to answer.]",
  rejected: "[The model could not read what the tools gave.]",
};
const OUT_OF_TOKENS: Reply = {
  text: "",
  content: "",
  calls: [],
  finish: "length",
  usage: { inputTokens: 0, outputTokens: 0 },
};

export interface Listener {
  /** Gets each new piece of the content. */
  onContent?(piece: string): void;
  /** Told when a call or a result has joined the turn's messages. */
  onStep?(): void;
}

const newCallId = () => `call_${crypto.randomUUID().replaceAll("-", "").slice(0, 24)}`;

function replyCalling(call: ToolCall["function"]): Reply {
  const calls: ToolCall[] = [{ id: newCallId(), type: "function", function: call }];
  return { ...OUT_OF_TOKENS, finish: "end", calls };
}

export class ServedTurn {
  /** The prose of all the model's replies, with a blank line between them. */
  content = "";
  /** The calls that are the client's to run. */
  calls: ToolCall[] = [];
  finish: "stop" | "length" | "tool_calls" | "content_filter" = "stop";
  refusal?: string;
  readonly usage = { inputTokens: 0, outputTokens: 0 };
  readonly #messages: Message[] = [];
  readonly #sources: (Source & { tool_call_id?: string })[] = [];
  readonly #ignored: Set<string>;
  #decision?: { call_probability: number; threshold?: number };
  #problem?: { problem: string; raw?: string };
  #grounding?: Grounding;
  #listener: Listener = {};

  constructor(
    readonly served: ServedModel,
    readonly request: TurnRequest,
    readonly config: Config,
  ) {
    this.#ignored = new Set(request.ignored);
  }

  /** The response's `tooltutor` field: what OpenAI's format has no place for. */
  get extension(): object {
    return {
      messages: this.#messages.map(apiMessage),
      sources: this.#sources,
      grounding: this.#grounding,
      ...this.#decision,
      ...this.#problem,
      ignored: [...this.#ignored],
    };
  }

  async run(signal: AbortSignal, listener: Listener = {}): Promise<void> {
    this.#listener = listener;
    const { messages, choice, clientTools, maxTokens, schema } = this.request;
    const { max_tool_rounds } = this.config.chat;
    const { model } = await this.served.open();
    if (schema && model instanceof HostedModel) {
      const message = `Structured output needs a local model, and ${model.name} is hosted. Leave ` +
        "the format out, or ask its service directly.";
      throw new ApiError(400, "unsupported_parameter", message, "response_format");
    }
    const usualTokens = chatTokens(this.config, model);
    // max_tool_rounds limits the server's tools. Even at 0, a client's tool or a forced call gets a
    // round.
    const fewestRounds = choice === "required" || clientTools.length ? 1 : 0;
    const events = toolLoop(schema ? askingFor(schema, messages) : messages, {
      ask: (request) => this.#reply(request, usualTokens, signal),
      toolbox: this.#toolbox(),
      maxRounds: choice === "none" ? 0 : Math.max(fewestRounds, max_tool_rounds),
      replyLimit: maxTokens === undefined
        ? { tokens: usualTokens, setting: "chat.max_new_tokens" }
        : { tokens: maxTokens, setting: "max_tokens" },
      looksFirst: !(model instanceof HostedModel),
      opening: choice === "required" ? "call" : undefined,
      signal,
    });
    for await (const event of events) {
      if (event.type === "problem") this.#fail(event);
      else this.#add(event);
    }
    if (this.#problem) return;
    if (!schema) this.#grounding = groundingOf([...messages, ...this.#messages]);
    else if (!this.calls.length) checkAnswer(schema, this.content);
  }

  #toolbox(): Toolbox {
    const { serverTools, clientTools } = this.request;
    const { specs, run, documents, canRun: hasFunction } = toolboxOf(
      serverTools,
      this.config.tool.timeout_seconds,
    );
    // A call to an unknown tool goes to the client if the server has no tools, as it would at
    // OpenAI.
    const canRun = (call: ToolCall) =>
      hasFunction(call) &&
      !clientTools.some((spec) => !specs.length || spec.function.name === call.function.name);
    return { specs: [...specs, ...clientTools], canRun, run, documents };
  }

  #appendContent(piece: string): void {
    this.content += piece;
    if (piece) this.#listener.onContent?.(piece);
  }

  async #reply(
    { messages, tools, favoured, threshold: forced }: Request,
    usualTokens: number,
    signal: AbortSignal,
  ) {
    const { stop, temperature, maxTokens, oneCallOnly, firstCall, schema } = this.request;
    if (firstCall && !this.#messages.length) return replyCalling(firstCall);
    const maxNewTokens = maxTokens === undefined
      ? usualTokens
      : maxTokens - this.usage.outputTokens;
    if (maxNewTokens <= 0) return OUT_OF_TOKENS;
    let shown = "";
    const show = (prose: string) => {
      if (prose.length <= shown.length || signal.aborted) return;
      this.#appendContent((!shown && this.content ? "\n\n" : "") + prose.slice(shown.length));
      shown = prose;
    };
    const reply = await this.served.use(async ({ model, threshold: usual }) => {
      signal.throwIfAborted();
      const threshold = this.request.threshold ?? usual;
      const reply = await replyTo(model, messages, {
        ...{ tools, favoured, maxNewTokens, stop, temperature, schema, signal },
        threshold: forced ?? threshold,
        constrain: this.config.chat.constrain,
        onText: this.#listener.onContent && ((draft) => show(proseSoFar(draft, formatOf(model)))),
      });
      const chance = reply.callProbability;
      if (chance !== undefined && !firstCall) {
        this.#decision ??= { call_probability: chance, ...forced === undefined && { threshold } };
      } else if (this.request.threshold !== undefined) this.#ignored.add("tooltutor.threshold");
      // A local model is greedy, which is what a temperature of 0 asks for.
      const isMet = model instanceof HostedModel ? model.takesTemperature : temperature === 0;
      if (temperature !== undefined && !isMet) this.#ignored.add("temperature");
      return reply;
    }, () => !shown && !signal.aborted);
    // Prose beside a call would spoil the JSON that follows it.
    if (!schema || !reply.calls.length) show(reply.content);
    this.usage.inputTokens += reply.usage.inputTokens;
    this.usage.outputTokens += reply.usage.outputTokens;
    const calls = reply.calls.slice(0, oneCallOnly ? 1 : undefined);
    return { ...reply, calls: calls.map((call) => ({ ...call, id: newCallId() })) };
  }

  #add(event: Exclude<LoopEvent, { type: "problem" }>): void {
    const { message, reply } = event;
    const isFirst = !this.#messages.length;
    if (isFirst && this.request.choice === "required") this.#checkCalled(reply!);
    this.#messages.push(message);
    if (message.role === "tool") {
      const { content, tool_call_id } = message;
      this.#sources.push(...sourcesIn(content)?.map((one) => ({ ...one, tool_call_id })) ?? []);
    }
    if (event.type === "handover") [this.calls, this.finish] = [event.calls, "tool_calls"];
    else if (!reply || reply.calls.length) this.#listener.onStep?.();
  }

  /** The raw reply goes in a separate field, so that no client shows a call's markup as text. */
  #fail({ problem: { kind, message }, reply }: Extract<LoopEvent, { type: "problem" }>): void {
    const isForbidden = kind === "kept_calling" && this.request.choice === "none";
    const problem = isForbidden ? "The model made a call that tool_choice forbids." : message;
    this.#problem = { problem, raw: reply?.text };
    if (reply) this.#messages.push({ role: "assistant", content: reply.content });
    this.refusal = reply?.refusal;
    if (kind === "refused") this.finish = "content_filter";
    if (kind === "cut_off") this.finish = "length";
    if (kind in NOTES) this.#appendContent(this.content ? `\n\n${NOTES[kind]}` : NOTES[kind]);
  }

  #checkCalled({ calls }: Reply): void {
    const names = this.#toolbox().specs.map((spec) => spec.function.name);
    if (calls.length && calls.every((call) => names.includes(call.function.name))) return;
    const did = calls.length ? "called a tool that is not on offer" : "can't be made to call";
    const message = `${this.served.name} ${did}, so tool_choice was not met. Use "auto".`;
    throw new ApiError(400, "tool_choice_not_met", message, "tool_choice");
  }
}

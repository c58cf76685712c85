/** One request's work: the server's tools run here, until the model answers or calls a client's. */
import { problemWith } from "../agents/tool_loop.ts";
import type { Config } from "../config/schema.ts";
import { HostedModel } from "../models/hosted/hosted.ts";
import type { Reply } from "../models/model.ts";
import { runCall, TOOL_SECONDS } from "../tools/tool.ts";
import type { Message, ToolCall } from "../traces/trace.ts";
import { type Source, sourcesIn } from "../traces/view.ts";
import { ApiError } from "./errors.ts";
import { apiMessage } from "./messages.ts";
import type { ServedModel } from "./models.ts";
import { formatOf, proseSoFar, withCleanContent } from "./prose.ts";
import type { Ask } from "./request.ts";

/** No chance is above 1, and every chance is above -1. */
const [NEVER_CALL, ALWAYS_CALL] = [1, -1];
/** For clients that read no extension field, and would otherwise show an empty reply. */
const NOTES = {
  malformed: "[The model wrote a malformed call.]",
  forbidden: "[The model called a tool where it had to answer.]",
};

export interface Listener {
  /** Gets each new piece of the content. */
  onContent?(piece: string): void;
  /** Told when a call or a result has joined the turn's messages. */
  onStep?(): void;
}

const newCallId = () => `call_${crypto.randomUUID().replaceAll("-", "").slice(0, 24)}`;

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
  #trouble?: { problem: string; raw: string };
  #listener: Listener = {};

  constructor(readonly served: ServedModel, readonly ask: Ask, readonly limits: Config["chat"]) {
    this.#ignored = new Set(ask.ignored);
  }

  /** All that OpenAI's shape has no place for. */
  get extension(): object {
    return {
      messages: this.#messages.map(apiMessage),
      sources: this.#sources,
      ...this.#decision,
      ...this.#trouble,
      ignored: [...this.#ignored],
    };
  }

  async run(signal: AbortSignal, listener: Listener = {}): Promise<void> {
    this.#listener = listener;
    const { choice, maxTokens } = this.ask;
    const { max_tool_rounds: rounds, max_new_tokens } = this.limits;
    for (let round = 0;; round++) {
      const room = maxTokens === undefined ? max_new_tokens : maxTokens - this.usage.outputTokens;
      if (room <= 0) {
        this.finish = "length";
        return;
      }
      const mustCall = choice === "required" && round === 0;
      // A client's calls use up none of the server's rounds, so a limit of 0 leaves them possible.
      const outOfRounds = round >= rounds && (round > 0 || !this.ask.clientTools.length);
      const mustAnswer = choice === "none" || outOfRounds && !mustCall;
      const forced = mustCall ? ALWAYS_CALL : mustAnswer ? NEVER_CALL : undefined;
      const reply = await this.#reply(room, forced, signal);

      const setting = maxTokens === undefined ? "chat.max_new_tokens" : "max_tokens";
      const problem = problemWith(reply, maxTokens ?? room, setting);
      if (problem) return this.#fail(reply, problem, reply.malformed && NOTES.malformed);
      if (mustAnswer && reply.calls.length) {
        const why = choice === "none" ? "tool_choice" : `chat.max_tool_rounds (${rounds})`;
        return this.#fail(reply, `The model made a call that ${why} forbids.`, NOTES.forbidden);
      }
      if (mustCall) this.#checkObeyed(reply);
      if (!await this.#act(reply, signal)) return;
    }
  }

  get #specs() {
    return [...this.ask.serverTools.map((tool) => tool.spec), ...this.ask.clientTools];
  }

  #say(piece: string): void {
    this.content += piece;
    if (piece) this.#listener.onContent?.(piece);
  }

  async #reply(maxNewTokens: number, forced: number | undefined, signal: AbortSignal) {
    const { stop, temperature } = this.ask;
    let shown = "";
    const show = (prose: string) => {
      if (prose.length <= shown.length || signal.aborted) return;
      this.#say((!shown && this.content ? "\n\n" : "") + prose.slice(shown.length));
      shown = prose;
    };
    const reply = await this.served.use(async ({ model, threshold: usual }) => {
      signal.throwIfAborted();
      const [format, threshold] = [formatOf(model), this.ask.threshold ?? usual];
      const reply = await model.chat([...this.ask.messages, ...this.#messages], {
        tools: this.#specs,
        threshold: forced ?? threshold,
        onText: this.#listener.onContent && ((draft) => show(proseSoFar(draft, format))),
        ...{ maxNewTokens, stop, temperature, signal },
      });
      const chance = reply.callProbability;
      if (chance !== undefined) {
        this.#decision ??= { call_probability: chance, ...forced === undefined && { threshold } };
      } else if (this.ask.threshold !== undefined) this.#ignored.add("tooltutor.threshold");
      if (temperature && !(model instanceof HostedModel)) this.#ignored.add("temperature");
      return withCleanContent(reply, format);
    }, () => !shown && !signal.aborted);
    show(reply.content);
    this.usage.inputTokens += reply.usage.inputTokens;
    this.usage.outputTokens += reply.usage.outputTokens;
    return reply;
  }

  #fail(reply: Reply, problem: string, note?: string): void {
    this.#trouble = { problem, raw: reply.text };
    this.#messages.push({ role: "assistant", content: reply.content });
    this.refusal = reply.refusal;
    if (reply.refusal) this.finish = "content_filter";
    else if (reply.finish === "length") this.finish = "length";
    else if (note) this.#say(this.content ? `\n\n${note}` : note);
  }

  #checkObeyed({ calls }: Reply): void {
    const names = this.#specs.map((spec) => spec.function.name);
    if (calls.length && calls.every((call) => names.includes(call.function.name))) return;
    const did = calls.length ? "called a tool that is not on offer" : "can't be made to call";
    const message = `${this.served.name} ${did}, so tool_choice was not met. Use "auto".`;
    throw new ApiError(400, "tool_choice_not_met", message, "tool_choice");
  }

  /** Runs the server's share of the calls, and says whether the model has more to do. */
  async #act(reply: Reply, signal: AbortSignal): Promise<boolean> {
    const { clientTools, serverTools, oneCallOnly } = this.ask;
    const calls = reply.calls.slice(0, oneCallOnly ? 1 : undefined)
      .map((call) => ({ ...call, id: newCallId() }));
    // An invented name goes to the client if every tool is the client's, as it would at OpenAI.
    const isClients = (call: ToolCall) =>
      clientTools.some((spec) => !serverTools.length || spec.function.name === call.function.name);
    const ours = calls.filter((call) => !isClients(call));
    this.calls = calls.filter(isClients);

    if (ours.length) this.#step({ role: "assistant", content: reply.content, tool_calls: ours });
    for (const call of ours) {
      signal.throwIfAborted();
      const content = await runCall(call, serverTools, TOOL_SECONDS);
      const tool_call_id = call.id;
      this.#sources.push(...sourcesIn(content)?.map((one) => ({ ...one, tool_call_id })) ?? []);
      this.#step({ role: "tool", content, name: call.function.name, tool_call_id });
    }
    if (ours.length && !this.calls.length) return true;
    const content = ours.length ? "" : reply.content;
    this.#messages.push({ role: "assistant", content, tool_calls: this.calls });
    if (this.calls.length) this.finish = "tool_calls";
    return false;
  }

  #step(message: Message): void {
    this.#messages.push(message);
    this.#listener.onStep?.();
  }
}

import { TooltutorError } from "../base/errors.ts";
import type { Project } from "../config/project.ts";
import { TINT } from "../display/html.ts";
import { interruptible } from "../display/interrupt.ts";
import { LiveOutput } from "../display/output.ts";
import { DISPLAY, type View, Viewable } from "../display/view.ts";
import { HostedModel } from "../models/hosted/hosted_model.ts";
import type { Constrain, Model, Reply } from "../models/model.ts";
import { chatTokens, replyTo } from "../models/reply.ts";
import { resolveModel } from "../models/resolve.ts";
import { thresholdInForce } from "../models/threshold.ts";
import { type Grounding, groundingLines, groundingOf } from "../tools/grounding.ts";
import { openTools } from "../tools/project.ts";
import type { Tool } from "../tools/tool.ts";
import { type Toolbox, toolboxOf } from "../tools/toolbox.ts";
import { callFault } from "../traces/check.ts";
import { callsOf, type Message, type ToolCall } from "../traces/trace.ts";
import {
  type Line,
  linesOf,
  linesView,
  showTrace,
  type Source,
  sourcesIn,
} from "../traces/view.ts";
import { type LoopEvent, runEpisode } from "./tool_loop.ts";

/** The outcome of one user message. */
export interface Turn {
  answer: string;
  /** The calls, results and answer, in order. */
  messages: Message[];
  /** The calls that the turn ended at, as their tools have no function. */
  calls?: ToolCall[];
  sources: Source[];
  /** The sentences that the answer came from, or why no result supports it. */
  grounding?: Grounding;
  /** The chance of opening with a call, which was held against the threshold. */
  callProbability?: number;
  /** Why there is no whole answer. */
  problem?: string;
}

export interface SayOptions {
  threshold?: number;
  /** Gets the reply that is being written. */
  onText?: (text: string) => void;
  /** Gets each finished message, with the model's reply if it is the assistant's. */
  onMessage?: (message: Message, reply?: Reply) => void;
  signal?: AbortSignal;
}

interface ChatSettings {
  toolbox: Toolbox;
  threshold?: number;
  constrain?: Constrain;
  maxRounds: number;
  maxNewTokens: number;
}

/** A conversation in which the tools really run. */
export class Chat extends Viewable implements AsyncDisposable {
  #messages: Message[] = [];
  readonly #settings: ChatSettings;

  constructor(readonly model: Model, settings: ChatSettings) {
    super();
    this.#settings = settings;
  }

  get messages(): Message[] {
    return [...this.#messages];
  }

  /** Streams the turn into the cell. One that is stopped or fails leaves the history as it was. */
  async say(text: string, options: SayOptions = {}): Promise<Turn> {
    if (!text.trim()) throw new TooltutorError("The message is empty. Write something to say.");
    const asked: Message = { role: "user", content: text };
    // A call with no result can't be followed by another turn, so it ended its conversation.
    const history = callsOf(this.#messages.at(-1)).length ? [] : this.#messages;
    const live = new LiveOutput();
    const lines: Line[] = linesOf(asked);
    const draw = (...extra: Line[]) => live.update(() => linesView([...lines, ...extra]));
    const onText = (draft: string) => {
      draw({ label: "assistant", text: `${draft}▌`, tint: TINT.green });
      options.onText?.(draft);
    };
    const onEvent = ({ message, reply }: LoopEvent) => {
      if (!message) return;
      if (lines.length === 1 && reply?.callProbability !== undefined) {
        const why = reply.raised ? ", raised since your documents match" : "";
        const chance = `chance of a call: ${reply.callProbability.toFixed(2)}${why}`;
        lines.push({ label: "decision", text: chance, tint: "transparent" });
      }
      lines.push(...linesOf(message));
      draw();
      options.onMessage?.(message, reply);
    };
    await draw();

    const { toolbox, threshold, constrain, maxRounds, maxNewTokens } = this.#settings;
    const { messages, replies, answer, handedOver, problem } = await interruptible(
      (signal) =>
        runEpisode([...history, asked], {
          ask: ({ messages, ...request }) =>
            replyTo(this.model, messages, { ...request, constrain, maxNewTokens, onText, signal }),
          toolbox,
          maxRounds,
          replyLimit: { tokens: maxNewTokens, setting: "chat.max_new_tokens" },
          threshold: options.threshold ?? threshold,
          looksFirst: !(this.model instanceof HostedModel),
          signal,
        }, onEvent),
      options.signal,
    );

    const calls = handedOver ? callsOf(messages.at(-1)) : undefined;
    const fault = calls?.map((call) => callFault(call, toolbox.specs)).find(Boolean);
    const why = problem?.message ?? (fault && `The call is not valid: ${fault}.`);
    const grounding = why || calls ? undefined : groundingOf([...history, asked, ...messages]);
    lines.push(...groundingLines(grounding));
    await draw(...why ? [{ label: "problem", text: why, tint: TINT.red }] : []);
    // With this turn in it, the model would reject the conversation at every later turn too.
    if (problem?.kind !== "rejected") this.#messages = [...history, asked, ...messages];
    const turn: Turn = {
      answer,
      messages,
      ...calls && { calls },
      sources: messages.flatMap((m) => m.role === "tool" ? sourcesIn(m.content) ?? [] : []),
      grounding,
      callProbability: replies[0].callProbability,
      problem: why,
    };
    // The turn was already streamed into the cell, so it must not be displayed a second time.
    return Object.defineProperty(turn, DISPLAY, { value: () => ({}) });
  }

  /** Forgets the conversation. */
  reset(): void {
    this.#messages = [];
  }

  view(): View {
    return showTrace(this);
  }

  close(): Promise<void> {
    return this.model.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

export interface OpenChatOptions {
  /** "tuned" by default; or "base", `job:ID`, a spec such as `onnx:FOLDER`, or an open model. */
  model?: string | Model;
  /** The project's by default. */
  tools?: Tool[];
}

export async function openChat(project: Project, options: OpenChatOptions = {}): Promise<Chat> {
  const { model = "tuned", tools = await openTools(project) } = options;
  const { chat, tool } = project.config;
  const resolved = await resolveModel(project, model);
  const threshold = await thresholdInForce(project, resolved.savedThreshold);
  const opened = await resolved.open();
  return new Chat(opened, {
    toolbox: toolboxOf(tools, tool.timeout_seconds),
    threshold,
    constrain: chat.constrain,
    maxRounds: chat.max_tool_rounds,
    maxNewTokens: chatTokens(project.config, opened),
  });
}

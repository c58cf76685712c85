import { TooltutorError } from "../base/errors.ts";
import type { Project } from "../config/project.ts";
import { TINT } from "../display/html.ts";
import { interruptible } from "../display/interrupt.ts";
import { LiveOutput } from "../display/output.ts";
import { DISPLAY, type View, Viewable } from "../display/view.ts";
import type { Model, Reply } from "../models/model.ts";
import type { ModelName } from "../models/model_files.ts";
import { openNamed, thresholdSavedWith } from "../models/named.ts";
import { thresholdInForce } from "../models/threshold.ts";
import { openTools } from "../tools/project.ts";
import type { Tool } from "../tools/tool.ts";
import type { Message } from "../traces/trace.ts";
import {
  type Line,
  linesOf,
  linesView,
  showTrace,
  type Source,
  sourcesIn,
} from "../traces/view.ts";
import { type LoopOptions, runToolLoop } from "./tool_loop.ts";

/** What came of one thing that the user said. */
export interface Turn {
  answer: string;
  /** The calls, results and answer, in order. */
  messages: Message[];
  sources: Source[];
  /** The chance that the model gave to opening with a call. */
  callProbability?: number;
  /** Why there is no whole answer. */
  problem?: string;
}

export type SayOptions = Pick<LoopOptions, "threshold" | "onText" | "onMessage" | "signal">;
type ChatSettings = Pick<LoopOptions, "tools" | "threshold" | "maxToolRounds" | "maxNewTokens">;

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
    const live = new LiveOutput();
    const lines: Line[] = linesOf(asked);
    const draw = (...extra: Line[]) => live.update(() => linesView([...lines, ...extra]));
    const replies: Reply[] = [];
    await draw();

    const { messages, problem } = await interruptible(
      (signal) =>
        runToolLoop(this.model, [...this.#messages, asked], {
          ...this.#settings,
          threshold: options.threshold ?? this.#settings.threshold,
          signal,
          onText(draft) {
            draw({ label: "assistant", text: `${draft}▌`, tint: TINT.green });
            options.onText?.(draft);
          },
          onMessage(message, reply) {
            if (reply && replies.push(reply) === 1 && reply.callProbability !== undefined) {
              const chance = `chance of a call: ${reply.callProbability.toFixed(2)}`;
              lines.push({ label: "decision", text: chance, tint: "transparent" });
            }
            lines.push(...linesOf(message));
            draw();
            options.onMessage?.(message, reply);
          },
        }),
      options.signal,
    );

    await draw(...problem ? [{ label: "problem", text: problem, tint: TINT.red }] : []);
    this.#messages.push(asked, ...messages);
    const turn: Turn = {
      answer: replies.at(-1)!.content,
      messages,
      sources: messages.flatMap((m) => m.role === "tool" ? sourcesIn(m.content) ?? [] : []),
      callProbability: replies[0].callProbability,
      problem,
    };
    // It is on the screen already, so a cell that ends with it shows nothing more.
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

type Spec = `${string}:${string}`;

export interface OpenChatOptions {
  /** "tuned" by default; or "base", `job:ID`, a spec such as `onnx:FOLDER`, or an open model. */
  model?: ModelName | Spec | Model;
  /** The project's by default. */
  tools?: Tool[];
}

export async function openChat(project: Project, options: OpenChatOptions = {}): Promise<Chat> {
  const { model = "tuned", tools = await openTools(project) } = options;
  const { max_tool_rounds, max_new_tokens } = project.config.chat;
  const opened = typeof model === "string" ? await openNamed(project, model) : model;
  return new Chat(opened, {
    tools,
    threshold: await thresholdInForce(project, await thresholdSavedWith(project, opened)),
    maxToolRounds: max_tool_rounds,
    maxNewTokens: max_new_tokens,
  });
}

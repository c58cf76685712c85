import { sum } from "d3-array";
import { TooltutorError } from "../base/errors.ts";
import { TINT } from "../display/html.ts";
import { interruptible } from "../display/interrupt.ts";
import { type View, Viewable } from "../display/view.ts";
import type { Model, Reply } from "../models/model.ts";
import type { Tool } from "../tools/tool.ts";
import { toolboxOf } from "../tools/toolbox.ts";
import type { Message, ToolCall } from "../traces/trace.ts";
import { linesOf, linesView } from "../traces/view.ts";
import { OBSERVATION, observed, parseReact, reactPrompt } from "./react_format.ts";
import { type LoopEvent, runEpisode } from "./tool_loop.ts";

export interface ReactOptions {
  tools: Tool[];
  /** Worked turns to put before the question. A small model needs them. */
  examples?: Message[];
  /** Replies before it gives up: 5 by default. */
  maxSteps?: number;
  maxNewTokens?: number;
  /** How long to wait for a tool: 30 by default. */
  toolSeconds?: number;
  signal?: AbortSignal;
}

/** What the ReAct agent did with one question. */
export class ReactRun extends Viewable {
  readonly usage: Reply["usage"];

  constructor(
    /** The question, then each reply and its observation. */
    readonly messages: Message[],
    replies: Reply[],
    readonly answer?: string,
    /** Why there is no answer. */
    readonly problem?: string,
  ) {
    super();
    this.usage = {
      inputTokens: sum(replies, ({ usage }) => usage.inputTokens),
      outputTokens: sum(replies, ({ usage }) => usage.outputTokens),
    };
  }

  view(): View {
    const lines = this.messages.flatMap((message, at) =>
      linesOf(at && message.role === "user" ? { ...message, role: "tool" } : message)
    );
    if (this.problem) lines.push({ label: "problem", text: this.problem, tint: TINT.red });
    return linesView(lines);
  }
}

/** An unreadable step becomes a call with this name, so that the loop feeds its error back. */
const BAD_STEP = "bad step";

/** The step in a reply's text, as the native call or answer that the tool loop expects. */
function asNative(reply: Reply): Reply {
  const text = reply.text.trim();
  const { call, answer, fault } = parseReact(text);
  const read = { ...reply, malformed: undefined };
  if (answer || !text) return { ...read, content: answer ?? "", calls: [] };
  const bad: ToolCall = { type: "function", function: { name: BAD_STEP, arguments: { fault } } };
  // A step that was cut off is fed back like any other bad one.
  return { ...read, content: text, calls: [call ?? bad], finish: "end" };
}

/** Thought, Action, Observation, until a final answer. A bad step is fed back as an error. */
export async function react(
  model: Model,
  question: string,
  options: ReactOptions,
): Promise<ReactRun> {
  const { tools, examples = [], maxSteps = 5, maxNewTokens, toolSeconds } = options;
  if (!question.trim()) throw new TooltutorError("The question is empty. Write something to ask.");
  const toolbox = toolboxOf(tools, toolSeconds);
  const prompt: Message[] = [{ role: "system", content: reactPrompt(toolbox.specs) }, ...examples];
  const transcript: Message[] = [{ role: "user", content: question }];
  const record = ({ type, message, reply }: LoopEvent) => {
    if (type === "result") transcript.push(observed(message.content));
    else if (reply?.text.trim()) transcript.push({ role: "assistant", content: reply.text.trim() });
  };

  const { replies, answer, problem } = await interruptible((signal) => {
    const limits = { stop: [OBSERVATION], maxNewTokens, signal };
    return runEpisode([], {
      ask: async () => asNative(await model.chat([...prompt, ...transcript], limits)),
      toolbox: {
        ...toolbox,
        canRun: () => true, // a run must end in an answer, so a tool with no function gives an error
        run: async (call, context) =>
          call.function.name === BAD_STEP
            ? `Error: ${call.function.arguments.fault}`
            : await toolbox.run(call, context),
      },
      maxRounds: maxSteps - 1,
      replyLimit: { tokens: maxNewTokens, setting: "maxNewTokens" },
      signal,
    }, record);
  }, options.signal);

  if (!problem) return new ReactRun(transcript, replies, answer);
  const outOfSteps = `There is no final answer after ${maxSteps} steps (maxSteps).`;
  const why = problem.kind === "kept_calling" ? outOfSteps : problem.message;
  return new ReactRun(transcript, replies, undefined, why);
}

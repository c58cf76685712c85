// @ts-types="npm:@types/d3-array@3.2.2"
import { sum } from "d3-array";
import { TooltutorError } from "../base/errors.ts";
import { TINT } from "../display/html.ts";
import { interruptible } from "../display/interrupt.ts";
import { type View, Viewable } from "../display/view.ts";
import type { Model, Reply } from "../models/model.ts";
import { runCall, type Tool, TOOL_SECONDS } from "../tools/tool.ts";
import type { Message } from "../traces/trace.ts";
import { linesOf, linesView } from "../traces/view.ts";
import { OBSERVATION, observed, parseReact, reactPrompt } from "./react_format.ts";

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

/** Thought, Action, Observation, until a final answer. A bad step is fed back as an error. */
export async function react(
  model: Model,
  question: string,
  options: ReactOptions,
): Promise<ReactRun> {
  const { tools, examples = [], maxSteps = 5, maxNewTokens, toolSeconds = TOOL_SECONDS } = options;
  if (!question.trim()) throw new TooltutorError("The question is empty. Write something to ask.");
  const system: Message = { role: "system", content: reactPrompt(tools.map((tool) => tool.spec)) };
  const messages: Message[] = [{ role: "user", content: question }];
  const replies: Reply[] = [];
  const failed = (problem: string) => new ReactRun(messages, replies, undefined, problem);

  return await interruptible(async (signal) => {
    while (replies.length < maxSteps) {
      const asked = [system, ...examples, ...messages];
      const reply = await model.chat(asked, { stop: [OBSERVATION], maxNewTokens, signal });
      replies.push(reply);
      const content = reply.text.trim();
      if (reply.refusal) return failed(`The model refused: ${reply.refusal}`);
      // Asking again would get the same reply.
      if (!content) return failed("The model wrote nothing. Raise maxNewTokens, or reword.");
      messages.push({ role: "assistant", content });
      const { call, answer, fault } = parseReact(content);
      if (answer && reply.finish === "length") {
        return failed("The answer was cut off. Raise maxNewTokens.");
      }
      if (answer) return new ReactRun(messages, replies, answer);
      messages.push(observed(call ? await runCall(call, tools, toolSeconds) : `Error: ${fault}`));
    }
    return failed(`There is no final answer after ${maxSteps} steps (maxSteps).`);
  }, options.signal);
}

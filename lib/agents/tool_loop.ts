import type { Model, Reply } from "../models/model.ts";
import { runCall, type Tool } from "../tools/tool.ts";
import type { Message } from "../traces/trace.ts";

export interface LoopOptions {
  tools: Tool[];
  threshold?: number;
  maxToolRounds: number;
  maxNewTokens: number;
  /** Gets the reply that is being written. */
  onText?: (text: string) => void;
  /** Gets each finished message, with the model's reply if it is the assistant's. */
  onMessage?: (message: Message, reply?: Reply) => void;
  signal?: AbortSignal;
}

export interface LoopResult {
  /** The assistant's turns and the tools' results, in order. */
  messages: Message[];
  /** Why the loop ended without a whole answer. */
  problem?: string;
}

/** `setting` is the one that holds `maxNewTokens`. */
export function problemWith(
  reply: Reply,
  maxNewTokens: number,
  setting = "chat.max_new_tokens",
): string | undefined {
  if (reply.refusal) return `The model declined to reply: ${reply.refusal}`;
  if (reply.finish === "length") {
    return `The reply was cut off at ${maxNewTokens} tokens (${setting}).`;
  }
  if (reply.malformed) return `The model wrote a malformed call: ${reply.malformed}.`;
  if (!reply.content && !reply.calls.length) return "The model wrote nothing.";
}

/** Asks the model, runs what it calls, and asks again, until it answers. */
export async function runToolLoop(
  model: Model,
  history: Message[],
  options: LoopOptions,
): Promise<LoopResult> {
  const { tools, maxToolRounds, maxNewTokens, onText, onMessage, signal } = options;
  const messages: Message[] = [];
  const add = (message: Message, reply?: Reply) => {
    messages.push(message);
    onMessage?.(message, reply);
  };
  for (let round = 0;; round++) {
    const outOfRounds = round === maxToolRounds;
    const reply = await model.chat([...history, ...messages], {
      tools: tools.map((tool) => tool.spec),
      threshold: outOfRounds ? 1 : options.threshold, // no chance is above 1, so it must answer
      maxNewTokens,
      onText,
      signal,
    });
    const problem = outOfRounds && reply.calls.length
      ? `The model was still calling tools after ${maxToolRounds} rounds (chat.max_tool_rounds).`
      : problemWith(reply, maxNewTokens);
    if (problem || !reply.calls.length) {
      add({ role: "assistant", content: reply.text.trim() }, reply);
      return { messages, problem };
    }
    add({ role: "assistant", content: reply.content, tool_calls: reply.calls }, reply);
    for (const call of reply.calls) {
      add({ role: "tool", name: call.function.name, content: await runCall(call, tools) });
    }
  }
}

/** The teacher calls the project's tools itself, as the student will. */
import { fillPrompt, type Prompts } from "../agents/prompts.ts";
import { UnusableReply, whole } from "../agents/stages.ts";
import type { Ask } from "../models/model.ts";
import { callFault } from "../traces/check.ts";
import type { Message, ToolCall, ToolSpec } from "../traces/trace.ts";

export interface NativeLoop {
  ask: Ask;
  prompts: Prompts;
  tools: ToolSpec[];
  /** `number` counts the row's calls, since a tool may give another result the second time. */
  run(call: ToolCall, number: number): Promise<string>;
  maxRounds: number;
}

/** A call that its tool would refuse ends the conversation, for a filter to report. */
export async function answerNatively(loop: NativeLoop, question: string): Promise<Message[]> {
  const { ask, prompts, tools, maxRounds } = loop;
  // The student gets no such instructions: it is to learn them from what the teacher did.
  const system: Message = { role: "system", content: fillPrompt(prompts, "tool_user", {}) };
  const messages: Message[] = [{ role: "user", content: question }];
  for (let round = 0;; round++) {
    const threshold = round === maxRounds ? 1 : undefined;
    const reply = whole(
      await ask({ messages: [system, ...messages], tools, threshold }),
      "teacher",
    );
    if (reply.malformed) throw new UnusableReply(`the teacher's call is bad: ${reply.malformed}`);
    const { content, calls } = reply;
    if (!calls.length) return [...messages, { role: "assistant", content }];
    if (round === maxRounds) {
      throw new UnusableReply(`the teacher went past chat.max_tool_rounds (${maxRounds})`);
    }
    messages.push({ role: "assistant", content, tool_calls: calls });
    if (calls.some((call) => callFault(call, tools))) return messages;
    for (const call of calls) {
      const content = await loop.run(call, messages.length);
      const answers = call.id ? { tool_call_id: call.id } : {};
      messages.push({ role: "tool", name: call.function.name, ...answers, content });
    }
  }
}

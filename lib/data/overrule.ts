import { digest } from "../base/digest.ts";
import { announce } from "../display/output.ts";
import { someOf } from "../traces/row.ts";
import {
  callsOf,
  isCorrection,
  isLearned,
  type Message,
  questionKey,
  type Trace,
} from "../traces/trace.ts";

/** What a reply answers: the tools on offer, and all that others have said before it. */
function promptKey({ messages, tools }: Trace, at: number): string {
  const before = messages.slice(0, at);
  const given = before.filter(({ role }) => role === "system" || role === "tool");
  const names = tools.map((tool) => tool.function.name).sort();
  return digest([names, questionKey(before), given.map(({ content }) => content)]);
}

const replyKey = (reply: Message): string =>
  digest([reply.content, callsOf(reply).map((call) => call.function)]);

/** Gives the weight 0 to each reply that a correction contradicts, so that only one is learned. */
export async function overruled(traces: Trace[]): Promise<Trace[]> {
  const corrected = Map.groupBy(
    traces.filter(isCorrection).flatMap((trace) =>
      trace.messages.flatMap((reply, at) =>
        isLearned(reply) ? { prompt: promptKey(trace, at), reply: replyKey(reply) } : []
      )
    ),
    ({ prompt }) => prompt,
  );
  if (!corrected.size) return traces;
  const changed = new Set<string>();
  const kept = traces.flatMap((trace) => {
    if (isCorrection(trace)) return trace;
    const messages = trace.messages.map((message, at) => {
      const right = isLearned(message) && corrected.get(promptKey(trace, at));
      if (!right || right.some(({ reply }) => reply === replyKey(message))) return message;
      changed.add(trace.id);
      return { ...message, weight: 0 as const };
    });
    if (!changed.has(trace.id)) return trace;
    return messages.some(isLearned) ? { ...trace, messages } : [];
  });
  if (changed.size) {
    await announce(`A correction is learned in place of a reply in: ${someOf([...changed])}`);
  }
  return kept;
}

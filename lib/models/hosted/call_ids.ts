import { TooltutorError } from "../../base/errors.ts";
import { answeredCalls } from "../../tokenize/turns.ts";
import { callsOf, type Message, type ToolCall } from "../../traces/trace.ts";

export type IdentifiedCall = ToolCall["function"] & { id: string };

/** A message in which every call has an id, and every result names its call. */
export type PairedMessage =
  | { role: "system" | "user"; content: string }
  | { role: "assistant"; content: string; calls: IdentifiedCall[] }
  | { role: "tool"; content: string; callId: string };

/** Services match results to calls by id, and a trace may have only their order. */
export function pairCalls(messages: Message[], idPattern: RegExp): PairedMessage[] {
  const usedIds = new Set<string>();
  const usableId = (id: string | undefined) => {
    for (let count = usedIds.size; !id || !idPattern.test(id) || usedIds.has(id); count++) {
      id = `call${String(count).padStart(5, "0")}`;
    }
    usedIds.add(id);
    return id;
  };

  const paired: PairedMessage[] = [];
  for (let at = 0; at < messages.length;) {
    const message = messages[at++];
    const position = at;
    if (message.role === "tool") {
      throw new TooltutorError(
        `Message ${position} is a tool's result, but no call comes before it. Add the call, or ` +
          "remove the result.",
      );
    }
    if (message.role !== "assistant") {
      paired.push({ role: message.role, content: message.content });
      continue;
    }
    const results: Extract<Message, { role: "tool" }>[] = [];
    for (let next = messages[at]; next?.role === "tool"; next = messages[++at]) results.push(next);
    const given = callsOf(message);
    if (results.length !== given.length) {
      throw new TooltutorError(
        `Message ${position} makes ${given.length} call(s), and ${results.length} result(s) ` +
          "follow it. A hosted model needs one result for each call, straight after it.",
      );
    }
    const calls = given.map((call) => ({ ...call.function, id: usableId(call.id) }));
    const answered = answeredCalls(given, results.map((result) => result.tool_call_id));
    paired.push({ role: "assistant", content: message.content ?? "", calls });
    for (const [index, { id }] of calls.entries()) {
      paired.push({ role: "tool", content: results[answered.indexOf(index)].content, callId: id });
    }
  }
  return paired;
}

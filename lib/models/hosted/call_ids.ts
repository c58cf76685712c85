import { TooltutorError } from "../../base/errors.ts";
import { callIdAssigner, pairResults } from "../../traces/pairing.ts";
import type { Message, ToolCall } from "../../traces/trace.ts";

export type IdentifiedCall = ToolCall["function"] & { id: string };

/** A message in which every call has an id, and every result names its call. */
export type PairedMessage =
  | { role: "system" | "user"; content: string }
  | { role: "assistant"; content: string; calls: IdentifiedCall[] }
  | { role: "tool"; content: string; callId: string };

/** Services match results to calls by id, and a trace may have only their order. */
export function pairCalls(messages: Message[], idPattern: RegExp): PairedMessage[] {
  const idOf = callIdAssigner(idPattern);
  return pairResults(messages).flatMap(({ message, index, pairs, results }): PairedMessage[] => {
    const { role, content } = message;
    if (role === "tool") {
      throw new TooltutorError(
        `Message ${index + 1} is a tool's result, but no call comes before it that still needs ` +
          "one. Add the call, or remove the result.",
      );
    }
    if (role !== "assistant") return [{ role, content }];
    if (results.length < pairs.length) {
      throw new TooltutorError(
        `Message ${index + 1} makes ${pairs.length} call(s), and ${results.length} result(s) ` +
          "follow it. A hosted model needs one result for each call, straight after it.",
      );
    }
    const calls = pairs.map(({ call }) => ({ ...call.function, id: idOf(call) }));
    return [
      { role, content: content ?? "", calls },
      ...pairs.map(({ result }, at): PairedMessage => (
        { role: "tool", content: result!.content, callId: calls[at].id }
      )),
    ];
  });
}

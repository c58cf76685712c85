import { callIdAssigner, pairResults } from "../traces/pairing.ts";
import type { Message } from "../traces/trace.ts";

/** What a template needs in a conversation, and what it leaves out. probe.ts finds these. */
export interface TemplateQuirks {
  needsCallIds: boolean;
  oneCallATurn: boolean;
  dropsProseBesideCalls: boolean;
  dropsSystemAfterCalls: boolean;
  /** It loops over the tools even where there are none, so it can't be given None. */
  needsToolList: boolean;
}

/** The only ids that Mistral's templates take. */
const CALL_ID = /^[a-zA-Z0-9]{9}$/;

/**
 * The conversation in the shape that a template takes, with results in the order of their calls.
 * Fitting it again, or fitting only its start, gives the same turns. So a reply is shown in later
 * prompts exactly as it was trained.
 */
export function fitTurns(messages: Message[], quirks: TemplateQuirks): Message[] {
  const idOf = callIdAssigner(CALL_ID);
  return pairResults(messages).flatMap(({ message, pairs }): Message[] => {
    if (message.role !== "assistant") return [message];
    const { tool_calls: _, ...turn } = message; // templates take even an empty list for a call
    if (!pairs.length) return [turn];
    if (quirks.dropsProseBesideCalls) turn.content = "";
    const fitted = pairs.map(({ call, result }) => {
      if (!quirks.needsCallIds) return { call, result };
      const id = idOf(call);
      return { call: { ...call, id }, result: result && { ...result, tool_call_id: id } };
    });
    const groups = quirks.oneCallATurn ? fitted.map((pair) => [pair]) : [fitted];
    return groups.flatMap((group, at) => [
      { ...turn, content: at ? "" : turn.content, tool_calls: group.map(({ call }) => call) },
      ...group.flatMap(({ result }) => result ?? []),
    ]);
  });
}

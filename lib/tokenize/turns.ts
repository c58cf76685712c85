import { callsOf, type Message, type ToolCall } from "../traces/trace.ts";

/** What a template demands of a conversation, and what it leaves out. Found by probing. */
export interface Habits {
  needsCallIds: boolean;
  oneCallATurn: boolean;
  dropsProseBesideCalls: boolean;
  dropsSystemAfterCalls: boolean;
  /** It loops over the tools even where there are none, so it can't be given None. */
  needsToolList: boolean;
}

type Result = Extract<Message, { role: "tool" }>;

/** The only ids that Mistral takes. */
const CALL_ID = /^[a-zA-Z0-9]{9}$/;

/** The call that each result answers: the one that it names, or else the next that none names. */
export function answeredCalls(calls: ToolCall[], namedIds: (string | undefined)[]): number[] {
  const open = new Set(calls.keys());
  const take = (fits: (call: ToolCall) => boolean) => {
    const index = [...open].find((index) => fits(calls[index]));
    if (index !== undefined) open.delete(index);
    return index;
  };
  return namedIds.map((id) => id ? take((call) => call.id === id) : undefined)
    .map((index) => index ?? take(() => true)!);
}

/**
 * The conversation in the shape that a template takes. Fitting it again, or fitting only its start,
 * gives the same turns, so a reply that is learned is the one that later prompts show.
 */
export function fitTurns(messages: Message[], habits: Habits): Message[] {
  const usedIds = new Set<string>();
  const withId = (call: ToolCall): ToolCall => {
    let id = call.id ?? "";
    for (let count = usedIds.size; !CALL_ID.test(id) || usedIds.has(id); count++) {
      id = `call${String(count).padStart(5, "0")}`;
    }
    usedIds.add(id);
    return { ...call, id };
  };

  const fitted: Message[] = [];
  for (let at = 0; at < messages.length;) {
    const message = messages[at++];
    const given = callsOf(message);
    if (message.role !== "assistant") {
      fitted.push(message);
      continue;
    }
    const { tool_calls: _, ...turn } = message; // templates take even an empty list for a call
    if (!given.length) {
      fitted.push(turn);
      continue;
    }
    if (habits.dropsProseBesideCalls) turn.content = "";
    let results: Result[] = [];
    while (messages[at]?.role === "tool" && results.length < given.length) {
      results.push(messages[at++] as Result);
    }
    const answered = answeredCalls(given, results.map((result) => result.tool_call_id));
    const calls = habits.needsCallIds ? given.map(withId) : given;
    if (habits.needsCallIds) {
      results = results.map((result, n) => ({ ...result, tool_call_id: calls[answered[n]].id }));
    }
    fitted.push(
      ...habits.oneCallATurn
        ? calls.flatMap((call, index) => [
          { ...turn, content: index ? "" : turn.content, tool_calls: [call] },
          ...results.filter((_, n) => answered[n] === index),
        ])
        : [{ ...turn, tool_calls: calls }, ...results],
    );
  }
  return fitted;
}

/** The one place that decides which result answers which call. */
import { callsOf, type Message, type ToolCall, type ToolResult } from "./trace.ts";

export interface CallWithResult {
  call: ToolCall;
  /** Missing if fewer results than calls follow the message. */
  result?: ToolResult;
}

/** A message with the results of its calls. A result that answers no call is a turn by itself. */
export interface PairedTurn {
  message: Message;
  /** The message's position in the conversation, from 0. */
  index: number;
  /** In the order of the calls. */
  pairs: CallWithResult[];
  /** In the order in which they were written. */
  results: ToolResult[];
}

/** Matches by id, then what is left by the tool's name, then what is left by position. */
function match(calls: ToolCall[], results: ToolResult[]): CallWithResult[] {
  const pairs: CallWithResult[] = calls.map((call) => ({ call }));
  const unmatched = new Set(results.keys());
  const matchBy = (ofCall: (call: ToolCall) => unknown, ofResult: (r: ToolResult) => unknown) => {
    const waiting = Map.groupBy([...unmatched].reverse(), (at) => ofResult(results[at]));
    for (const pair of pairs.filter(({ call, result }) => !result && ofCall(call))) {
      const at = waiting.get(ofCall(pair.call))?.pop();
      if (at === undefined) continue;
      pair.result = results[at];
      unmatched.delete(at);
    }
  };
  matchBy((call) => call.id, (result) => result.tool_call_id);
  matchBy((call) => call.function.name, (result) => result.name);
  matchBy(() => true, () => true);
  return pairs;
}

/** Groups a conversation into turns, each call with its result. */
export function pairResults(messages: Message[]): PairedTurn[] {
  const turns: PairedTurn[] = [];
  for (let index = 0; index < messages.length;) {
    const message = messages[index];
    const calls = callsOf(message);
    const results: ToolResult[] = [];
    for (const next of messages.slice(index + 1, index + 1 + calls.length)) {
      if (next.role !== "tool") break;
      results.push(next);
    }
    turns.push({ message, index, results, pairs: calls.length ? match(calls, results) : [] });
    index += 1 + results.length;
  }
  return turns;
}

/**
 * Makes a function that gives the calls of one conversation their ids, in order. An id that is
 * missing, repeated or does not match `pattern` becomes "call00000", "call00001" and so on.
 */
export function callIdAssigner(pattern: RegExp): (call: ToolCall) => string {
  const used = new Set<string>();
  return ({ id }) => {
    for (let count = used.size; !id || !pattern.test(id) || used.has(id); count++) {
      id = `call${String(count).padStart(5, "0")}`;
    }
    used.add(id);
    return id;
  };
}

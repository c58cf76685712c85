/** Writes OpenAI's chat shape, as TRL trains on it or as OpenAI's API takes it. */
import type { Raw } from "../row.ts";
import { callsOf, type Message, type Trace } from "../trace.ts";
import type { RowLog } from "./log.ts";

/** Every call gets an id, and every result that of its call. */
function linked(messages: Message[], forApi: boolean): Raw[] {
  let count = 0;
  let waiting: { id: string; function: { name: string } }[] = [];
  return messages.map((message) => {
    const { role, content } = message;
    if (role === "tool") {
      const { id, function: { name } } = waiting.pop()!;
      return { role, content, name, tool_call_id: id };
    }
    const given = callsOf(message);
    const distinct = new Set(given.map(({ id }) => id)).size === given.length;
    const calls = given.map(({ id, type, function: call }) => ({
      // Nine letters and digits, as Mistral's templates demand.
      id: (distinct && id) || `call${String(++count).padStart(5, "0")}`,
      type,
      function: forApi ? { ...call, arguments: JSON.stringify(call.arguments) } : call,
    }));
    waiting = calls.toReversed();
    return { role, content, ...calls.length ? { tool_calls: calls } : {} };
  });
}

/** Hugging Face's `datasets` writes JSON again as it loads it, with ten decimals. */
function longDecimalsIn(value: unknown): number[] {
  if (typeof value === "number") return Number(value.toFixed(10)) === value ? [] : [value];
  return typeof value === "object" && value ? Object.values(value).flatMap(longDecimalsIn) : [];
}

/** Arguments stay objects unless `forApi`: a chat template would put a string in quotes. */
export function openAiRow(trace: Trace, forApi: boolean, log: RowLog): Raw {
  const { id, tools, labels } = trace;
  const messages = linked(trace.messages, forApi);
  const metadata = { ...trace.metadata, ...labels && { labels } };
  if (forApi) {
    const lost = Object.keys(metadata).length ? "ids, labels or metadata" : "ids";
    log.note(`OpenAI's API has no place for ${lost}`);
    return { messages, ...tools.length ? { tools } : {} };
  }
  for (const number of longDecimalsIn(trace.messages)) {
    log.note("TRL's loader may round an argument to ten decimals", String(number));
  }
  if (labels) log.note("`labels` moves to `metadata.labels`, as TRL takes that column for tokens");
  return { id, messages, tools, metadata };
}

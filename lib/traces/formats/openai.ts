/** Writes OpenAI's chat shape, as TRL trains on it or as OpenAI's API takes it. */
import { numbersIn } from "../../base/json.ts";
import { callIdAssigner, pairResults } from "../pairing.ts";
import type { Raw } from "../row.ts";
import { isUnlearned, type Message, type ToolCall, type Trace } from "../trace.ts";
import type { RowLog } from "./log.ts";

/** Every call gets an id, and every result that of its call. */
function withCallIds(messages: Message[], forApi: boolean): Raw[] {
  const idOf = callIdAssigner(/./);
  return pairResults(messages).flatMap(({ message, pairs }) => {
    const { role, content } = message;
    const weight = "weight" in message ? { weight: message.weight } : {};
    const calls = pairs.map(({ call }) => ({
      id: idOf(call),
      type: call.type,
      function: call.function,
    }));
    const results = pairs.flatMap(({ call: { function: { name } }, result }, at) =>
      result ? { role: "tool", content: result.content, name, tool_call_id: calls[at].id } : []
    );
    const listed = calls.length ? { tool_calls: forApi ? calls.map(apiCall) : calls } : {};
    return [{ role, content, ...listed, ...weight }, ...results];
  });
}

/** A call as OpenAI's API writes it, with its arguments as a JSON string. */
export function apiCall({ id, type, function: call }: ToolCall): object {
  return { id, type, function: { name: call.name, arguments: JSON.stringify(call.arguments) } };
}

/** Arguments stay objects unless `forApi`: a chat template would put a string in quotes. */
export function openAiRow(trace: Trace, forApi: boolean, log: RowLog): Raw {
  const { id, tools, labels } = trace;
  const messages = withCallIds(trace.messages, forApi);
  const metadata = { ...trace.metadata, ...labels && { labels } };
  if (forApi) {
    const lost = Object.keys(metadata).length ? "ids, labels or metadata" : "ids";
    log.note(`OpenAI's API has no place for ${lost}`);
    return { messages, ...tools.length ? { tools } : {} };
  }
  // Hugging Face's `datasets` writes JSON again as it loads it, with ten decimals.
  for (const number of numbersIn(trace.messages).filter((n) => Number(n.toFixed(10)) !== n)) {
    log.note("TRL's loader may round an argument to ten decimals", String(number));
  }
  if (trace.messages.some(isUnlearned)) {
    log.note("A reply of weight 0 keeps its mark, which OpenAI obeys and TRL does not");
  }
  if (labels) log.note("`labels` moves to `metadata.labels`, as TRL takes that column for tokens");
  return { id, messages, tools, metadata };
}

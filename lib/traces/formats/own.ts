/** Rows in Tooltutor's own format. Spellings are normalised, and nothing else is repaired. */
import { messageOf } from "../../base/errors.ts";
import { isRecord } from "../../base/json.ts";
import { asWritten, parseWatched } from "../changed_values.ts";
import { type Raw, withoutNulls } from "../row.ts";
import { messageSchema, type ToolSpec, traceSchema } from "../trace.ts";
import type { RowLog } from "./log.ts";
import { WEIGHT_KEYS, weightOf } from "./weight.ts";

/** Other trainers' marks of a weight, and a pair's marks on its rejected reply. */
const REPLY_MARKS = [
  ...WEIGHT_KEYS,
  "masked",
  "train_detail",
  "training_detail",
  "verbatim",
  "cut_off",
];

function noteUnreadKeys(message: Raw, log: RowLog): void {
  const schema = messageSchema.options.find(({ shape }) => shape.role.value === message.role);
  const read = [
    ...Object.keys(schema?.shape ?? {}),
    ...message.role === "assistant" ? REPLY_MARKS : [],
  ];
  for (const key of Object.keys(message).filter((key) => !read.includes(key))) {
    log.note(`A turn's key "${key}" is not read`);
  }
}

/** OpenAI sends arguments as a JSON string. A template would quote it, and the model learn that. */
function normalCall(call: unknown, fault: (text: string) => void, log: RowLog): unknown {
  if (!isRecord(call)) return call;
  const inner = isRecord(call.function) ? call.function : call;
  let parsed: unknown = inner.arguments ?? {};
  try {
    if (typeof parsed === "string") parsed = parseWatched(parsed.trim() || "{}");
  } catch (error) {
    fault(`bad call: its arguments are not JSON (${messageOf(error)}); mend them or drop the row`);
  }
  log.noteChanges(parsed);
  return { id: call.id ?? undefined, function: { name: inner.name, arguments: asWritten(parsed) } };
}

/** Templates silently skip a singular `tool_call` and garble a result that is an object. */
function normalMessage(raw: unknown, index: number, log: RowLog): unknown {
  if (!isRecord(raw)) return raw;
  const fault = (text: string) => log.fault(`messages[${index}]: ${text}`);
  const { tool_call, tool_calls, ...message } = withoutNulls(raw);
  if (typeof message.role === "string") message.role = message.role.toLowerCase();
  noteUnreadKeys(message, log);
  if (message.role === "tool" && typeof message.content !== "string") {
    message.content = JSON.stringify(asWritten(raw).content ?? undefined);
  }
  const calls = [tool_calls ?? [], tool_call ?? []].flat();
  if (calls.length && message.role !== "assistant") fault("only the assistant can call a tool");
  if (calls.length) message.tool_calls = calls.map((call) => normalCall(call, fault, log));
  return message.role === "assistant" ? { ...message, ...weightOf(message, log) } : message;
}

export function ownRow(raw: Raw, tools: ToolSpec[], log: RowLog): Raw {
  const row: Raw = { tools, ...raw };
  // In a row with messages, "text" is the same conversation as another program rendered it.
  if (row.messages !== undefined) delete row.text;
  else if (row.text !== undefined) Object.assign(row, { messages: [], tools: [] });
  if (Array.isArray(row.messages)) {
    row.messages = row.messages.map((message, index) => normalMessage(message, index, log));
  }
  for (const key of Object.keys(row).filter((key) => !Object.hasOwn(traceSchema.shape, key))) {
    log.note(`The key "${key}" is not read`);
  }
  return row;
}

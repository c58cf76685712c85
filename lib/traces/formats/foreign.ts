/** Makes a row of our own shape from one in someone else's format. */
import { isRecord } from "../../base/json.ts";
import { literalIn } from "../literal.ts";
import type { Raw } from "../row.ts";
import { callsOf, idSchema, type ToolSpec } from "../trace.ts";
import { Draft } from "./draft.ts";
import type { RowLog } from "./log.ts";
import { inOrder } from "./order.ts";
import { type Format, turnKeyOf, turnsIn } from "./recognise.ts";
import { glaiveTurns } from "./text_calls.ts";
import { takeCritiques } from "./tool_trainer.ts";
import { allowQuoting, followCall, hasNullParameters, specFromCalls, toolsOf } from "./tools.ts";
import { readTurn } from "./turns.ts";

export const NULLS_DROPPED = "Null arguments are dropped, as Arrow and Parquet fill each call " +
  "with the keys of all the others";

const READ_KEYS = ["id", "system", "tools", "functions", "metadata", "labels"];
/** These differ from our own rows in spelling only, so they get the same tools and metadata. */
const LIKE_OURS: Format[] = ["openai", "tool-trainer"];

function readConversation(raw: Raw, key: string, format: Format, draft: Draft): void {
  const inText = format === "hermes" || format === "sharegpt";
  const written = turnsIn(raw[key]);
  const turns = typeof written === "string" ? glaiveTurns(written) : written;
  draft.at = "system";
  const system = typeof raw.system === "string" ? raw.system.replace(/^SYSTEM: /, "") : raw.system;
  if (system) readTurn({ role: "system", content: system }, draft, inText);
  draft.at = key;
  if (!Array.isArray(turns) || !turns.length) return draft.fault("it holds no turns; list them");
  for (const [index, turn] of turns.entries()) {
    draft.at = `${key}[${index}]`;
    readTurn(turn, draft, inText);
  }
}

function readXlam({ query, answers }: Raw, draft: Draft): void {
  draft.at = "query";
  readTurn({ role: "user", content: query }, draft, false);
  draft.at = "answers";
  const calls = draft.calls(answers);
  if (!calls.length && !draft.log.faults.length) {
    draft.fault("it holds no call and the format has no reply to learn; write one in `messages`");
  }
  draft.say("", calls);
}

function withoutNullKeys(value: unknown, log: RowLog): unknown {
  if (Array.isArray(value)) return value.map((part) => withoutNullKeys(part, log));
  if (!isRecord(value)) return value;
  if (Object.values(value).includes(null)) log.note(NULLS_DROPPED);
  const kept = Object.entries(value).filter(([, part]) => part !== null);
  return Object.fromEntries(kept.map(([key, part]) => [key, withoutNullKeys(part, log)]));
}

function toolsFor(raw: Raw, format: Format, draft: Draft, fallback: ToolSpec[]): ToolSpec[] {
  const { log, messages, promptTools, providerTools } = draft;
  const written = raw.tools ?? raw.functions;
  const calls = messages.flatMap(callsOf);
  let tools = toolsOf(written ?? [], log);
  if (!tools.length && promptTools) tools = toolsOf(promptTools, log);
  const unlisted = written === undefined && !promptTools;
  const needsList = calls.some((call) => !providerTools.has(call.function.name));
  if (unlisted && (needsList || LIKE_OURS.includes(format))) return fallback;

  if (hasNullParameters(written)) {
    for (const { function: call } of calls) {
      call.arguments = withoutNullKeys(call.arguments, log) as Raw;
    }
  }
  const byName = new Map(tools.map((tool) => [tool.function.name, tool]));
  for (const call of calls) {
    const tool = byName.get(call.function.name);
    if (tool && draft.misnamed.has(call)) followCall(tool, call, log);
    if (tool && format === "xlam") allowQuoting(tool, call, log);
  }
  // Anthropic's own tools, such as `memory`, are declared by name and type alone.
  for (const { name, type } of [written].flat().filter(isRecord)) {
    if (typeof name === "string" && type) providerTools.add(name);
  }
  for (const [name, uses] of Map.groupBy(calls, (call) => call.function.name)) {
    if (providerTools.has(name) && !byName.has(name)) tools.push(specFromCalls(name, uses, log));
  }
  return tools;
}

function metadataOf(raw: Raw, read: string[], format: Format, log: RowLog): Raw {
  const others = Object.entries(raw).filter(([key]) => !read.includes(key));
  const given = typeof raw.metadata === "string" ? literalIn(raw.metadata) : raw.metadata;
  const own = isRecord(given) ? given : raw.metadata ? { metadata: raw.metadata } : {};
  if (!LIKE_OURS.includes(format)) return { ...Object.fromEntries(others), ...own };
  for (const [key] of others) log.note(`The key "${key}" is not read`);
  return own;
}

export function foreignRow(raw: Raw, format: Format, tools: ToolSpec[], log: RowLog): Raw {
  const draft = new Draft(log);
  const key = turnKeyOf(raw);
  if (key) readConversation(raw, key, format, draft);
  else readXlam(raw, draft);
  const metadata = metadataOf(raw, READ_KEYS.concat(key ?? ["query", "answers"]), format, log);
  if (format === "tool-trainer") {
    const { messages, critiques } = takeCritiques(draft.messages, log);
    draft.messages = messages;
    if (critiques) metadata.critiques = critiques;
  }
  const id = idSchema.safeParse(raw.id).data;
  if (!id && raw.id) log.note("An id that is not text or a whole number is replaced");
  if (!isRecord(raw.labels) && raw.labels !== undefined) metadata.labels = raw.labels;
  return {
    ...id ? { id } : {},
    tools: toolsFor(raw, format, draft, tools),
    messages: inOrder(draft.messages, log),
    metadata,
    ...isRecord(raw.labels) ? { labels: raw.labels } : {},
  };
}

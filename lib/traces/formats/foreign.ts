/** Converts a row from another format into Tooltutor's. */
import { isRecord } from "../../base/json.ts";
import { literalIn } from "../literal.ts";
import { type Raw, recordsIn, withoutNulls } from "../row.ts";
import { callsOf, idSchema, type ToolSpec } from "../trace.ts";
import { TraceBuilder } from "./builder.ts";
import { exchangeOf } from "./exchange.ts";
import type { RowLog } from "./log.ts";
import { inOrder } from "./order.ts";
import { type Format, isHermes, turnKeyOf, turnsIn } from "./recognise.ts";
import { glaiveTurns } from "./text_calls.ts";
import { takeCritiques } from "./tool_trainer.ts";
import {
  allowQuoting,
  hasNullParameters,
  renameParameter,
  specFromCalls,
  toolsOf,
} from "./tools.ts";
import { readTurn } from "./turns.ts";

export const NULLS_DROPPED = "Null arguments are dropped, as Arrow and Parquet fill each call " +
  "with the keys of all the others";

const READ_KEYS = ["id", "system", "tools", "functions", "toolConfig", "metadata", "labels"];
/** These formats are nearly ours, so they follow our rules for default tools and unknown keys. */
const LIKE_OURS: Format[] = ["openai", "tool-trainer", "ai-sdk", "langchain", "ms-swift", "trl"];

function readConversation(
  raw: Raw,
  key: string,
  format: Format,
  builder: TraceBuilder,
): void {
  const inText = format === "hermes" || format === "sharegpt" || isHermes(raw);
  const written = turnsIn(raw[key]);
  const turns = typeof written === "string" ? glaiveTurns(written) : written;
  builder.at = "system";
  const system = typeof raw.system === "string" ? raw.system.replace(/^SYSTEM: /, "") : raw.system;
  if (system) readTurn({ role: "system", content: system }, builder, inText);
  builder.at = key;
  if (!Array.isArray(turns) || !turns.length) return builder.fault("it holds no turns; list them");
  for (const [index, turn] of turns.entries()) {
    builder.at = `${key}[${index}]`;
    readTurn(turn, builder, inText);
  }
}

function readXlam({ query, answers }: Raw, builder: TraceBuilder): void {
  builder.at = "query";
  readTurn({ role: "user", content: query }, builder, false);
  builder.at = "answers";
  const calls = builder.calls(answers);
  if (!calls.length && !builder.log.faults.length) {
    builder.fault("it holds no call and the format has no reply to learn; write one in `messages`");
  }
  builder.addReply("", calls);
}

function withoutNullKeys(value: unknown, log: RowLog): unknown {
  if (Array.isArray(value)) return value.map((part) => withoutNullKeys(part, log));
  if (!isRecord(value)) return value;
  if (Object.values(value).includes(null)) log.note(NULLS_DROPPED);
  const kept = Object.entries(value).filter(([, part]) => part !== null);
  return Object.fromEntries(kept.map(([key, part]) => [key, withoutNullKeys(part, log)]));
}

/** Gemini and Bedrock wrap their tools, and the AI SDK keeps them by name. */
function listedTools({ tools, functions, toolConfig }: Raw): unknown {
  const written = tools ?? functions ?? Object(toolConfig).tools;
  if (isRecord(written) && !written.function && Object.values(written).every(isRecord)) {
    return Object.entries(written).map(([name, tool]) => {
      const { description, inputSchema, parameters = inputSchema } = Object(tool);
      return { name, description, parameters: parameters?.jsonSchema ?? parameters };
    });
  }
  if (!Array.isArray(written)) return written;
  return written.flatMap((tool) => {
    const { toolSpec, cachePoint, function_declarations, ...rest } = withoutNulls(Object(tool));
    if (isRecord(toolSpec)) return { ...toolSpec, parameters: Object(toolSpec.inputSchema).json };
    if (cachePoint) return [];
    const builtIn = Object.keys(rest).find((key) => /^(google|url_?context|code_?exec)/i.test(key));
    const declared = recordsIn(rest.functionDeclarations ?? function_declarations).map((one) => ({
      ...one,
      parameters: one.parameters ?? one.parametersJsonSchema ?? one.parameters_json_schema,
    }));
    return builtIn ? [...declared, { type: builtIn }] : declared.length ? declared : [tool];
  });
}

/** Whether the row has a list of tools, even an empty one. */
export function hasToolList(raw: Raw): boolean {
  return listedTools(exchangeOf(raw)?.row ?? raw) !== undefined;
}

function toolsFor(
  raw: Raw,
  format: Format,
  builder: TraceBuilder,
  fallback: ToolSpec[],
): ToolSpec[] {
  const { log, messages, promptTools, providerTools } = builder;
  const written = listedTools(raw);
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
    if (tool && builder.misnamed.has(call)) renameParameter(tool, call, log);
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

export function foreignRow(given: Raw, format: Format, tools: ToolSpec[], log: RowLog): Raw {
  const raw = exchangeOf(given, log)?.row ?? given;
  const builder = new TraceBuilder(log);
  const key = turnKeyOf(raw);
  if (key) readConversation(raw, key, format, builder);
  else readXlam(raw, builder);
  const metadata = metadataOf(raw, READ_KEYS.concat(key ?? ["query", "answers"]), format, log);
  if (format === "tool-trainer") {
    const { messages, critiques } = takeCritiques(builder.messages, log);
    builder.messages = messages;
    if (critiques) metadata.critiques = critiques;
  }
  const id = idSchema.safeParse(raw.id).data;
  if (!id && raw.id) log.note("An id that is not text or a whole number is replaced");
  if (!isRecord(raw.labels) && raw.labels !== undefined) metadata.labels = raw.labels;
  return {
    ...id ? { id } : {},
    tools: toolsFor(raw, format, builder, tools),
    messages: inOrder(builder.messages, log),
    metadata,
    ...isRecord(raw.labels) ? { labels: raw.labels } : {},
  };
}

/** A log keeps a request and its response apart. This joins them into a row with `messages`. */
import { isRecord } from "../../base/json.ts";
import { literalIn } from "../literal.ts";
import { type Raw, recordsIn, withoutNulls } from "../row.ts";
import { isBlockList } from "./blocks.ts";
import { RowLog } from "./log.ts";
import { spanAsRequest } from "./spans.ts";
import { contentOf, cutOffReason, flatTurn, isTurn, roleOf } from "./turn_keys.ts";

export type LogFormat = "opentelemetry" | "langfuse" | "gemini" | "trl" | "openai" | "log";

/** Keys under which a log nests the request, or a part of it. */
const REQUEST_KEYS = ["request", "body", "input", "inputs", "inputBodyJson", "config"];
const PROMPT_KEYS = ["messages", "contents", "input", "prompt"];
const SYSTEM_KEYS = ["system", "instructions", "systemInstruction", "system_instruction"];
/** Each item of these is another reply to the same request. */
const CHOICE_KEYS = ["choices", "candidates", "generations"];
const RESPONSE_KEYS = [...CHOICE_KEYS, "output", "outputs", "response", "completion"];
const INNER_KEYS = [...RESPONSE_KEYS, "outputBodyJson", "body", "messages", "message", "content"];
/** These name turns that only the provider has. */
const HISTORY_KEYS = ["previous_response_id", "cachedContent", "cached_content"];

/** Exports often hold a request or a response as JSON text. */
const parsed = (value: unknown) =>
  typeof value === "string" && /^\s*[[{]/.test(value) ? literalIn(value) ?? value : value;
const roleIn = (turn: unknown) => isRecord(turn) ? roleOf(flatTurn(turn)) : undefined;
const textIn = (turn: unknown) => JSON.stringify(contentOf(flatTurn(Object(turn))) ?? "");

function withRequestLifted(raw: Raw): Raw {
  const key = REQUEST_KEYS.find((key) => isRecord(parsed(raw[key])) && !isTurn(raw[key]));
  if (!key) return raw;
  const { [key]: request, ...rest } = raw;
  return withRequestLifted({ ...withoutNulls(parsed(request) as Raw), ...rest });
}

/** The turns in a response of any API, or undefined if it has none. */
function repliesIn(response: unknown, log: RowLog): unknown[] | undefined {
  if (Array.isArray(response)) return response.some(isTurn) ? response : undefined;
  if (!isRecord(response)) return;
  if (isTurn(response)) return [response];
  for (const key of INNER_KEYS) {
    const isChoice = CHOICE_KEYS.includes(key);
    const all = isChoice ? [response[key]].flat(2) : [response[key]];
    const replies = repliesIn(all[0], log);
    if (!replies) continue;
    if (all.length > 1) log.fault(`it has ${all.length} replies to one request; keep one`);
    const finish_reason = cutOffReason(response);
    return finish_reason ? replies.map((turn) => ({ ...Object(turn), finish_reason })) : replies;
  }
  const isReply = ["tool_calls", "function_call", "parts"].some((key) => response[key]);
  return isReply ? [{ ...response, role: "assistant" }] : undefined;
}

/** LangChain's handler for Langfuse logs each tool's definition as a turn. */
const isDefinition = (turn: unknown) =>
  roleIn(turn) === "tool" && isRecord(Object(Object(turn).content).function);

function promptTurns(prompt: unknown, format: LogFormat): unknown[] {
  if (typeof prompt === "string") return [{ role: "user", content: prompt }];
  return [prompt].flat(2).map((turn) => {
    if (!isRecord(turn)) return turn;
    // Gemini's role is optional, and TRL learns only the completion.
    if (turn.parts && !turn.role) return { ...turn, role: "user" };
    return format === "trl" ? { ...turn, weight: 0 } : turn;
  });
}

function formatFor(raw: Raw, key: string): LogFormat {
  if (raw.type === "GENERATION" || "traceId" in raw) return "langfuse";
  if (key === "contents") return "gemini";
  if (key === "prompt" && "completion" in raw) return "trl";
  return key === "input" ? "openai" : "log";
}

/** Undefined if the row is no log of a request. A question beside its answer is none. */
export function exchangeOf(
  raw: Raw,
  log = new RowLog(),
): { format: LogFormat; row: Raw } | undefined {
  if ("conversations" in raw) return;
  const span = spanAsRequest(raw);
  const row = withoutNulls(span ?? ("messages" in raw ? raw : withRequestLifted(raw)));
  const promptKey = PROMPT_KEYS.find((key) => key in row);
  const responseKey = RESPONSE_KEYS.find((key) => key in row) ?? "";
  if (!promptKey) return;
  if (!responseKey && !["contents", "input"].includes(promptKey)) return;
  const format = span ? "opentelemetry" : formatFor(raw, promptKey);
  const [prompt, response] = [parsed(row[promptKey]), parsed(row[responseKey])];
  const turns = promptTurns(prompt, format);
  const asked = { [responseKey]: response, finish_reason: cutOffReason(row) };
  if ("messages" in raw && roleIn(turns.at(-1)) === "assistant") {
    const reply = repliesIn(asked, new RowLog())?.at(-1);
    if (!reply || textIn(reply) === textIn(turns.at(-1))) return;
    log.fault(`its turns end in a reply, and "${responseKey}" has another; join them or keep one`);
  }

  const found = repliesIn(asked, log);
  const hasTurns = [prompt].flat(2).some((turn) => isTurn(turn) || Object(turn).parts);
  if (!hasTurns && !found && !span && raw.type !== "GENERATION") return;
  const content = isBlockList(response) ? response : row[responseKey];
  const bare = { role: "assistant", content, finish_reason: cutOffReason(row) };
  const replies = found ?? (responseKey ? [bare] : []);
  for (const key of HISTORY_KEYS.filter((key) => row[key])) {
    log.fault(`its earlier turns are not in the row ("${key}"); put them in and remove that key`);
  }

  const systemKey = SYSTEM_KEYS.find((key) => key in row) ?? "";
  const defined = recordsIn(turns).filter(isDefinition).map((turn) => turn.content);
  const rest = Object.entries(row).filter(([key]) =>
    ![promptKey, responseKey, systemKey].includes(key)
  );
  // An agent's output may be its whole conversation.
  const isWhole = ["system", "user"].includes(roleIn(replies[0]) ?? "");
  return {
    format,
    row: {
      ...defined.length ? { tools: defined } : {},
      ...Object.fromEntries(rest),
      system: Object(row[systemKey]).parts ?? row[systemKey],
      messages: isWhole ? replies : [...turns.filter((turn) => !isDefinition(turn)), ...replies],
    },
  };
}

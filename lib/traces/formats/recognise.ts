import { literalIn } from "../literal.ts";
import { type Raw, recordsIn } from "../row.ts";
import { isBlockList } from "./blocks.ts";
import { strayKeys } from "./builder.ts";
import { exchangeOf, type LogFormat } from "./exchange.ts";
import { hasMarkup, NULL_TEXT, TAGGED_CALL } from "./markup.ts";
import { critiqueIn } from "./tool_trainer.ts";
import { hasNullParameters } from "./tools.ts";
import { flatTurn, isTurn, unreadKey } from "./turn_keys.ts";

export type Format =
  | "tooltutor"
  | "tool-trainer"
  | "openai"
  | "anthropic"
  | "sharegpt"
  | "hermes"
  | "xlam"
  | "ai-sdk"
  | "langchain"
  | "bedrock"
  | "ms-swift"
  | LogFormat;

/** Where a row may keep its turns, beside `messages`. */
const TURN_KEYS = ["conversations", "conversation", "chat"];

const ANTHROPIC_BLOCK = /(^|_)(tool_use|tool_result|thinking)$/;

const asText = (value: unknown) => typeof value === "string" ? value : "";
const textOf = (turn: Raw) => asText(turn.content ?? turn.value);
const roleOf = (turn: Raw) => asText(turn.role ?? turn.from).toLowerCase();

export function turnKeyOf(raw: Raw): string | undefined {
  if ("messages" in raw) return "messages";
  return TURN_KEYS.find((key) => Array.isArray(raw[key]) || typeof raw[key] === "string");
}

/** Some data sets store the turns as JSON text, to keep Arrow from changing their types. */
export function turnsIn(written: unknown): unknown {
  return typeof written === "string" ? literalIn(written) ?? written : written;
}

/** A chosen and a rejected reply, or one reply marked as good or bad. */
export function isPreference(raw: Raw): boolean {
  const keys = Object.keys(raw);
  const has = (name: RegExp) => keys.some((key) => name.test(key));
  return (has(/^(chosen|preferred)(_|$)/) && has(/^(rejected|non_preferred)(_|$)/)) ||
    "kto_tag" in raw || ("completion" in raw && typeof raw.label === "boolean");
}

/** Either key marks a row in Tooltutor's own format, whose text is never changed. */
const isStored = (raw: Raw) => "id" in raw || "metadata" in raw;

/** Whether a reply's text holds more than the reply. */
export function hasMarkedReply(raw: Raw): boolean {
  return recordsIn(raw.messages).some((turn) =>
    roleOf(turn) === "assistant" && (hasMarkup(textOf(turn)) ||
      (recordsIn(turn.tool_calls).length > 0 && NULL_TEXT.test(textOf(turn).trim())))
  );
}

export function isHermes(raw: Raw, turns = recordsIn(raw.messages)): boolean {
  const said = (role: RegExp, mark: RegExp) =>
    turns.some((turn) => role.test(roleOf(turn)) && mark.test(textOf(turn)));
  const mayCall = "tools" in raw || !raw.messages || !isStored(raw);
  return said(/^system$/, /<tools>\s*[[{]/) || (mayCall && said(/^(assistant|gpt)$/, TAGGED_CALL));
}

function isAnthropic(raw: Raw, turns: Raw[]): boolean {
  const blocks = turns.flatMap((turn) => recordsIn(turn.content));
  return recordsIn(raw.tools).some((tool) => tool.input_schema) ||
    blocks.some(({ type }) => typeof type === "string" && ANTHROPIC_BLOCK.test(type));
}

function isToolTrainer(raw: Raw, turns: Raw[]): boolean {
  return (!raw.tools && turns.some((turn) => turn.tool_call)) ||
    turns.slice(0, -1).some((turn, at) =>
      roleOf(turns[at + 1]) === "assistant" && critiqueIn(textOf(turn)) !== undefined
    );
}

/** The library whose own kind of message the row holds. */
function libraryOf(raw: Raw, turns: Raw[]): Format | undefined {
  const parts = turns.flatMap((turn) => recordsIn(turn.content));
  if (turns.some((turn) => turn.additional_kwargs || (!roleOf(turn) && isTurn(turn)))) {
    return turns.some((turn) => "call_id" in turn || "callId" in turn) ? "openai" : "langchain";
  }
  if (raw.toolConfig || parts.some((part) => part.toolUse)) return "bedrock";
  if (turns.some((turn) => turn.parts || turn.toolInvocations)) return "ai-sdk";
  if (parts.some((part) => part.toolCallId)) return "ai-sdk";
  if (turns.some((turn) => /^tool_(call|response)$/.test(roleOf(turn)))) return "ms-swift";
}

/** Whether our own reader would refuse the turn's parts, or pass over a call or its arguments. */
function isBeyondOurs(turn: Raw): boolean {
  const calls = recordsIn([turn.tool_calls, turn.tool_call].flat());
  return Boolean(turn.toolCalls || unreadKey(flatTurn(turn))) ||
    calls.some((call) => strayKeys(call).length) ||
    (roleOf(turn) !== "tool" && recordsIn(turn.content).length > 0);
}

/** Whether the row has a feature that OpenAI's files have and ours don't. */
function isOpenAi(raw: Raw, turns: Raw[]): boolean {
  const calls = turns.flatMap((turn) => recordsIn(turn.tool_calls));
  const answered = turns.flatMap((turn) => turn.tool_call_id ?? []);
  const asked = calls.map((call) => call.id);
  const askedIds = new Set(asked);
  const asSent = calls.some((call) => typeof Object(call.function).arguments === "string");
  return (turns.length > 0 && !Array.isArray(raw.messages)) || hasNullParameters(raw.tools) ||
    "functions" in raw || "parallel_tool_calls" in raw ||
    typeof raw.tools === "string" || (asSent && "tools" in raw) ||
    recordsIn(raw.tools).some((tool) => tool.name && !tool.function) ||
    (answered.length === asked.length &&
      answered.some((id, at) => id !== asked[at] && askedIds.has(id))) ||
    (!isStored(raw) && hasMarkedReply(raw)) ||
    (!("id" in raw) && turns.some((turn) => turn.weight === 0)) ||
    turns.some((turn) =>
      turn.function_call || typeof turn.tool_calls === "string" ||
      ["developer", "function"].includes(roleOf(turn)) ||
      isBlockList(turn.content) || isBeyondOurs(turn)
    );
}

/** The format that a row's shape shows, or undefined if it is no trace at all. */
export function formatOf(raw: Raw): Format | undefined {
  const logged = exchangeOf(raw);
  if (logged) return logged.format;
  const key = turnKeyOf(raw);
  if (!key) {
    return "query" in raw && "answers" in raw ? "xlam" : "text" in raw ? "tooltutor" : undefined;
  }
  const turns = recordsIn(turnsIn(raw[key]));
  if (isHermes(raw, turns)) return "hermes";
  const factoryRoles = turns.some((turn) =>
    ["function_call", "observation"].includes(roleOf(turn))
  );
  if (key !== "messages" || factoryRoles || turns.some((turn) => turn.from)) {
    return "sharegpt";
  }
  const library = libraryOf(raw, turns);
  if (library) return library;
  if (isAnthropic(raw, turns)) return "anthropic";
  if (isToolTrainer(raw, turns)) return "tool-trainer";
  if (raw.system) return "anthropic";
  return isOpenAi(raw, turns) ? "openai" : "tooltutor";
}

import { isRecord } from "../../base/json.ts";
import { literalIn } from "../literal.ts";
import type { Raw } from "../row.ts";
import { isBlockList } from "./blocks.ts";
import { critiqueIn } from "./tool_trainer.ts";
import { hasNullParameters } from "./tools.ts";

export type Format =
  | "tooltutor"
  | "tool-trainer"
  | "openai"
  | "anthropic"
  | "sharegpt"
  | "hermes"
  | "xlam";

/** Where a row may keep its turns, beside `messages` and the Responses API's `input`. */
const TURN_KEYS = ["conversations", "conversation", "chat"];

const ANTHROPIC_BLOCK = /(^|_)(tool_use|tool_result|thinking)$/;

const recordsIn = (value: unknown): Raw[] => Array.isArray(value) ? value.filter(isRecord) : [];
const asText = (value: unknown) => typeof value === "string" ? value : "";
const textOf = (turn: Raw) => asText(turn.content ?? turn.value);
const roleOf = (turn: Raw) => asText(turn.role ?? turn.from).toLowerCase();

export function isTurn(value: unknown): boolean {
  return isRecord(value) && roleOf(value) !== "";
}

export function turnKeyOf(raw: Raw): string | undefined {
  if ("messages" in raw) return "messages";
  if (recordsIn(raw.input).some(isTurn)) return "input";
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

function isHermes(raw: Raw, turns: Raw[]): boolean {
  const said = (role: RegExp, mark: RegExp) =>
    turns.some((turn) => role.test(roleOf(turn)) && mark.test(textOf(turn)));
  // A conversation may merely mention <tool_call>, so in `messages` it counts only if the row also
  // lists tools.
  return said(/^system$/, /<tools>\s*[[{]/) ||
    (("tools" in raw || !raw.messages) && said(/^(assistant|gpt)$/, /<tool_?call>(\s|\\n)*[[{]/i));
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
    (!("id" in raw) && turns.some((turn) => turn.weight === 0)) ||
    turns.some((turn) =>
      turn.function_call || typeof turn.tool_calls === "string" ||
      ["developer", "function"].includes(roleOf(turn)) ||
      isBlockList(turn.content)
    );
}

/** The format that a row's shape shows, or undefined if it is no trace at all. */
export function formatOf(raw: Raw): Format | undefined {
  const key = turnKeyOf(raw);
  if (!key) {
    return "query" in raw && "answers" in raw ? "xlam" : "text" in raw ? "tooltutor" : undefined;
  }
  const turns = recordsIn(turnsIn(raw[key]));
  if (isHermes(raw, turns)) return "hermes";
  const factoryRoles = turns.some((turn) =>
    ["function_call", "observation"].includes(roleOf(turn))
  );
  if (!["messages", "input"].includes(key) || factoryRoles || turns.some((turn) => turn.from)) {
    return "sharegpt";
  }
  if (isAnthropic(raw, turns)) return "anthropic";
  if (isToolTrainer(raw, turns)) return "tool-trainer";
  if (raw.system) return "anthropic";
  return isOpenAi(raw, turns) ? "openai" : "tooltutor";
}

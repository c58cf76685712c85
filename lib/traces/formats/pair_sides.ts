/** Finds a preference row's two conversations, wherever its format keeps the prompt and the replies. */
import { isRecord } from "../../base/json.ts";
import { type Raw, withoutNulls } from "../row.ts";
import { labelledTurns } from "./labelled_calls.ts";
import type { RowLog } from "./log.ts";
import { turnsIn } from "./recognise.ts";
import { isTurn } from "./turn_keys.ts";

const CHOSEN_KEYS = ["chosen", "chosen_response", "preferred_output"];
const REJECTED_KEYS = ["rejected", "rejected_response", "non_preferred_output"];
const PROMPT_KEYS = ["prompt", "messages", "conversations", "question", "instruction", "input"];
const SPEAKER = /(?:^|\n\n)(Human|Assistant): ?/;

export interface Sides {
  /** Each is the prompt's turns and then a reply's, as they were written. */
  chosen: unknown[];
  rejected: unknown[];
  /** The row's other keys. */
  rest: Raw;
}

export function isPair(row: unknown): boolean {
  return isRecord(row) &&
    [CHOSEN_KEYS, REJECTED_KEYS].every((keys) => keys.some((key) => row[key] != null));
}

function listedTurns(written: unknown): unknown[] | undefined {
  const turns = [turnsIn(written)].flat();
  return typeof written !== "string" || turns.some(isTurn) ? turns : undefined;
}

/** "Human: …", a blank line and "Assistant: …", as in Anthropic's HH data. */
function spokenTurns(text: string): Raw[] | undefined {
  const [before, ...parts] = text.split(SPEAKER);
  if (before.trim() || parts[0] !== "Human") return;
  return parts.flatMap((role, at) => at % 2 ? [] : { role, content: parts[at + 1].trim() })
    .filter(({ content }) => content);
}

function replyTurns(written: unknown, log: RowLog): unknown[] {
  const text = String(written);
  const whole = listedTurns(written) ?? spokenTurns(text);
  if (whole) return whole;
  const labelled = labelledTurns(text);
  if (labelled) log.note('Lines of "tool_call:" and "Result:" are read as calls and results');
  return labelled ?? [{ role: "assistant", content: text.trim() }];
}

function promptTurns(written: unknown, log: RowLog): unknown[] {
  const turns = listedTurns(written) ?? spokenTurns(String(written));
  if (!turns) log.note("A prompt that is plain text becomes the user's turn");
  return turns ?? [{ role: "user", content: written }];
}

/** The longest common prefix of two texts that ends at the end of a word. */
function commonStart(first: string, second: string): string {
  let end = 0;
  for (let at = 0; at < first.length && first[at] === second[at]; at++) {
    if (/\s/.test(first[at])) end = at;
  }
  return first.slice(0, end);
}

const opensConversation = ([first]: unknown[]) =>
  isRecord(first) && /^(system|user|human)$/i.test(String(first.role ?? first.from));

export function sidesOf(row: Raw, log: RowLog): Sides | undefined {
  // OpenAI keeps the messages and the tools together, under "input".
  const { input, ...others } = row;
  const rest = isRecord(input) ? { ...others, ...withoutNulls(input) } : { ...row };
  const take = (keys: string[]) => {
    const key = keys.find((key) => key in rest) ?? "";
    const value = rest[key];
    delete rest[key];
    return value;
  };
  let replies = [take(CHOSEN_KEYS), take(REJECTED_KEYS)];
  let prompt = take(PROMPT_KEYS);
  if (typeof prompt === "string" && typeof rest.input === "string") { // Alpaca's two parts
    prompt = `${prompt}\n\n${take(["input"])}`.trim();
  }
  for (const key of ["messages", "conversations"]) delete rest[key]; // a copy of the chosen side

  const [first, second] = replies;
  const isPlain = typeof first === "string" && !listedTurns(first) && !spokenTurns(first);
  if (prompt === undefined && isPlain && typeof second === "string") {
    const start = commonStart(first, second);
    if (start) [prompt, replies] = [start, [first, second].map((text) => text.slice(start.length))];
  }
  const [chosen, rejected] = replies.map((reply) => replyTurns(reply, log));
  if ([chosen, rejected].every(opensConversation)) return { chosen, rejected, rest };
  if (prompt === undefined) {
    return log.fault('it has no prompt, and the replies share no beginning; add a "prompt"');
  }
  const turns = promptTurns(prompt, log);
  return { chosen: [...turns, ...chosen], rejected: [...turns, ...rejected], rest };
}

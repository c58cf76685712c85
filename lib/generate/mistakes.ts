/** Tells a student's mistake from a reply that is only worded otherwise than the trace's. */
import { isDeepStrictEqual } from "node:util";
import { isRecord } from "../base/json.ts";
import type { Reply } from "../models/model.ts";
import { calculate, calculator } from "../tools/calculator.ts";
import { callFault } from "../traces/check.ts";
import { callsOf, type Message, type ToolCall, type ToolSpec } from "../traces/trace.ts";

export const MISTAKE_KINDS = [
  "needless_call",
  "missed_call",
  "wrong_tool",
  "malformed_call",
  "wrong_arguments",
] as const;
export type MistakeKind = typeof MISTAKE_KINDS[number];

export interface Mistake {
  kind: MistakeKind;
  detail: string;
}

const wordsOf = (text: string) =>
  new Set(text.normalize("NFKC").toLowerCase().match(/\p{sc=Han}|[\p{L}\p{M}]+|\d+/gu));

/** A query has many right wordings. `said` is the conversation, from which numbers may come. */
function sameText(given: string, wanted: string, said: string): boolean {
  const [ours, theirs] = [wordsOf(given), wordsOf(wanted)];
  if (!/\p{L}/u.test(wanted)) return given.replace(/\s/g, "") === wanted.replace(/\s/g, "");
  const invented = [...ours.difference(theirs).difference(wordsOf(said))].some((w) => /\d/.test(w));
  return !invented && 2 * ours.intersection(theirs).size > Math.min(ours.size, theirs.size);
}

function sameValue(given: unknown, wanted: unknown, schema: unknown, said: string): boolean {
  const { default: usual, enum: choices, items, properties } = Object(schema);
  const [ours, theirs] = [given ?? usual, wanted ?? usual];
  if (isDeepStrictEqual(ours, theirs)) return true;
  if (typeof ours === "string" && typeof theirs === "string") {
    return !choices && sameText(ours, theirs, said);
  }
  if (Array.isArray(ours) && Array.isArray(theirs)) {
    return ours.length === theirs.length &&
      ours.every((item, at) => sameValue(item, theirs[at], items, said));
  }
  return isRecord(ours) && isRecord(theirs) && Object.keys({ ...ours, ...theirs })
    .every((key) => sameValue(ours[key], theirs[key], properties?.[key], said));
}

function resultOf(call: ToolCall): number | undefined {
  try {
    return calculate(String(call.function.arguments.expression));
  } catch { /* the caller compares the text instead */ }
}

function sameCall(given: ToolCall, wanted: ToolCall, tools: ToolSpec[], said: string): boolean {
  const { name } = wanted.function;
  if (given.function.name !== name) return false;
  const result = name === calculator.spec.function.name ? resultOf(wanted) : undefined;
  if (result !== undefined) return resultOf(given) === result;
  const schema = tools.find((tool) => tool.function.name === name)?.function.parameters;
  return sameValue(given.function.arguments, wanted.function.arguments, schema, said);
}

const namesOf = (calls: ToolCall[]) =>
  [...new Set(calls.map((call) => call.function.name))].sort().join(", ");

/** What is wrong with `reply` to `context`, where the trace has `wanted`. Prose is not judged. */
export function mistakeIn(
  reply: Pick<Reply, "calls" | "malformed">,
  wanted: Message,
  context: Message[],
  tools: ToolSpec[],
): Mistake | undefined {
  const [given, right] = [reply.calls, callsOf(wanted)];
  const fault = reply.malformed ?? given.map((call) => callFault(call, tools)).find(Boolean);
  if (!right.length) {
    if (!given.length && !fault) return;
    return { kind: "needless_call", detail: `it called ${namesOf(given) || "a tool"}` };
  }
  if (fault) return { kind: "malformed_call", detail: fault };
  if (!given.length) return { kind: "missed_call", detail: `it did not call ${namesOf(right)}` };
  // One of several parallel calls is no mistake: the others may follow its result.
  const said = context.map(({ content }) => content).join("\n");
  const stray = given.find((call) => !right.some((other) => sameCall(call, other, tools, said)));
  if (!stray) return;
  const { name } = stray.function;
  return right.some((call) => call.function.name === name)
    ? { kind: "wrong_arguments", detail: `its arguments for ${name} are not the trace's` }
    : { kind: "wrong_tool", detail: `it called ${name}, not ${namesOf(right)}` };
}

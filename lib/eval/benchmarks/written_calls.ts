/** A reply's calls with each number typed as it was written, which `Reply.calls` has lost. */
import { isDeepStrictEqual } from "node:util";
import { rounded } from "../../base/big_integer.ts";
import { isRecord } from "../../base/json.ts";
import type { Reply } from "../../models/model.ts";
import { CLOSER, OPENER } from "../../tokenize/call_format.ts";
import { LLAMA } from "../../tokenize/llama_calls.ts";
import { MISTRAL } from "../../tokenize/mistral_calls.ts";
import { XML } from "../../tokenize/xml_calls.ts";
import type { ToolSpec } from "../../traces/trace.ts";
import { parseAsPython, pythonNumber } from "./python_values.ts";

type Arguments = Record<string, unknown>;

export interface WrittenCall {
  name: string;
  /** As `parseAsPython` gives them. */
  arguments: Arguments;
}

const NUMBER = /(?<=[\s:,[>])-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?(?=[\s,\]}<])/g;

/**
 * As BFCL decodes this format, which is not quite as chat does: each tag needs its line break, a
 * block that is not JSON is passed over, and JSON that is not a call spoils the whole reply.
 */
function hermesCalls(text: string): WrittenCall[] {
  const values = text.split(`\n${CLOSER}`).slice(0, -1).flatMap((piece) => {
    const start = piece.indexOf(`${OPENER}\n`);
    try {
      return start < 0 ? [] : [parseAsPython(piece.slice(start + OPENER.length))];
    } catch {
      return [];
    }
  });
  const calls = values.flatMap((value) =>
    isRecord(value) && "name" in value && isRecord(value.arguments) &&
      (value.name === null || typeof value.name !== "object")
      ? [{ name: String(value.name), arguments: value.arguments }]
      : []
  );
  return calls.length === values.length ? calls : [];
}

/** `twin` has the same shape as `value`, with each number's place in `sources` for that number. */
function typed(value: unknown, twin: unknown, sources: string[]): unknown {
  if (typeof value === "number") {
    return pythonNumber(sources[twin as number] ?? JSON.stringify(value));
  }
  if (typeof value !== "object" || value === null) return value;
  const twins = Object.values(Object(twin));
  const parts = Object.entries(value)
    .map(([key, part], at) => [key, typed(part, twins[at], sources)]);
  return Array.isArray(value) ? parts.map(([, part]) => part) : Object.fromEntries(parts);
}

/** A hosted model's `text` holds its raw arguments in the Hermes format. */
export function writtenCalls(reply: Reply, tools: ToolSpec[]): WrittenCall[] {
  const { text, calls } = reply;
  if (!calls.length && !reply.malformed) return [];
  const format = [XML, MISTRAL, LLAMA]
    .find((format) => calls.length && isDeepStrictEqual(format.parse(text, tools).calls, calls));
  if (!format && text.includes(OPENER)) return hermesCalls(text);
  // The format's own parser finds where each number went, once the numbers are told apart.
  const sources: string[] = [];
  const numbered = text.replace(NUMBER, (source) => String(sources.push(source) - 1));
  const twins = format?.parse(numbered, tools).calls ?? [];
  return calls.map(({ function: call }, at) => ({
    name: call.name,
    arguments: typed(rounded(call.arguments), twins[at]?.function.arguments, sources) as Arguments,
  }));
}

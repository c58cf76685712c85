import { firstJsonEnd, isRecord } from "../base/json.ts";
import type { ToolSpec } from "../traces/trace.ts";
import {
  type CallFormat,
  type CallOrFault,
  NEVER_CLOSED,
  type ParsedReply,
  parsedReply,
  readCall,
  readJson,
  textBefore,
} from "./call_format.ts";

/** The template never writes this, but an untuned model may put it before a call. */
const TAG = "<|python_tag|>";
const CALL_START = /^\s*\{\s*(?:"type"\s*:\s*"function"\s*,\s*)?"name"\s*:\s*(?:"([^"]*)")?/;

/**
 * Without the tag, JSON is a call only at the start of a reply. Later on, it is part of the answer.
 */
function proseAndCalls(text: string): [string, string | undefined] {
  if (CALL_START.test(text)) return ["", text.replaceAll(TAG, "")];
  const [prose, ...tagged] = text.split(TAG);
  return [prose, tagged.length ? tagged.join("") : undefined];
}

/** Whether JSON with a "name" is an answer, such as a person's record. */
function isData(value: unknown, tools: ToolSpec[]): boolean {
  return isRecord(value) && !("parameters" in value || "arguments" in value) &&
    !tools.some((tool) => tool.function.name === value.name);
}

function parse(text: string, tools: ToolSpec[]): ParsedReply {
  const tagged = text.includes(TAG);
  const [prose, calls] = proseAndCalls(text);
  if (calls === undefined || !(tools.length || tagged)) return parsedReply(text, []);
  const parsed: CallOrFault[] = [];
  let rest = calls;
  do {
    const end = firstJsonEnd(rest);
    if (end === undefined) return parsedReply(prose, [...parsed, NEVER_CLOSED]);
    parsed.push(...readJson(rest.slice(0, end), (value) => {
      if (!tagged && !parsed.length && isData(value, tools)) return [];
      return [
        readCall(value, isRecord(value) && "arguments" in value ? "arguments" : "parameters"),
      ];
    }));
    if (!parsed.length) return parsedReply(text, []);
    rest = rest.slice(end).replace(/^[\s;,]+/, "");
  } while (rest.startsWith("{"));
  return parsedReply(prose + rest, parsed);
}

/** Llama 3.1 and later: the reply is `{"name": …, "parameters": {…}}`, with nothing around it. */
export const LLAMA: CallFormat = {
  name: "llama",
  opener: '{"name":', // with the colon, since `":` is one token
  markers: [TAG, "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>", "<|eom_id|>"],
  endOfCall: "<|eom_id|>",
  lead: (name) => ` ${JSON.stringify(name)}, "parameters":`,
  parse,
  nameOfOpenCall: (text) => proseAndCalls(text)[1]?.match(CALL_START)?.[1],
  proseSoFar: (text) => /^\s*(\{|$)/.test(text) ? "" : textBefore(text, TAG),
};

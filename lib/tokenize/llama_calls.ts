import { firstJsonEnd, isRecord } from "../base/json.ts";
import type { ToolSpec } from "../traces/trace.ts";
import {
  type CallFormat,
  NEVER_CLOSED,
  type ParsedReply,
  readCall,
  type Reading,
  readJson,
  replyOfReadings,
  textBefore,
} from "./call_format.ts";

/** The template never writes this, but an untuned model may put it before a call. */
const TAG = "<|python_tag|>";
const CALL_START = /^\s*\{\s*(?:"type"\s*:\s*"function"\s*,\s*)?"name"\s*:\s*(?:"([^"]*)")?/;

/** With no tag, JSON is a call only at the start: later on, it is something that is quoted. */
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
  if (calls === undefined || !(tools.length || tagged)) return replyOfReadings(text, []);
  const readings: Reading[] = [];
  let rest = calls;
  do {
    const end = firstJsonEnd(rest);
    if (end === undefined) return replyOfReadings(prose, [...readings, NEVER_CLOSED]);
    readings.push(...readJson(rest.slice(0, end), (value) => {
      if (!tagged && !readings.length && isData(value, tools)) return [];
      return [
        readCall(value, isRecord(value) && "arguments" in value ? "arguments" : "parameters"),
      ];
    }));
    if (!readings.length) return replyOfReadings(text, []);
    rest = rest.slice(end).replace(/^[\s;,]+/, "");
  } while (rest.startsWith("{"));
  return replyOfReadings(prose + rest, readings);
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

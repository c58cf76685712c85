import { firstJsonEnd, isRecord } from "../base/json.ts";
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

const OPENER = "[TOOL_CALLS]";

function readList(list: unknown): CallOrFault[] {
  if (!Array.isArray(list) || !list.length) return [`a list of calls must follow ${OPENER}`];
  return list.map((value: unknown) => {
    const call = readCall(value);
    const id = isRecord(value) ? value.id : undefined;
    return typeof call !== "string" && typeof id === "string" ? { id, ...call } : call;
  });
}

function parse(text: string): ParsedReply {
  const [lead, ...opened] = text.split(OPENER);
  let content = lead;
  const parsed = opened.flatMap((piece) => {
    const end = firstJsonEnd(piece);
    if (end === undefined) return [NEVER_CLOSED];
    content += piece.slice(end);
    return readJson(piece.slice(0, end), readList);
  });
  return parsedReply(content, parsed);
}

/** `[TOOL_CALLS][{"name": …, "arguments": {…}, "id": …}, …]` */
export const MISTRAL: CallFormat = {
  name: "mistral",
  opener: OPENER,
  markers: [
    OPENER,
    ...["INST", "AVAILABLE_TOOLS", "TOOL_RESULTS"].flatMap((name) => [`[${name}]`, `[/${name}]`]),
  ],
  lead: (name) => `[{"name": ${JSON.stringify(name)}, "arguments":`,
  parse,
  nameOfOpenCall: (text) =>
    text.split(OPENER)[1]?.match(/^\s*\[\s*\{\s*"name"\s*:\s*"([^"]*)"/)?.[1],
  proseSoFar: (text) => textBefore(text, OPENER),
};

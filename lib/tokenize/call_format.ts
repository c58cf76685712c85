/** What a call format is, and the Hermes one, which Qwen and our own template write. */
import { messageOf } from "../base/errors.ts";
import { isRecord, parseArguments, withTagsEscaped } from "../base/json.ts";
import type { ToolCall, ToolSpec } from "../traces/trace.ts";
import { unguarded } from "./marker_guard.ts";

export interface ParsedReply {
  /** The text outside calls. */
  content: string;
  calls: ToolCall[];
  /** Why a call could not be read. The raw text is the caller's to keep. */
  malformed?: string;
}

/** How to read a model's calls. Writing them is the job of its chat template. */
export interface CallFormat {
  name: "hermes" | "llama" | "mistral" | "xml";
  /** The text that begins a call, whose probability is the chance of one. */
  opener: string;
  /** Text that has a meaning in the format, even where it is not one token. */
  markers: string[];
  /** A token that may end a call in place of the turn's usual one. */
  endOfCall?: string;
  /** What follows the opener in a call of this tool, up to its arguments. */
  lead(name: string): string;
  /** Never throws: a call that can't be read sets `malformed`. `tools` are those in the prompt. */
  parse(text: string, tools: ToolSpec[]): ParsedReply;
  /** The tool that an unfinished reply has begun to call, once its name is whole. */
  nameOfOpenCall(text: string): string | undefined;
  /** The part of an unfinished reply that is certainly not a call, and so is safe to show. */
  proseSoFar(text: string): string;
}

/** A call, or why it is malformed. */
export type CallOrFault = ToolCall | string;

export const OPENER = "<tool_call>";
export const CLOSER = "</tool_call>";
export const NEVER_CLOSED = "the call is never closed";

/** If more of the calls than this follow prose, a reply's start doesn't show whether it calls. */
export const MAX_PROSE_BEFORE_CALLS = 0.05;

export function parsedReply(content: string, parsed: CallOrFault[]): ParsedReply {
  const calls = parsed.filter((call) => typeof call !== "string");
  const malformed = parsed.find((call) => typeof call === "string");
  return { content: content.trim(), calls, ...malformed && { malformed } };
}

/** `field` is where the format keeps the arguments. */
export function readCall(value: unknown, field = "arguments"): CallOrFault {
  if (!isRecord(value) || typeof value.name !== "string" || !isRecord(value[field])) {
    return `the call needs a "name" and an object of "${field}"`;
  }
  return { type: "function", function: { name: value.name, arguments: unguarded(value[field]) } };
}

export function readJson(json: string, read: (value: unknown) => CallOrFault[]): CallOrFault[] {
  try {
    return read(parseArguments(json));
  } catch (error) {
    return [`the call is not JSON (${messageOf(error)})`];
  }
}

/** The text before `marker`. A partial marker at the end is cut too, as the rest may yet come. */
export function textBefore(text: string, marker: string): string {
  const found = text.indexOf(marker);
  if (found >= 0) return text.slice(0, found);
  let begun = marker.length - 1;
  while (!text.endsWith(marker.slice(0, begun))) begun--;
  return text.slice(0, text.length - begun);
}

/** Reads each `<tool_call>` block's inside with `read`. */
export function parseBlocks(text: string, read: (inside: string) => CallOrFault[]): ParsedReply {
  const [lead, ...opened] = text.split(OPENER);
  let content = lead;
  const parsed = opened.flatMap((piece) => {
    const end = piece.indexOf(CLOSER);
    if (end < 0) return [NEVER_CLOSED];
    content += piece.slice(end + CLOSER.length);
    return read(piece.slice(0, end));
  });
  return parsedReply(content, parsed);
}

/** Reads a reply in the Hermes format. */
export function parseReply(text: string): ParsedReply {
  const escaped = withTagsEscaped(text, /<tool_call>\s*/g);
  return parseBlocks(escaped, (json) => readJson(json, (value) => [readCall(value)]));
}

export const HERMES: CallFormat = {
  name: "hermes",
  opener: OPENER,
  markers: [OPENER, CLOSER, "<tool_response>", "</tool_response>"],
  lead: (name) => `\n{"name": ${JSON.stringify(name)},`,
  parse: parseReply,
  nameOfOpenCall: (text) => text.split(OPENER)[1]?.match(/^\s*\{\s*"name"\s*:\s*"([^"]*)"/)?.[1],
  proseSoFar: (text) => textBefore(text, OPENER),
};

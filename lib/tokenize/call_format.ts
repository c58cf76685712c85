import { z } from "zod";
import { messageOf } from "../config/errors.ts";
import { parseBounded } from "../traces/jsonl.ts";
import type { ToolCall } from "../traces/trace.ts";

/** The Hermes format, which Qwen and our own template write. */
export const OPENER = "<tool_call>";
export const CLOSER = "</tool_call>";
/** Text that has a meaning in the format, even where it is not one token. */
export const FORMAT_MARKERS = [OPENER, CLOSER, "<tool_response>", "</tool_response>"];

const callSchema = z.object({ name: z.string(), arguments: z.record(z.string(), z.unknown()) });

export interface ParsedReply {
  /** The text outside calls. */
  content: string;
  calls: ToolCall[];
  /** Why a call could not be read. The raw text is the caller's to keep. */
  malformed?: string;
}

export function parseReply(text: string): ParsedReply {
  const [lead, ...opened] = text.split(OPENER);
  const reply: ParsedReply = { content: lead, calls: [] };
  for (const piece of opened) {
    const end = piece.indexOf(CLOSER);
    if (end < 0) {
      reply.malformed ??= "the call is never closed";
      continue;
    }
    reply.content += piece.slice(end + CLOSER.length);
    try {
      const call = callSchema.safeParse(parseBounded(piece.slice(0, end))).data;
      if (call) reply.calls.push({ type: "function", function: call });
      else reply.malformed ??= 'the call needs a "name" and an object of "arguments"';
    } catch (error) {
      reply.malformed ??= `the call is not JSON (${messageOf(error)})`;
    }
  }
  return { ...reply, content: reply.content.trim() };
}

/** What follows the opener in a call of this tool, up to its arguments. */
export function callLead(name: string): string {
  return `\n{"name": ${JSON.stringify(name)},`;
}

/** The tool that an unfinished reply has begun to call, once its name is whole. */
export function nameOfOpenCall(text: string): string | undefined {
  return text.split(OPENER)[1]?.match(/^\s*\{\s*"name"\s*:\s*"([^"]*)"/)?.[1];
}

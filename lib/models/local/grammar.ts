/** What a whole reply may be: prose with calls that fit their tools, or one JSON value. */
import { type CallFormat, CLOSER } from "../../tokenize/call_format.ts";
import type { ToolSpec } from "../../traces/trace.ts";
import { type Progress, readPrefix } from "./json_prefix.ts";
import { ANYTHING, type Shape, shapesOf } from "./shapes.ts";

/** Undefined if no reply that fits starts with `text`. It has an `end` if the reply may end here. */
export type Grammar = (text: string) => Progress | undefined;

interface Layout {
  /** Matches up to a call's JSON, in the text that follows the last call. */
  before: RegExp;
  after: string;
  /** The keys that may hold the arguments. */
  fields: string[];
  inList?: boolean;
}

/** The xml format is not JSON, and is left free. */
const LAYOUTS: Partial<Record<CallFormat["name"], Layout>> = {
  hermes: { before: /<tool_call>/, after: CLOSER, fields: ["arguments"] },
  mistral: { before: /\[TOOL_CALLS\]/, after: "", fields: ["arguments"], inList: true },
  llama: {
    before: /^[\s;,]*(?=\{)|<\|python_tag\|>/,
    after: "",
    fields: ["parameters", "arguments"],
  },
};

function callShape({ function: { name, parameters } }: ToolSpec, field: string): Shape {
  const named = [{ ...ANYTHING[0], choices: [name] }];
  const args = shapesOf(parameters, { mayOmit: true })
    .map((shape) => ({ ...shape, types: ["object"] }));
  return {
    ...ANYTHING[0],
    types: ["object"],
    keys: ["name", field, "id", "type"],
    required: ["name", field],
    member: (key) => key === "name" ? named : key === field ? args : ANYTHING,
  };
}

export function callGrammar(format: CallFormat, tools: ToolSpec[]): Grammar | undefined {
  const layout = LAYOUTS[format.name];
  if (!layout || !tools.length) return;
  const { before, after, fields, inList } = layout;
  const calls = tools.flatMap((tool) => fields.map((field) => callShape(tool, field)));
  const shapes = inList ? [{ ...ANYTHING[0], types: ["array"], items: () => calls }] : calls;
  // Llama's calls have no marker, so JSON may be an answer until it has named a tool.
  const isCalling = (text: string) =>
    format.name !== "llama" ||
    tools.some((tool) => tool.function.name === format.nameOfOpenCall(text));
  return (text) => {
    for (let at = 0;;) {
      const opened = isCalling(text) && before.exec(text.slice(at));
      if (!opened) return { end: text.length };
      const call = readPrefix(text, at + opened.index + opened[0].length, shapes);
      if (call?.end === undefined) return call;
      const rest = after ? text.slice(call.end).trimStart() : text.slice(call.end);
      if (!rest.startsWith(after)) return after.startsWith(rest) ? {} : undefined;
      at = text.length - rest.length + after.length;
    }
  };
}

/** For a reply that is one JSON object, and nothing else. */
export function jsonGrammar(schema: unknown): Grammar {
  const shapes = shapesOf(schema).map((shape) => ({ ...shape, types: ["object"] }));
  return (text) => {
    const progress = readPrefix(text, 0, shapes);
    return (progress?.end ?? text.length) === text.length ? progress : undefined;
  };
}

import { isRecord, jsonTypeOf, parseArguments } from "../base/json.ts";
import type { ToolSpec } from "../traces/trace.ts";
import {
  type CallFormat,
  type CallOrFault,
  HERMES,
  OPENER,
  parseBlocks,
  readCall,
} from "./call_format.ts";

const FUNCTION = /^<function=([^>\n]+)>(.*)<\/function>$/s;
// The line breaks next to the tags are the template's. Any others belong to the value.
const PARAMETER = /\s*<parameter=([^>\n]*)>\n?((?:(?!<parameter=).)*?)\n?<\/parameter>/gsy;
const PYTHON_WORDS = new Map([["True", true], ["False", false], ["None", null]]);

/** The types that a schema allows, or none if it does not say. `root` is what `$ref` is within. */
function typesIn(schema: unknown, root: unknown, seen = new Set<unknown>()): string[] {
  if (!isRecord(schema) || seen.has(schema)) return [];
  seen.add(schema);
  const listed = (...keys: string[]): unknown[] =>
    keys.flatMap((key) => key in schema ? schema[key] : []);
  const referred = listed("$ref").map((path) =>
    String(path).split("/").slice(1).reduce((at, key) => isRecord(at) && at[key], root)
  );
  return [
    ...listed("type").map((type) => type === "integer" ? "number" : String(type)),
    ...listed("enum", "const").map(jsonTypeOf),
    ...[...listed("anyOf", "oneOf", "allOf"), ...referred].flatMap((s) => typesIn(s, root, seen)),
  ];
}

/** Text is written without quotes, so only the schema can tell 7 from "7". */
function valueOf(text: string, types: string[]): unknown {
  try {
    const word = text.trim();
    const value = PYTHON_WORDS.has(word) ? PYTHON_WORDS.get(word) : parseArguments(word);
    const fits = !types.includes("string") || types.includes(jsonTypeOf(value));
    return fits && typeof value !== "string" ? value : text;
  } catch {
    return text; // if the tool wants something else, the check of its arguments will say so
  }
}

function readFunction(inside: string, tools: ToolSpec[]): CallOrFault {
  const [, name, body] = inside.trim().match(FUNCTION) ?? [];
  if (!name) return "the call needs a <function=NAME>…</function> block";
  const found = [...body.matchAll(PARAMETER)];
  if (found.map(([whole]) => whole).join("") !== body.trimEnd()) {
    return "each argument needs a <parameter=NAME>…</parameter> block";
  }
  const schema = tools.find((tool) => tool.function.name === name)?.function.parameters;
  const properties = isRecord(schema?.properties) ? schema.properties : {};
  const args = new Map<string, unknown>();
  for (const [, key, text] of found) {
    if (args.has(key)) return `the argument "${key}" is given twice`;
    args.set(key, valueOf(text, typesIn(properties[key] ?? schema?.additionalProperties, schema)));
  }
  return readCall({ name, arguments: Object.fromEntries(args) });
}

/** Qwen3.5: a `<tool_call>` block holds `<function=NAME>`, which holds `<parameter=KEY>` blocks. */
export const XML: CallFormat = {
  ...HERMES,
  name: "xml",
  markers: [...HERMES.markers, "<function=", "</function>", "<parameter=", "</parameter>"],
  lead: (name) => `\n<function=${name}>\n`,
  parse: (text, tools) => parseBlocks(text, (inside) => [readFunction(inside, tools)]),
  nameOfOpenCall: (text) => text.split(OPENER)[1]?.match(/^\s*<function=([^>\n]+)>/)?.[1],
};

/** The tool list of a row in someone else's format. */
import { digest } from "../../base/digest.ts";
import { isRecord, jsonTypeOf } from "../../base/json.ts";
import { literalIn, literalsIn } from "../literal.ts";
import { type Raw, withoutNulls } from "../row.ts";
import type { ToolCall, ToolSpec } from "../trace.ts";
import type { RowLog } from "./log.ts";
import { parametersOf } from "./schema.ts";

const MAX_NAME_LENGTH = 64;

/** A name that every template can write. The same name always gives the same result. */
export function toolName(name: string, log: RowLog): string {
  const plain = name.replace(/[^\w.-]+/g, "_");
  const distinct = plain.length <= MAX_NAME_LENGTH && !/[^ -~]/.test(name);
  const safe = distinct ? plain : `${plain.slice(0, 50)}_${digest(name)}`;
  if (safe !== name) log.note("A tool is renamed, in its calls too", `${name} to ${safe}`);
  return safe;
}

function specOf(tool: unknown, log: RowLog): ToolSpec | undefined {
  const outer = isRecord(tool) ? withoutNulls(tool) : {};
  const inner = isRecord(outer.function) ? withoutNulls(outer.function) : outer;
  const { name, description = "", type = "function" } = inner;
  const written = inner.parameters ?? inner.input_schema ?? inner.inputSchema ?? inner.arguments;
  // A tool that the provider runs has no schema here. One is inferred later, if it is called.
  if (written === undefined && typeof type === "string" && !["function", "custom"].includes(type)) {
    return void log.note("A provider's own tool has no schema to carry over", type);
  }
  if (typeof name !== "string") return log.fault('tools: one has no "name"; give it one');
  const given = typeof written === "string" ? literalIn(written) : written ?? {};
  const none = Array.isArray(given) && !given.length;
  if (!isRecord(given) && !none) {
    return log.fault(`tools: the parameters of ${name} are not an object; write a JSON Schema`);
  }
  const parameters = isRecord(given) && written !== undefined
    ? parametersOf(given, inner.required, log)
    : { type: "object", properties: {} };
  return {
    type: "function",
    function: { name: toolName(name, log), description: description as string, parameters },
  };
}

/** Reads a list of tools, a text that spells one, or a list of such texts. */
export function toolsOf(written: unknown, log: RowLog): ToolSpec[] {
  const tools = [written].flat().flatMap((part) =>
    typeof part !== "string"
      ? [part]
      : literalsIn(part) ?? log.fault("tools: the text is not a JSON list; mend it") ?? []
  );
  const byName = new Map<string, ToolSpec>();
  for (const spec of tools.flatMap((tool) => tool === null ? [] : specOf(tool, log) ?? [])) {
    const { name } = spec.function;
    if (byName.has(name)) log.note("Of two tools with one name, the first is kept", name);
    else byName.set(name, spec);
  }
  return [...byName.values()];
}

/** Infers a schema from the calls, for a tool whose definition is not in the data. */
export function specFromCalls(name: string, calls: ToolCall[], log: RowLog): ToolSpec {
  log.note("A provider's own tool is declared from its calls, with no description", name);
  const given = Map.groupBy(calls.flatMap((c) => Object.entries(c.function.arguments)), ([k]) => k);
  const properties: Raw = Object.fromEntries([...given].map(([key, uses]) => {
    const types = [...new Set(uses.map(([, value]) => jsonTypeOf(value)))];
    return [key, { type: types.length > 1 ? types : types[0] }];
  }));
  const parameters = { type: "object", properties };
  return { type: "function", function: { name, description: "", parameters } };
}

/** Whether a list went through Arrow, which gives each tool every other's parameters as null. */
export function hasNullParameters(written: unknown): boolean {
  return Array.isArray(written) && written.some((tool) => {
    const { parameters, input_schema } = Object(Object(tool).function ?? tool);
    const schema = Object(parameters ?? input_schema);
    return Object.values(Object(schema.properties)).includes(null);
  });
}

/**
 * Renames a tool's only parameter to the name that its call uses. The calls in Hermes' extraction
 * data say "queries" whatever the tool list says.
 */
export function renameParameter({ function: tool }: ToolSpec, call: ToolCall, log: RowLog): void {
  const [declared, ...others] = Object.entries(Object(tool.parameters.properties));
  const [given, ...more] = Object.keys(call.function.arguments);
  if (!declared || !given || others.length || more.length || given === declared[0]) return;
  tool.parameters = { ...tool.parameters, properties: { [given]: declared[1] }, required: [given] };
  log.note(
    "A tool's one parameter takes the name that its call uses",
    `${declared[0]} to ${given}`,
  );
}

function isSameValueAs(type: unknown, value: unknown): boolean {
  if (type === "string") return typeof value === "number";
  const parsed = typeof value === "string" ? literalIn(value) : undefined;
  return type === "integer"
    ? Number.isInteger(parsed)
    : parsed !== undefined && typeof parsed === type;
}

/**
 * Widens a parameter's type to fit the call. xLAM never checked its calls against their types, so
 * it has "40.7" for a float and 7 for a str. The call is what is trained on, so it stays as it is.
 */
export function allowQuoting({ function: tool }: ToolSpec, call: ToolCall, log: RowLog): void {
  for (const [name, value] of Object.entries(call.function.arguments)) {
    const property = Object(tool.parameters.properties)[name];
    if (!isRecord(property) || !isSameValueAs(property.type, value)) continue;
    property.type = [property.type, typeof value];
    log.note(
      "A call quotes a value or leaves it bare against its type, which now allows both",
      name,
    );
  }
}

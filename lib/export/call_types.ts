/** calls.d.ts: the type of a call of each tool, which TypeScript narrows by the tool's name. */
import { isRecord } from "../base/json.ts";
import type { ToolSpec } from "../traces/trace.ts";

export const CALL_TYPES_FILE = "calls.d.ts";

/** A reviver for a tool's parameters, which become the part at `root` of a larger schema. */
const movedTo = (root: string) => (key: string, value: unknown): unknown => {
  if (typeof value === "string" && ["$ref", "$id"].includes(key)) {
    // The compiler follows only paths. A reference of another kind gets the type unknown.
    return key === "$ref" && /^#(\/|$)/.test(value) ? root + value.slice(1) : undefined;
  }
  const isOpen = isRecord(value) && value.type === "object" && !value.properties;
  return isOpen ? { additionalProperties: true, ...value } : value;
};

function schemaOfCall({ function: { name, description, parameters } }: ToolSpec, at: number) {
  const moved = JSON.parse(
    JSON.stringify(parameters),
    movedTo(`#/anyOf/${at}/properties/arguments`),
  );
  const properties = { name: { const: name, description }, arguments: moved };
  return { type: "object", properties, required: ["name", "arguments"] };
}

export async function callTypes(tools: ToolSpec[]): Promise<string> {
  if (!tools.length) return "export type Call = never;\n";
  const { compile } = await import("json-schema-to-typescript");
  return await compile({ anyOf: tools.map(schemaOfCall) } as object, "Call", {
    bannerComment: "// Written by `tt export`.",
    additionalProperties: false, // so that a misspelt argument is a type error
    $refOptions: { resolve: { external: false } },
  });
}

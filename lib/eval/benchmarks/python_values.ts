/** JSON as Python reads it, where 1 and 1.0 have different types: an int is a bigint here. */
import { isRecord, parseBounded } from "../../base/json.ts";

export type PythonType = "str" | "int" | "float" | "bool" | "list" | "dict" | "None";

export function pythonNumber(source: string): bigint | number {
  return /[.e]/i.test(source) ? Number(source) : BigInt(source);
}

export function parseAsPython(json: string): unknown {
  parseBounded(json); // a reviver would overflow the stack on deep nesting
  return JSON.parse(
    json,
    (_key: string, value: unknown, context?: { source: string }) =>
      typeof value === "number" ? pythonNumber(context!.source) : value,
  );
}

export function typeOf(value: unknown): PythonType {
  if (typeof value === "string") return "str";
  if (typeof value === "bigint") return "int";
  if (typeof value === "number") return "float";
  if (typeof value === "boolean") return "bool";
  return Array.isArray(value) ? "list" : isRecord(value) ? "dict" : "None";
}

const isNumeric = (value: unknown): boolean => ["int", "float", "bool"].includes(typeOf(value));

/** Python's `==`, by which 1, 1.0 and True are equal. */
export function equal(a: unknown, b: unknown): boolean {
  if (isNumeric(a) && isNumeric(b)) return a == b;
  if (Array.isArray(a) && Array.isArray(b)) {
    return a.length === b.length && a.every((item, at) => equal(item, b[at]));
  }
  if (!isRecord(a) || !isRecord(b)) return a === b;
  const keys = Object.keys(a);
  return keys.length === Object.keys(b).length &&
    keys.every((key) => Object.hasOwn(b, key) && equal(a[key], b[key]));
}

/** JSON in which a whole float keeps its ".0". */
export function jsonOf(value: unknown): string {
  if (typeof value === "bigint") return String(value);
  if (typeof value === "number") return String(value).replace(/^-?\d+$/, "$&.0");
  if (Array.isArray(value)) return `[${value.map(jsonOf).join(", ")}]`;
  if (!isRecord(value)) return JSON.stringify(value);
  const members = Object.entries(value).map(([key, part]) => `${jsonOf(key)}: ${jsonOf(part)}`);
  return `{${members.join(", ")}}`;
}

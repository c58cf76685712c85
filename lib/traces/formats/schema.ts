/** Parameters as data sets spell them, made into JSON Schema. Valid JSON Schema passes unchanged. */
import { isRecord } from "../../base/json.ts";
import type { Raw } from "../row.ts";
import type { RowLog } from "./log.ts";

const SPELLINGS = {
  string: "string str text",
  integer: "integer int long",
  number: "number float double decimal",
  boolean: "boolean bool",
  array: "array list tuple set sequence arraylist",
  object: "object dict dictionary mapping hashmap",
  null: "null none nonetype",
};
const JSON_TYPE = new Map(
  Object.entries(SPELLINGS).flatMap(([type, names]) => names.split(" ").map((n) => [n, type])),
);
const SCHEMA_KEYS = ["items", "additionalProperties", "anyOf", "oneOf", "allOf", "prefixItems"];
const MAX_TYPE_LENGTH = 200;

/** Splits at each separator that is outside square brackets. */
function outerParts(text: string, separator: string): string[] {
  const parts = [""];
  let depth = 0;
  for (const mark of text) {
    depth += Number(mark === "[") - Number(mark === "]");
    if (mark === separator && !depth) parts.push("");
    else parts[parts.length - 1] += mark;
  }
  return parts.map((part) => part.trim());
}

function eitherOf(schemas: Raw[]): Raw {
  return schemas.every((schema) => schema.type) ? { anyOf: schemas } : {};
}

/** A Python annotation such as `List[int]`, or a docstring's `str, optional`. */
function schemaOfType(written: string, log: RowLog): Raw {
  const [annotation] = outerParts(written.slice(0, MAX_TYPE_LENGTH), ",");
  const each = (names: string[]) => names.map((name) => schemaOfType(name, log));
  const choices = outerParts(annotation, "|");
  if (choices.length > 1) return eitherOf(each(choices));
  const [, name = "", inside] = annotation.toLowerCase().match(/^(\w+)(?:\[(.*)\])?$/) ?? [];
  const inner = inside ? outerParts(inside, ",") : [];
  if (name === "union" && inside) return eitherOf(each(inner));
  if (name === "optional" && inside) return eitherOf(each([inside, "null"]));
  const type = JSON_TYPE.get(name);
  if (!type && name !== "any") {
    log.note("A type that JSON Schema lacks accepts any value", annotation);
  }
  if (type === "array" && new Set(inner).size === 1) return { type, items: each(inner)[0] };
  return type ? { type } : {};
}

function typeOf(type: unknown, log: RowLog): Raw {
  const names = [type].flat().filter((name) => typeof name === "string");
  if (names.every((name) => Object.hasOwn(SPELLINGS, name))) return { type };
  log.note("Python's type names are written as JSON Schema's");
  return schemaOfType(names.join("|"), log);
}

function schemasByName(schemas: Raw, log: RowLog): Raw {
  const declared = Object.entries(schemas).filter(([, schema]) => schema !== null);
  return Object.fromEntries(declared.map(([name, schema]) => [
    name,
    jsonSchema(typeof schema === "string" ? { type: schema } : schema, log),
  ]));
}

function jsonSchema(schema: unknown, log: RowLog): unknown {
  if (Array.isArray(schema)) return schema.map((part) => jsonSchema(part, log));
  if (!isRecord(schema)) return schema;
  const result: Raw = Object.fromEntries(
    Object.entries(schema).flatMap(([key, value]) => {
      if (value === null) return ["default", "const"].includes(key) ? [[key, value]] : [];
      if (key === "type") return Object.entries(typeOf(value, log));
      if (key === "required" && !Array.isArray(value)) return [];
      if (["properties", "$defs", "definitions"].includes(key) && isRecord(value)) {
        return [[key, schemasByName(value, log)]];
      }
      return [[key, SCHEMA_KEYS.includes(key) ? jsonSchema(value, log) : value]];
    }),
  );
  // Older schemas put `required: true` on each property, in place of a list of names.
  const marked = Object.entries(isRecord(schema.properties) ? schema.properties : {})
    .filter(([, property]) => Object(property).required === true).map(([name]) => name);
  if (marked.length) result.required = [...new Set([result.required ?? [], marked].flat())];
  return result;
}

/** xLAM lists parameters by name with no schema around them, and one may be named "type". */
function isBareList(parameters: Raw): boolean {
  const { type, properties } = parameters;
  if (typeof type === "string" && (properties || JSON_TYPE.get(type.toLowerCase()) === "object")) {
    return false;
  }
  const values = Object.values(parameters).filter((value) => value !== null);
  return values.length > 0 &&
    values.every((value) =>
      typeof value === "string" ? JSON_TYPE.has(value) : isRecord(value) &&
        [value.type, value.description].some((part) => typeof part === "string")
    );
}

function isOptional(parameter: unknown): boolean {
  const { type, required, default: fallback } = Object(parameter);
  return !parameter || required === false || fallback !== undefined ||
    (typeof type === "string" && /optional|default/i.test(type));
}

/** `required` is the list that some data sets put beside the parameters, not in them. */
export function parametersOf(parameters: Raw, required: unknown, log: RowLog): Raw {
  const beside = Array.isArray(required) && required.length ? { required } : {};
  if (!isBareList(parameters)) {
    return jsonSchema({ ...parameters, ...parameters.required ? {} : beside }, log) as Raw;
  }
  const stated = Array.isArray(required) ||
    Object.values(parameters).some((parameter) => Object(parameter).required === true);
  const implied = Object.keys(parameters).filter((name) => !isOptional(parameters[name]));
  const list = stated ? beside : implied.length ? { required: implied } : {};
  return jsonSchema({ type: "object", properties: parameters, ...list }, log) as Raw;
}

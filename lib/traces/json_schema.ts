/** Checks arguments against a tool's JSON Schema, with Ajv. */
import { Ajv2019 } from "ajv/dist/2019.js";
import { Ajv2020, type ErrorObject, type Options, type ValidateFunction } from "ajv/dist/2020.js";
import formats from "ajv-formats";
import { z } from "zod";
import { isRecord, jsonTypeOf } from "../base/json.ts";
import type { Raw } from "./row.ts";

/** Unicode mode refuses escapes that other languages allow, such as `\-`, but `\p{L}` needs it. */
const regExp = (pattern: string) => new RegExp(pattern, /\\[pPu]\{/.test(pattern) ? "u" : "");

const OPTIONS: Options = {
  // Users' schemas have keywords and formats of their own, and name any draft.
  strict: false,
  logger: false,
  meta: false,
  validateSchema: false,
  strictNumbers: true,
  ownProperties: true,
  multipleOfPrecision: 6,
  allErrors: true,
  verbose: true,
  // Most schemas check only a few calls, so compiling quickly matters more than running quickly.
  code: { optimize: false, regExp: Object.assign(regExp, { code: "regExp" }) },
};

/** Rewrites what OpenAPI 3.0 and early drafts allow and Ajv refuses. A reviver for `JSON.parse`. */
function modernised(_: string, schema: unknown): unknown {
  if (!isRecord(schema)) return schema;
  for (const key of ["$async", "required"]) {
    if (typeof schema[key] === "boolean") delete schema[key];
  }
  for (const [key, bound] of [["exclusiveMinimum", "minimum"], ["exclusiveMaximum", "maximum"]]) {
    if (typeof schema[key] === "boolean") schema[key] = schema[key] ? schema[bound] : undefined;
  }
  if (typeof schema.nullable !== "boolean" || schema.type && !schema.enum) return schema;
  const { nullable, ...rest } = schema;
  return nullable ? { anyOf: [rest, { type: "null" }] } : rest;
}

// Most traces repeat one tool list, and compiling a schema costs far more than using it.
const compiled = new Map<string, ValidateFunction>();

function validatorOf(schema: Raw, useDefaults = false): ValidateFunction {
  const json = JSON.stringify(schema);
  const key = `${useDefaults} ${json}`;
  if (!compiled.has(key)) {
    // Before draft 2020, a tuple was a list under `items`.
    const Ajv = json.includes('"items":[') ? Ajv2019 : Ajv2020;
    // Each schema gets its own Ajv, so that two with the same `$id` don't clash.
    const ajv = new Ajv({ ...OPTIONS, useDefaults }).removeKeyword("id");
    formats.default(ajv, { keywords: false });
    compiled.set(key, ajv.compile(JSON.parse(json, modernised)));
  }
  return compiled.get(key)!;
}

export interface SchemaIssue {
  /** The argument's name, then the keys and positions inside it. */
  path: (string | number)[];
  /** Such as "city: expected string, received number". */
  text: string;
}

function causeOf({ keyword, params, message, data, parentSchema }: ErrorObject): string {
  const expected = (type: unknown, received: string) =>
    `expected ${[type].flat().join(" or ")}, received ${received}`;
  switch (keyword) {
    case "type":
      return expected(params.type, jsonTypeOf(data));
    case "required":
      return expected(
        parentSchema?.properties?.[params.missingProperty]?.type ?? "a value",
        "undefined",
      );
    case "enum": {
      const choices = params.allowedValues.map((value: unknown) => JSON.stringify(value));
      return `Invalid option: expected one of ${choices.join("|")}`;
    }
    case "const":
      return `expected ${JSON.stringify(params.allowedValue)}`;
    case "additionalProperties":
    case "unevaluatedProperties":
      return `Unrecognized key: "${params.additionalProperty ?? params.unevaluatedProperty}"`;
    case "not":
      return `the schema rules out ${JSON.stringify(data)}`;
    default:
      return message!;
  }
}

function issueOf(error: ErrorObject): SchemaIssue {
  const path = error.instancePath.split("/").slice(1).map((key) =>
    /^\d+$/.test(key) ? Number(key) : key.replaceAll("~1", "/").replaceAll("~0", "~")
  );
  if (error.keyword === "required") path.push(error.params.missingProperty);
  return { path, text: (path.length ? `${z.core.toDotPath(path)}: ` : "") + causeOf(error) };
}

/** Every way in which the arguments break the schema. It throws if the schema is not valid. */
export function schemaIssues(schema: Raw, args: Raw): SchemaIssue[] {
  const validate = validatorOf(schema);
  if (validate(args)) return [];
  // An "if" error only repeats that the errors before it came from "then" or "else".
  return validate.errors!.filter(({ keyword }) => keyword !== "if").map(issueOf);
}

/** A copy of the arguments, with the schema's default for each that is left out. */
export function withDefaults(schema: Raw, args: Raw): Raw {
  const copy = structuredClone(args);
  validatorOf(schema, true)(copy);
  return copy;
}

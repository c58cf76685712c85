/** BFCL's matching of calls in Python categories. Its oddities are kept, so that scores compare. */
import { isRecord } from "../../base/json.ts";
import type { Verdict } from "./benchmark.ts";
import { equal, jsonOf, type PythonType, typeOf } from "./python_values.ts";
import type { WrittenCall } from "./written_calls.ts";

export const PYTHON_TYPES = {
  string: "str",
  any: "str",
  integer: "int",
  float: "float",
  boolean: "bool",
  array: "list",
  tuple: "list",
  dict: "dict",
} as const;

export interface Parameter {
  type: keyof typeof PYTHON_TYPES;
  items?: { type: keyof typeof PYTHON_TYPES };
}

export interface RightCall {
  name: string;
  parameters: Record<string, Parameter>;
  required: string[];
  /** Each argument's right values. "" among them lets it be left out. */
  allowed: Record<string, unknown[]>;
}

const OMITTED = "";
const MAX_QUOTED = 200;

function folded(value: unknown): unknown {
  if (typeof value !== "string") return value;
  return value.replace(/[ ,./\-_*^]/g, "").toLowerCase().replaceAll("'", '"');
}

/** What Python loops over. So "" is an empty list, which an optional list may therefore be. */
function itemsOf(value: unknown): unknown[] | undefined {
  if (typeof value === "string" || Array.isArray(value)) return [...value];
  return isRecord(value) ? Object.keys(value) : undefined;
}

/** The answer's own type. It is not the schema's where, say, a variable's name is right. */
function typeOfAnswer(allowed: unknown[]): PythonType | undefined {
  const first = allowed.find((value) => value !== OMITTED);
  return first === undefined ? undefined : typeOf(first);
}

function itemsHaveType(items: unknown[], type: PythonType, allowed: unknown[]): boolean {
  return allowed.some((list) =>
    !Array.isArray(list) || items.every((item) => [type, typeOfAnswer(list)].includes(typeOf(item)))
  );
}

/** `pattern` lists the right values of each key. */
function dictMatches(value: unknown, pattern: unknown): boolean {
  if (!isRecord(value) || !isRecord(pattern)) return false;
  const isRight = ([key, part]: [string, unknown]): boolean =>
    Object.hasOwn(pattern, key) &&
    (itemsOf(pattern[key]) ?? []).some((right) => equal(folded(part), folded(right)));
  const isCovered = ([key, rights]: [string, unknown]): boolean =>
    Object.hasOwn(value, key) || typeof rights === "string" ||
    (itemsOf(rights) ?? []).includes(OMITTED);
  return Object.entries(value).every(isRight) && Object.entries(pattern).every(isCovered);
}

function valueMatches(value: unknown, right: unknown, itemType?: PythonType): boolean {
  if (isRecord(value)) return dictMatches(value, right);
  if (!Array.isArray(value)) return equal(folded(value), folded(right));
  const items = itemsOf(right);
  return items?.length === value.length &&
    value.every((item, at) =>
      itemType === "dict" ? dictMatches(item, items[at]) : equal(folded(item), folded(items[at]))
    );
}

function argumentFault(given: unknown, schema: Parameter, allowed: unknown[]): string | undefined {
  const type = PYTHON_TYPES[schema.type];
  const itemType = type === "list" && schema.items ? PYTHON_TYPES[schema.items.type] : undefined;
  const value = type === "float" && typeof given === "bigint" ? Number(given) : given;
  const answerType = typeOfAnswer(allowed) ?? type;
  const fitsSchema = typeOf(value) === type &&
    (!itemType || itemsHaveType(value as unknown[], itemType, allowed));
  const wanted = itemType ? `${type} of ${itemType}` : type;
  // A list whose items have the wrong type is wrong even if it equals the answer.
  if (!fitsSchema && (typeOf(value) === type || typeOf(value) !== answerType)) {
    return `is not of the type ${wanted}`;
  }
  const matches = (right: unknown): boolean =>
    answerType === type ? valueMatches(value, right, itemType) : equal(value, right);
  if (!allowed.some(matches)) return `is not one of ${jsonOf(allowed)}`;
}

function callFault(call: WrittenCall, right: RightCall): string | undefined {
  const { name, parameters, required, allowed } = right;
  if (call.name !== name) return `${call.name.slice(0, MAX_QUOTED)} is called, not ${name}`;
  const needed = Object.keys(allowed).filter((key) => !allowed[key].includes(OMITTED));
  const missing = [...required, ...needed].find((key) => !Object.hasOwn(call.arguments, key));
  if (missing !== undefined) return `${name} lacks the argument "${missing}"`;
  for (const [key, value] of Object.entries(call.arguments)) {
    const fault = Object.hasOwn(parameters, key) && Object.hasOwn(allowed, key)
      ? argumentFault(value, parameters[key], allowed[key])
      : "is not expected";
    if (fault) return `in ${name}, ${`${key}=${jsonOf(value)}`.slice(0, MAX_QUOTED)} ${fault}`;
  }
}

/** Calls may come in any order. Each right call takes the first free one that fits it. */
export function matchCalls(calls: WrittenCall[], rights: RightCall[]): Verdict {
  if (calls.length !== rights.length) {
    return { right: false, reason: `calls read: ${calls.length}; expected: ${rights.length}` };
  }
  const free = [...calls];
  for (const right of rights) {
    const faults = free.map((call) => callFault(call, right));
    const fitting = faults.indexOf(undefined);
    if (fitting < 0) {
      const nearest = Math.max(0, free.findIndex((call) => call.name === right.name));
      return { right: false, reason: faults[nearest]! };
    }
    free.splice(fitting, 1);
  }
  return { right: true, reason: "the calls match" };
}

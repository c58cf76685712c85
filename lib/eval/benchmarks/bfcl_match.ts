/** BFCL's matching of calls in Python categories. Its oddities are kept, so that scores compare. */
import { isRecord } from "../../base/json.ts";
import type { ArgumentMistake } from "../arguments.ts";
import type { Check } from "./benchmark.ts";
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

interface Fault {
  reason: string;
  mistake?: ArgumentMistake;
}

function callFaults(call: WrittenCall, right: RightCall): Fault[] {
  const { name: tool, parameters, required, allowed } = right;
  if (call.name !== tool) {
    return [{ reason: `${call.name.slice(0, MAX_QUOTED)} is called, not ${tool}` }];
  }
  const needed = Object.keys(allowed).filter((key) => !allowed[key].includes(OMITTED));
  const faults = [...new Set([...required, ...needed])]
    .filter((key) => !Object.hasOwn(call.arguments, key))
    .map((argument): Fault => ({
      reason: `${tool} lacks the argument "${argument}"`,
      mistake: { tool, argument, kind: "missing" },
    }));
  for (const [argument, value] of Object.entries(call.arguments)) {
    const isKnown = Object.hasOwn(parameters, argument) && Object.hasOwn(allowed, argument);
    const fault = isKnown
      ? argumentFault(value, parameters[argument], allowed[argument])
      : "is not expected";
    if (!fault) continue;
    const reason = `in ${tool}, ${`${argument}=${jsonOf(value)}`.slice(0, MAX_QUOTED)} ${fault}`;
    faults.push({ reason, mistake: { tool, argument, kind: isKnown ? "wrong" : "added" } });
  }
  return faults;
}

/** Calls may come in any order. Each right call takes the first free one that fits it. */
export function matchCalls(calls: WrittenCall[], rights: RightCall[]): Check {
  if (calls.length !== rights.length) {
    return { right: false, reason: `calls read: ${calls.length}; expected: ${rights.length}` };
  }
  const free = [...calls];
  for (const right of rights) {
    const faults = free.map((call) => callFaults(call, right));
    const fitting = faults.findIndex((found) => !found.length);
    if (fitting < 0) {
      const nearest = Math.max(0, free.findIndex((call) => call.name === right.name));
      const mistakes = faults[nearest].flatMap(({ mistake }) => mistake ?? []);
      return { right: false, reason: faults[nearest][0].reason, mistakes };
    }
    free.splice(fitting, 1);
  }
  return { right: true, reason: "the calls match" };
}

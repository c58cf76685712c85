import { z } from "zod";
import { BigInteger, parseExact } from "./big_integer.ts";

const MAX_NESTING = 32;

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value) &&
    !(value instanceof BigInteger);
}

export function isText(value: unknown): value is string {
  return typeof value === "string" && /\S/.test(value);
}

function nestsDeeperThan(value: unknown, levels: number): boolean {
  if (typeof value !== "object" || value === null) return false;
  return levels === 0 || Object.values(value).some((part) => nestsDeeperThan(part, levels - 1));
}

/** Parses untrusted JSON. Deep nesting is refused, as it would overflow the stack later. */
export function parseBounded(json: string): unknown {
  const value = JSON.parse(json);
  if (nestsDeeperThan(value, MAX_NESTING)) {
    throw new RangeError(`it nests deeper than the limit of ${MAX_NESTING} levels`);
  }
  return value;
}

/** `parseBounded` for JSON that holds a call's arguments, whose whole numbers must not change. */
export function parseArguments(json: string): unknown {
  parseBounded(json); // a reviver would overflow the stack on deep nesting
  return parseExact(json);
}

export function issuesOf(error: z.ZodError): string[] {
  return error.issues.map(({ path, message }) =>
    (path.length ? `${z.core.toDotPath(path)}: ` : "") + message.replace("Invalid input: ", "")
  );
}

/** The name that JSON Schema has for a value's type. A whole number is a "number" too. */
export function jsonTypeOf(value: unknown): string {
  if (value instanceof BigInteger) return "number";
  return value === null ? "null" : Array.isArray(value) ? "array" : typeof value;
}

/** Every number in a value, at any depth. */
export function numbersIn(value: unknown): number[] {
  if (jsonTypeOf(value) === "number") return [Number(value)];
  return typeof value === "object" && value ? Object.values(value).flatMap(numbersIn) : [];
}

/**
 * Where the JSON value at `start` ends, going by brackets and quotes alone, or undefined if it never
 * does. A line break in a string is taken for a cut-off value, unless `multiline` is set.
 */
export function jsonEnd(text: string, start = 0, { multiline = false } = {}): number | undefined {
  let depth = 0;
  let quoted = false;
  for (let at = start; at < text.length; at++) {
    const mark = text[at];
    if (quoted) {
      if (mark === "\n" && !multiline) return;
      if (mark === "\\") at++;
      quoted = mark !== '"';
    } else if (mark === '"') quoted = true;
    else if (mark === "{" || mark === "[") depth++;
    else if (mark === "}" || mark === "]") depth--;
    else if (depth === 0 && !/[\s,:]/.test(text[at + 1] ?? " ")) continue; // in a number or a word
    if (depth <= 0 && !quoted) return depth ? undefined : at + 1;
  }
}

/**
 * Writes each "<" as an escape in the JSON that follows `opener`, a global pattern. A tag inside a
 * string then can't be taken for the end of the call, and parsing gives it back.
 */
export function withTagsEscaped(text: string, opener: RegExp): string {
  let [escaped, done] = ["", 0];
  for (const found of text.matchAll(opener)) {
    const start = found.index + found[0].length;
    if (start < done || !"{[".includes(text[start])) continue;
    const end = jsonEnd(text, start);
    if (end === undefined) break;
    escaped += text.slice(done, start) + text.slice(start, end).replaceAll("<", "\\u003c");
    done = end;
  }
  return escaped + text.slice(done);
}

/** Where the first object or list in a model's reply ends, so that the parser can judge it. */
export function firstJsonEnd(reply: string): number | undefined {
  const start = reply.search(/[[{]/);
  return start < 0 ? undefined : jsonEnd(reply, start, { multiline: true });
}

export interface Span {
  start: number;
  text: string;
}

/** Splits JSON values that follow one another, unparsed, so that limits can apply to each. */
export function valuesIn(json: string): Span[] | undefined {
  const spans: Span[] = [];
  const next = /[^\s,:]/g;
  for (let found; (found = next.exec(json));) {
    const end = jsonEnd(json, found.index);
    if (end === undefined) return;
    spans.push({ start: found.index, text: json.slice(found.index, end) });
    next.lastIndex = end;
  }
  return spans;
}

/** The items of a list, or the keys and values of an object in turn. */
export function partsOf(container: string): Span[] {
  return valuesIn(container.slice(1, -1)) ?? [];
}

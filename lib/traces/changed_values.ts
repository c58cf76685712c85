/** Finds what `JSON.parse` changes (1.0, huge integers, the order of keys), to undo or name it. */
import { BigInteger } from "../base/big_integer.ts";
import { isRecord, parseBounded, partsOf } from "../base/json.ts";

// Changes are recorded for every list and object, because the parser does not know which of them
// are the arguments of a call.
const changes = new WeakMap<object, string[]>();
const bigIntegers = new WeakMap<object, Map<string, BigInteger>>();

const SUSPECT = /\d\.0+(?!\d)|\d[eE][-+]?\d|\d{16}|"\d+"\s*:/;

/** A float that turns into a whole number. */
function numberChange(written: string): string | undefined {
  const read = JSON.stringify(Number(written));
  const changed = read !== written && !/[.e]/.test(read);
  return changed ? `${written} becomes ${read}` : undefined;
}

/** Walks the text of a list or an object beside its parsed value, and records where they differ. */
function recordChanges(json: string, value: unknown): void {
  if (typeof value !== "object" || value === null) return;
  const parts = partsOf(json).map(({ text }) => text);
  const written = new Map<string, string>(
    Array.isArray(value)
      ? parts.map((text, at) => [String(at), text])
      : parts.flatMap((text, at) => at % 2 ? [[JSON.parse(parts[at - 1]), text] as const] : []),
  );
  const found: string[] = [];
  const bigs = new Map<string, BigInteger>();
  for (const [key, text] of written) {
    const part = Reflect.get(value, key);
    const big = BigInteger.of(text);
    if (big) bigs.set(key, big);
    const change = !big && typeof part === "number" && numberChange(text);
    if (change) found.push(change);
    recordChanges(text, part);
  }
  const keys = Object.keys(value);
  if (written.keys().some((key, at) => key !== keys[at])) {
    found.push("keys that are whole numbers move first");
  }
  if (found.length) changes.set(value, found);
  if (bigs.size) bigIntegers.set(value, bigs);
}

/** `parseBounded`, which also remembers for `changesIn` and `asWritten` what the parser changed. */
export function parseWatched(json: string): unknown {
  const value = parseBounded(json);
  if (SUSPECT.test(json)) recordChanges(json.trim(), value);
  return value;
}

/** What parsing changed inside `value`, which is any part of a result of `parseWatched`. */
export function changesIn(value: unknown): string[] {
  if (typeof value !== "object" || value === null) return [];
  return [...changes.get(value) ?? [], ...Object.values(value).flatMap(changesIn)];
}

/**
 * Any part of a result of `parseWatched`, with its whole numbers as they were written. It is for
 * arguments and results. A schema's bounds, for one, must stay plain numbers.
 */
export function asWritten<T>(value: T): T {
  if (!isRecord(value) && !Array.isArray(value)) return value;
  const bigs = bigIntegers.get(value);
  const parts = Object.entries(value).map(([k, part]) => [k, bigs?.get(k) ?? asWritten(part)]);
  const copy = Array.isArray(value) ? parts.map(([, part]) => part) : Object.fromEntries(parts);
  if (changes.has(value)) changes.set(copy, changes.get(value)!);
  return copy;
}

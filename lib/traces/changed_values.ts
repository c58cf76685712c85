/** Finds what `JSON.parse` changes (1.0, huge integers, the order of keys), to warn of it. */
import { parseBounded } from "../base/json.ts";

// Changes are recorded for every list and object, because the parser does not know which of them
// are the arguments of a call.
const changes = new WeakMap<object, string[]>();

const SUSPECT = /\d\.0+(?!\d)|\d[eE][-+]?\d|\d{16}|"\d+"\s*:/;
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*|[[\]{},]/g;

/** A float that turns into a whole number, or a whole number that turns into another. */
function numberChange(written: string): string | undefined {
  const read = JSON.stringify(Number(written));
  const changed = /^-?\d+$/.test(written) ? read !== written : !/[.e]/.test(read);
  return changed ? `${written} becomes ${read}` : undefined;
}

interface Open {
  value: object;
  /** An object's keys as written. */
  keys?: string[];
  /** The commas so far. */
  index: number;
}

function record(value: object, change: string | undefined): void {
  if (change) changes.get(value)?.push(change) ?? changes.set(value, [change]);
}

function orderChange({ value, keys = [] }: Open): string | undefined {
  const written = [...new Set(keys)];
  const read = written.length ? Object.keys(value) : [];
  if (read.some((key, at) => key !== written[at])) return "keys that are whole numbers move first";
}

function recordChanges(json: string, root: unknown): void {
  const stack: Open[] = [{ value: [root], index: 0 }];
  for (const [token] of json.matchAll(TOKEN)) {
    const open = stack.at(-1)!;
    if (token === "{" || token === "[") {
      const value = Object(Reflect.get(open.value, open.keys?.at(-1) ?? open.index));
      stack.push({ value, keys: token === "{" ? [] : undefined, index: 0 });
    } else if (token === "}" || token === "]") record(open.value, orderChange(stack.pop()!));
    else if (token === ",") open.index++;
    else if (token[0] !== '"') record(open.value, numberChange(token));
    else if (open.keys?.length === open.index) open.keys.push(JSON.parse(token));
  }
}

/** `parseBounded`, which also remembers for `changesIn` what the parser changed. */
export function parseWatched(json: string): unknown {
  const value = parseBounded(json);
  if (SUSPECT.test(json)) recordChanges(json, value);
  return value;
}

/** What parsing changed inside `value`, which is any part of a result of `parseWatched`. */
export function changesIn(value: unknown): string[] {
  if (typeof value !== "object" || value === null) return [];
  return [...changes.get(value) ?? [], ...Object.values(value).flatMap(changesIn)];
}

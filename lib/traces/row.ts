import { messageOf } from "../base/errors.ts";
import { parseWatched } from "./changed_values.ts";
import { MAX_ROW_LENGTH } from "./jsonl.ts";

export type Raw = Record<string, unknown>;

/** One row of a file of any kind, before anything is known about its shape. */
export interface SourceRow {
  /** "line 7", "item 2" or "row 3", for messages. */
  place: string;
  value?: unknown;
  /** Why there is no value. */
  fault?: string;
  /** Whether Parquet's reader removed a null key from a call's arguments. */
  lostNull?: boolean;
}

export const TOO_LONG = `the row is over the limit of ${MAX_ROW_LENGTH} characters; shorten it`;

export function jsonRow(place: string, json: string, cure = "mend it"): SourceRow {
  if (json.length > MAX_ROW_LENGTH) return { place, fault: TOO_LONG };
  try {
    return { place, value: parseWatched(json) };
  } catch (error) {
    return { place, fault: `not usable JSON (${messageOf(error)}); ${cure}` };
  }
}

export function withoutNulls(raw: Raw): Raw {
  return Object.fromEntries(Object.entries(raw).filter(([, value]) => value != null));
}

/** "Requires Search", "requires_search" and "requiresSearch" are one name. */
export function plainName(name: string): string {
  return name.toLowerCase().replace(/[\s_-]+/g, "");
}

/** The first few of a list that may be as long as the file. */
export function someOf(items: string[], limit = 8): string {
  const rest = items.length > limit ? ` and ${items.length - limit} more` : "";
  return items.slice(0, limit).join(", ") + rest;
}

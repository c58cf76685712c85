import { messageOf } from "../base/errors.ts";
import { isRecord } from "../base/json.ts";
import { parseWatched } from "./changed_values.ts";

export const MAX_FILE_BYTES = 500e6;
export const MAX_ROW_LENGTH = 1e6;

export type Raw = Record<string, unknown>;

/** One row of a file of any kind, not yet checked. */
export interface SourceRow {
  /** "line 7", "item 2" or "row 3", for messages. */
  place: string;
  value?: unknown;
  /** The text that `value` was parsed from, unless the row is from a table or plain text. */
  json?: string;
  /** A table's header. `value` has only the cells that are filled. */
  columns?: string[];
  /** Why there is no value. */
  fault?: string;
  /** Whether Parquet's reader removed a null key from a call's arguments. */
  lostNull?: boolean;
  /** The keys beside the list that this row is an item of. */
  keysBeside?: string[];
}

export const TOO_LONG = `the row is over the limit of ${MAX_ROW_LENGTH} characters; shorten it`;

export function jsonRow(place: string, json: string, cure = "mend it"): SourceRow {
  if (json.length > MAX_ROW_LENGTH) return { place, fault: TOO_LONG };
  try {
    return { place, json, value: parseWatched(json) };
  } catch (error) {
    return { place, fault: `not usable JSON (${messageOf(error)}); ${cure}` };
  }
}

/** A row for each line that is not blank. */
export function lineRows(
  text: string,
  rowOf: (place: string, line: string) => SourceRow,
): SourceRow[] {
  return text.split("\n").flatMap((line, at) => line.trim() ? rowOf(`line ${at + 1}`, line) : []);
}

export function recordsIn(value: unknown): Raw[] {
  return Array.isArray(value) ? value.filter(isRecord) : [];
}

export function withoutNulls(raw: Raw): Raw {
  return Object.fromEntries(Object.entries(raw).filter(([, value]) => value != null));
}

/** "Requires Search", "requires_search" and "requiresSearch" are one name. */
export function plainName(name: string): string {
  return name.toLowerCase().replace(/[\s_-]+/g, "");
}

/** The first few items and a count of the rest, for a message. */
export function someOf(items: string[], limit = 8): string {
  const rest = items.length > limit ? ` and ${items.length - limit} more` : "";
  return items.slice(0, limit).join(", ") + rest;
}

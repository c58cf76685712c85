import { faultReport, messageOf, TooltutorError } from "../base/errors.ts";
import { readText } from "../base/files.ts";
import { isRecord, parseBounded } from "../base/json.ts";

export const MAX_FILE_BYTES = 500e6;
export const MAX_ROW_LENGTH = 1e6;

/** Makes a row from a line's object, or adds to `faults` why it can't. */
export type RowReader<T> = (
  raw: Record<string, unknown>,
  faults: string[],
  line: number,
) => T | undefined;

function parseLine(text: string, faults: string[]): Record<string, unknown> | undefined {
  if (text.length > MAX_ROW_LENGTH) {
    faults.push(`the row is over the limit of ${MAX_ROW_LENGTH} characters; shorten it`);
    return;
  }
  try {
    const raw = parseBounded(text);
    if (isRecord(raw)) return raw;
    faults.push("this is not an object; write one {…} on each line");
  } catch (error) {
    faults.push(`not usable JSON (${messageOf(error)}); write one whole {…} on each line`);
  }
}

/** Reads every row of a JSON Lines file, or throws with every fault, by line. */
export async function readRows<T extends { id: string }>(
  path: string,
  readRow: RowReader<T>,
): Promise<T[]> {
  const rows: T[] = [];
  const report: string[] = [];
  const lineOfId = new Map<string, number>();
  const content = await readText(path, MAX_FILE_BYTES);
  if (/^\s*\[\s*\{/.test(content)) {
    throw new TooltutorError(
      `${path} is one JSON array, from line 1. Write one {…} on each line: \`jq -c '.[]'\` does that.`,
    );
  }
  for (const [index, text] of content.split(/\r\n?|\n/).entries()) {
    if (!text.trim()) continue;
    const faults: string[] = [];
    const raw = parseLine(text, faults);
    const row = raw && readRow(raw, faults, index + 1);
    if (row) {
      const first = lineOfId.get(row.id);
      if (first) faults.push(`the id "${row.id}" is also on line ${first}; give each row its own`);
      else lineOfId.set(row.id, index + 1);
      rows.push(row);
    }
    for (const fault of faults) report.push(`line ${index + 1}: ${fault}`);
  }
  if (report.length) throw faultReport(path, report);
  if (!rows.length) throw new TooltutorError(`${path} has no rows. Write one {…} on each line.`);
  return rows;
}

/** The one loop over a file's rows. A caller says only how to parse a single row. */
import { faultReport } from "../base/errors.ts";
import { isRecord } from "../base/json.ts";
import { announce } from "../display/output.ts";
import { RowLog } from "./formats/log.ts";
import { faultLines, noteLine, RowReport } from "./report.ts";
import { type Raw, someOf, type SourceRow } from "./row.ts";
import { readSource } from "./source.ts";

export interface RowContext<Row extends SourceRow> {
  row: Row;
  /** Counted from 0, over all rows. */
  index: number;
  /** Whether an earlier row has this id. */
  isTaken(id: string): boolean;
}

/** Makes an item from a row, or logs why it can't. An item's `id`, if it has one, must be unique. */
export type RowParser<Item, Row extends SourceRow = SourceRow> = (
  raw: Raw,
  log: RowLog,
  context: RowContext<Row>,
) => Item | undefined;

/** Parses every row. One with a fault is left out, and is in the report. */
export function parseRows<Item extends object, Row extends SourceRow>(
  rows: Row[],
  parse: RowParser<Item, Row>,
): RowReport<Item> {
  const report = new RowReport<Item>();
  const placeOfId = new Map<unknown, string>();
  const isTaken = (id: string) => placeOfId.has(id);
  for (const [index, row] of rows.entries()) {
    const log = new RowLog();
    if (row.keysBeside?.length) {
      log.note(`Only the list of rows is read, and not ${someOf(row.keysBeside)} beside it`);
    }
    const item = !row.fault && isRecord(row.value)
      ? parse(row.value, log, { row, index, isTaken })
      : log.fault(row.fault ?? "this is not an object; write one {…} on each line");
    if (item && "id" in item) {
      const first = placeOfId.get(item.id);
      if (first) log.fault(`the id "${item.id}" is also on ${first}; give each row its own`);
      else placeOfId.set(item.id, row.place);
    }
    report.add(row.place, item, log);
  }
  return report;
}

/** The items of a file that must have no fault. Its notes are announced. */
export async function allItems<Item>(source: string, report: RowReport<Item>): Promise<Item[]> {
  if (report.rejected.length) throw faultReport(source, faultLines(report.rejected));
  for (const note of report.notes) await announce(`${source}: ${noteLine(note)}`);
  return report.items;
}

/** Parses every row of a file or a Hub data set, or throws with every fault. */
export async function readRows<Item extends object>(
  source: string,
  parse: RowParser<Item>,
): Promise<Item[]> {
  return allItems(source, parseRows(await readSource(source), parse));
}

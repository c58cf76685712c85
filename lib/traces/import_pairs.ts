import { faultReport, TooltutorError } from "../base/errors.ts";
import { isRecord } from "../base/json.ts";
import { announce } from "../display/output.ts";
import { type View, Viewable } from "../display/view.ts";
import { RowLog } from "./formats/log.ts";
import { pairOf } from "./formats/pair_row.ts";
import { isPair } from "./formats/pair_sides.ts";
import type { ImportOptions } from "./import.ts";
import type { Pair } from "./pair.ts";
import { faultLines, Findings, type Note, type Rejected, reportView } from "./report.ts";
import { someOf, type SourceRow, withoutNulls } from "./row.ts";
import { readSource } from "./source.ts";
import type { ToolSpec } from "./trace.ts";

/** The pairs of a file, and an account of every row that is not among them as it stood. */
export class ImportedPairs extends Viewable {
  /** The rows that were left out. */
  readonly rejected: Rejected[];
  readonly notes: Note[];

  constructor(readonly source: string, readonly pairs: Pair[], findings: Findings) {
    super();
    this.rejected = findings.rejected;
    this.notes = findings.notes;
  }

  view(): View {
    const { source, pairs: { length }, rejected, notes } = this;
    const heading = `${source} (pairs): kept ${length} of ${length + rejected.length} rows.`;
    return reportView(heading, rejected, notes, "tt inspect");
  }
}

const isPairRow = ({ value }: SourceRow) => isRecord(value) && isPair(withoutNulls(value));
const idAt = (place: string) => place.replaceAll(" ", "-");

function readRow(row: SourceRow, tools: ToolSpec[], log: RowLog): Pair | undefined {
  const { place, value, fault } = row;
  if (fault) return log.fault(fault);
  if (!isRecord(value)) return log.fault("this is not an object; write one {…} on each line");
  if (isPairRow(row)) return pairOf(withoutNulls(value), idAt(place), tools, log);
  const keys = someOf(Object.keys(value));
  log.fault(`this is no pair (its keys are: ${keys}); a pair has "chosen" and "rejected"`);
}

/**
 * Reads preference pairs in any format that is known by its shape, from a file or a Hub data set.
 * A row that can't be used is left out and reported. It throws if none is left.
 */
export async function importPairs(
  source: string,
  { tools = [] }: ImportOptions = {},
): Promise<ImportedPairs> {
  const rows = await readSource(source);
  if (!rows.some((row) => row.fault || isPairRow(row))) {
    throw new TooltutorError(
      `${source} holds no pairs: no row has "chosen" and "rejected". ` +
        "`tt generate --mode preference` makes them from traces or questions.",
    );
  }
  const [findings, pairs] = [new Findings(), new Map<string, Pair>()];
  for (const row of rows) {
    const log = new RowLog();
    const pair = readRow(row, tools, log);
    // One prompt often has several pairs, all under its id.
    while (pair && pairs.has(pair.id)) {
      log.note("A repeated id gets the row's place added");
      pair.id += `-${idAt(row.place)}`;
    }
    findings.add(row.place, log);
    if (pair && !log.faults.length) pairs.set(pair.id, pair);
  }
  if (!pairs.size) throw faultReport(source, faultLines(findings.rejected));
  return new ImportedPairs(source, [...pairs.values()], findings);
}

/** Reads pairs, and announces what was left out or changed. Rows without tools get these. */
export async function readPairs(source: string, tools: ToolSpec[] = []): Promise<Pair[]> {
  const imported = await importPairs(source, { tools });
  if (imported.rejected.length || imported.notes.length) await announce(imported.view().text);
  return imported.pairs;
}

/** True if most rows are pairs. */
export async function holdsPairs(source: string): Promise<boolean> {
  if (/\.(csv|tsv|tab|txt)$/i.test(source)) return false;
  const rows = (await readSource(source)).filter(({ fault }) => !fault);
  return 2 * rows.filter(isPairRow).length > rows.length;
}

import { faultReport } from "../base/errors.ts";
import { isTable } from "../base/files.ts";
import { isRecord } from "../base/json.ts";
import { announce } from "../display/output.ts";
import { isPair } from "./formats/pair_sides.ts";
import { formatOf } from "./formats/recognise.ts";
import { importPairs, importTraces } from "./import.ts";
import type { Pair } from "./pair.ts";
import { questionKeysOf } from "./questions.ts";
import { faultLines } from "./report.ts";
import { plainName, withoutNulls } from "./row.ts";
import { isSheetOfExamples } from "./sheet.ts";
import { isHubSource, isParquet, readSource } from "./source.ts";
import type { ToolSpec, Trace } from "./trace.ts";

/**
 * Reads and checks traces. A row without `tools` gets the list given here. A sheet, or a text
 * file in Tooltutor's format, is refused if it has any fault, since the user wrote it and can fix
 * it. From other sources, faulty rows are left out and announced.
 */
export async function readTraces(path: string, tools: ToolSpec[] = []): Promise<Trace[]> {
  const imported = await importTraces(path, { tools });
  const { traces, rejected, notes, formats } = imported;
  const ours = Object.keys(formats).every((format) => ["tooltutor", "sheet"].includes(format));
  if (rejected.length && ours && !isHubSource(path) && !isParquet(path)) {
    throw faultReport(path, faultLines(rejected));
  }
  if (rejected.length || notes.length) await announce(imported.view().text);
  return traces;
}

/** Reads pairs, and announces what was left out or changed. Rows without tools get these. */
export async function readPairs(source: string, tools: ToolSpec[] = []): Promise<Pair[]> {
  const imported = await importPairs(source, { tools });
  if (imported.rejected.length || imported.notes.length) await announce(imported.view().text);
  return imported.pairs;
}

/** These can always be read as questions, even a sheet with a tool on each row. */
const isTableOrText = (source: string) => isTable(source) || /\.txt$/i.test(source);

/** False if half of the rows or more are questions, which come in JSON and Parquet too. */
export async function holdsTraces(source: string): Promise<boolean> {
  if (isTableOrText(source)) return false;
  const rows = (await readSource(source)).filter(({ value }) => value);
  const keys = questionKeysOf(rows);
  const questions = rows.filter(({ value }) =>
    typeof value === "string" || isRecord(value) && !formatOf(withoutNulls(value)) &&
      Object.keys(value).some((key) => keys.includes(plainName(key)))
  );
  return !questions.length || 2 * questions.length < rows.length;
}

/** Whether training can read this as traces. */
export async function isTrainable(source: string): Promise<boolean> {
  return await isSheetOfExamples(source) || await holdsTraces(source);
}

/** True if most rows are pairs. */
export async function holdsPairs(source: string): Promise<boolean> {
  if (isTableOrText(source)) return false;
  const rows = (await readSource(source)).filter(({ fault }) => !fault);
  return 2 * rows.filter(({ value }) => isPair(value)).length > rows.length;
}

import { faultReport } from "../base/errors.ts";
import { isRecord } from "../base/json.ts";
import { announce } from "../display/output.ts";
import { formatOf } from "./formats/recognise.ts";
import { importTraces } from "./import.ts";
import { QUESTION_KEYS } from "./questions.ts";
import { faultLines } from "./report.ts";
import { plainName, withoutNulls } from "./row.ts";
import { isHubSource, isParquet, readSource } from "./source.ts";
import type { ToolSpec, Trace } from "./trace.ts";

/**
 * Reads and checks traces. A row without `tools` gets the list given here. A text file in our own
 * shape is the user's to mend, so it is refused with every fault, by line. Of anything else, the
 * faulty rows are left out and announced.
 */
export async function readTraces(path: string, tools: ToolSpec[] = []): Promise<Trace[]> {
  const imported = await importTraces(path, { tools });
  const { traces, rejected, notes, formats } = imported;
  const ours = Object.keys(formats).every((format) => format === "tooltutor");
  if (rejected.length && ours && !isHubSource(path) && !isParquet(path)) {
    throw faultReport(path, faultLines(rejected));
  }
  if (rejected.length || notes.length) await announce(imported.view().text);
  return traces;
}

/** False for questions, which come in some of the same containers. */
export async function holdsTraces(source: string): Promise<boolean> {
  if (/\.(csv|tsv|tab|txt)$/i.test(source)) return false;
  const rows = (await readSource(source)).map(({ value }) => value);
  const isQuestion = (row: unknown) =>
    typeof row === "string" || isRecord(row) && !formatOf(withoutNulls(row)) &&
      Object.keys(row).some((key) => QUESTION_KEYS.includes(plainName(key)));
  return 2 * rows.filter(isQuestion).length < rows.filter(Boolean).length || !rows.some(isQuestion);
}

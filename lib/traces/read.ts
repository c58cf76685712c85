import { faultReport } from "../config/errors.ts";
import { announce } from "../display/output.ts";
import { importTraces } from "./import.ts";
import { faultLines } from "./report.ts";
import { isHubSource, isParquet } from "./source.ts";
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

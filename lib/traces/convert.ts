import { faultReport, TooltutorError } from "../base/errors.ts";
import { writeJsonLines } from "../base/files.ts";
import { checkOutput, writeOutput } from "../config/outputs.ts";
import { type View, Viewable } from "../display/view.ts";
import { RowLog } from "./formats/log.ts";
import { openAiRow } from "./formats/openai.ts";
import { toolTrainerRow } from "./formats/tool_trainer.ts";
import { type Imported, type ImportOptions, importTraces } from "./import.ts";
import { faultLines, type Note, type Rejected, reportView, RowReport } from "./report.ts";
import type { Raw } from "./row.ts";
import { isConversation, type Trace } from "./trace.ts";

export const TARGETS = ["openai", "tool-trainer"] as const;

export interface ConvertOptions extends ImportOptions {
  output: string;
  to: typeof TARGETS[number];
  /** With `openai`: arguments as JSON strings and no other keys, as OpenAI's own API takes them. */
  forApi?: boolean;
}

export interface ConversionSummary {
  source: string;
  output: string;
  to: ConvertOptions["to"];
  formats: Imported["formats"];
  rows: number;
  written: number;
  /** Rows that could not be read, then those that the target can't hold. */
  rejected: Rejected[];
  notes: Note[];
}

export class Conversion extends Viewable {
  constructor(readonly summary: ConversionSummary) {
    super();
  }

  view(): View {
    const { source, output, to, formats, rows, written, rejected, notes } = this.summary;
    const heading = `Wrote ${written} of ${rows} rows of ${source} ` +
      `(${Object.keys(formats).join(", ")}) to ${output} (${to}).`;
    return reportView(heading, rejected, notes, "tt convert");
  }
}

function checkOptions({ output, to, forApi }: ConvertOptions): void {
  if (!TARGETS.includes(to)) {
    throw new TooltutorError(`There is no target "${to}". Use ${TARGETS.join(" or ")}.`);
  }
  if (forApi && to !== "openai") throw new TooltutorError("--for-api goes with --to openai only.");
  if (/\.(parquet|csv|tsv|xlsx)$/i.test(output)) {
    throw new TooltutorError(`The output is JSON Lines, so don't name it ${output}. Use .jsonl.`);
  }
}

function rowOf(trace: Trace, options: ConvertOptions, log: RowLog): Raw | undefined {
  const { to, forApi = false, tools = [] } = options;
  if (!isConversation(trace)) {
    return log.fault(`it is plain text, and ${to} holds conversations; train on it as it is`);
  }
  if (to === "openai") return openAiRow(trace, forApi, log);
  const given = new Set(["web_search", ...tools.map((tool) => tool.function.name)]);
  if (trace.tools.some((tool) => !given.has(tool.function.name))) {
    log.note("tool-trainer has no place for the tool list");
  }
  return toolTrainerRow(trace, log);
}

/** Writes traces of any format as JSON Lines in another. The output is whole, or as it was. */
export async function convertTraces(source: string, options: ConvertOptions): Promise<Conversion> {
  const { output, to } = options;
  checkOptions(options);
  await checkOutput(output, "convert", { inputs: [source] });
  const imported = await importTraces(source, options);
  const report = new RowReport<Raw>();
  for (const [index, trace] of imported.traces.entries()) {
    const log = new RowLog();
    report.add(imported.places[index], rowOf(trace, options, log), log);
  }
  const rows = report.items;
  const rejected = [...imported.rejected, ...report.rejected];
  if (!rows.length) throw faultReport(`As ${to}, ${source}`, faultLines(rejected));
  await writeOutput(output, "convert", (draft) => writeJsonLines(draft, rows));
  return new Conversion({
    source,
    output,
    to,
    formats: imported.formats,
    rows: imported.rows,
    written: rows.length,
    rejected,
    notes: [...imported.notes, ...report.notes],
  });
}

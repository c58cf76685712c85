import { faultReport, TooltutorError } from "../base/errors.ts";
import { isRecord, issuesOf } from "../base/json.ts";
import { type View, Viewable } from "../display/view.ts";
import { traceFaults } from "./check.ts";
import { foreignRow, NULLS_DROPPED } from "./formats/foreign.ts";
import { RowLog } from "./formats/log.ts";
import { ownRow } from "./formats/own.ts";
import { type Format, formatOf, isPreference, isTurn } from "./formats/recognise.ts";
import { TOOL_TRAINER_SEARCH } from "./formats/tool_trainer.ts";
import { faultLines, Findings, type Note, type Rejected, reportView } from "./report.ts";
import { type Raw, someOf, type SourceRow, withoutNulls } from "./row.ts";
import { readSource } from "./source.ts";
import { type ToolSpec, type Trace, traceSchema } from "./trace.ts";

export interface ImportOptions {
  /** For rows that list no tools of their own. */
  tools?: ToolSpec[];
}

const PREFERENCE = "preference data (replies marked as chosen or rejected), not traces";

/** The traces of a file, and an account of every row that is not among them as it stood. */
export class Imported extends Viewable {
  readonly rejected: Rejected[];
  readonly notes: Note[];

  constructor(
    readonly source: string,
    readonly traces: Trace[],
    /** Where each trace stood. */
    readonly places: string[],
    /** The rows of each format, kept or not. */
    readonly formats: Partial<Record<Format, number>>,
    findings: Findings,
  ) {
    super();
    this.rejected = findings.rejected;
    this.notes = findings.notes;
  }

  get rows(): number {
    return this.traces.length + this.rejected.length;
  }

  view(): View {
    const formats = Object.keys(this.formats).join(", ");
    const heading = `${this.source} (${formats}): kept ${this.traces.length} of ${this.rows} rows.`;
    return reportView(heading, this.rejected, this.notes);
  }
}

interface Recognised extends SourceRow {
  raw?: Raw;
  format?: Format;
}

function recognise(row: SourceRow): Recognised {
  if (row.fault) return row;
  const value = Array.isArray(row.value) && row.value.some(isTurn)
    ? { messages: row.value }
    : row.value;
  if (!isRecord(value)) {
    return { ...row, fault: "this is not an object; write one {…} on each line" };
  }
  const raw = withoutNulls(value);
  if (isPreference(raw)) return { ...row, fault: `this is ${PREFERENCE}; remove it` };
  const format = formatOf(raw);
  if (format) return { ...row, raw, format };
  const cure = "question" in raw
    ? "it looks like a question, which `tt generate` makes into a trace"
    : 'a trace has "messages", "conversations", "query" and "answers", or "text"';
  return { ...row, fault: `this is no trace (its keys are: ${someOf(Object.keys(raw))}); ${cure}` };
}

/** A row with no call often shows no format, and is then read like the rows around it. */
function recogniseAll(rows: SourceRow[]): Recognised[] {
  // A log of one run is a bare list of turns.
  const isOneLog = rows.every(({ place, value }) => place.startsWith("item") && isTurn(value));
  const all = (isOneLog ? [{ ...rows[0], value: rows.map(({ value }) => value) }] : rows)
    .map(recognise);
  const marked = all.filter(({ raw, format }) => raw?.messages && format !== "tooltutor");
  const [commonest] = [...Map.groupBy(marked, ({ format }) => format)]
    .sort(([, a], [, b]) => b.length - a.length).map(([format]) => format);
  for (const row of all) {
    if (commonest && row.format === "tooltutor" && row.raw?.messages) row.format = commonest;
  }
  return all;
}

function traceOf({ raw, format, ...row }: Recognised, tools: ToolSpec[], log: RowLog) {
  if (!raw || !format) return log.fault(row.fault!);
  if (row.lostNull) log.note(NULLS_DROPPED);
  const shaped = format === "tooltutor"
    ? ownRow(raw, tools, log)
    : foreignRow(raw, format, tools, log);
  if (log.faults.length) return;
  const { data, error } = traceSchema.safeParse({ id: idAt(row.place), ...shaped });
  for (const fault of data ? traceFaults(data) : issuesOf(error)) log.fault(fault);
  return data;
}

const idAt = (place: string) => place.replaceAll(" ", "-");

/**
 * Reads traces in any format that is known by its shape, from a file or a Hub data set. A row that
 * can't be converted or fails a check is left out and reported. It throws if none is left.
 */
export async function importTraces(source: string, options: ImportOptions = {}): Promise<Imported> {
  if (/\.(csv|tsv)$/i.test(source)) {
    throw new TooltutorError(
      `${source} is a table, which can hold questions but not traces. Use JSON Lines, JSON or Parquet.`,
    );
  }
  const rows = recogniseAll(await readSource(source));
  const formats: Imported["formats"] = {};
  for (const { format } of rows) if (format) formats[format] = (formats[format] ?? 0) + 1;
  if (!Object.keys(formats).length && rows.some(({ fault }) => fault?.includes(PREFERENCE))) {
    throw new TooltutorError(
      `${source} holds ${PREFERENCE}. Pairs of a chosen and a rejected reply are for ` +
        "`tt train --method dpo`; single replies marked good or bad are not read.",
    );
  }
  let { tools = [] } = options;
  if (formats["tool-trainer"] && !tools.some((tool) => tool.function.name === "web_search")) {
    tools = [...tools, TOOL_TRAINER_SEARCH];
  }

  const findings = new Findings();
  const placeOfId = new Map<string, string>();
  const traces: Trace[] = [];
  const places: string[] = [];
  for (const row of rows) {
    const log = new RowLog();
    const trace = traceOf(row, tools, log);
    // Data sets often number each of their parts from the start.
    if (trace && placeOfId.has(trace.id) && !/^tool/.test(row.format!)) {
      log.note("A repeated id is replaced by the row's place", trace.id);
      trace.id = idAt(row.place);
    }
    const first = trace && placeOfId.get(trace.id);
    if (first) log.fault(`the id "${trace.id}" is also on ${first}; give each row its own`);
    else if (trace) placeOfId.set(trace.id, row.place);
    findings.add(row.place, log);
    if (!trace || log.faults.length) continue;
    traces.push(trace);
    places.push(row.place);
  }
  if (!traces.length) throw faultReport(source, faultLines(findings.rejected));
  return new Imported(source, traces, places, formats, findings);
}

import { faultReport, TooltutorError } from "../base/errors.ts";
import { isTable } from "../base/files.ts";
import { isRecord } from "../base/json.ts";
import { type View, Viewable } from "../display/view.ts";
import { traceFaults } from "./check.ts";
import { hasToolList, NULLS_DROPPED } from "./formats/foreign.ts";
import type { RowLog } from "./formats/log.ts";
import { pairOf } from "./formats/pair_row.ts";
import { isPair } from "./formats/pair_sides.ts";
import { type Format, formatOf, hasMarkedReply, isPreference } from "./formats/recognise.ts";
import { spanRows } from "./formats/spans.ts";
import { TOOL_TRAINER_SEARCH } from "./formats/tool_trainer.ts";
import { convertRow } from "./formats/trace_row.ts";
import { isTurn } from "./formats/turn_keys.ts";
import type { Pair } from "./pair.ts";
import { parseRows, type RowContext } from "./read_rows.ts";
import { faultLines, type Note, type Rejected, reportView, type RowReport } from "./report.ts";
import { type Raw, someOf, type SourceRow, withoutNulls } from "./row.ts";
import { sheetTraces } from "./sheet.ts";
import { readSource } from "./source.ts";
import { isConversation, type ToolSpec, type Trace } from "./trace.ts";

export interface ImportOptions {
  /** For rows that list no tools of their own. */
  tools?: ToolSpec[];
}

const PREFERENCE = "preference data (replies marked as chosen or rejected), not traces";

/** Which rows of a file were left out and which were changed. It throws if none was kept. */
abstract class ImportResult<Item> extends Viewable {
  readonly rejected: Rejected[];
  readonly notes: Note[];
  /** The place in the file of each row that was kept. */
  readonly places: string[];

  constructor(readonly source: string, { items, places, rejected, notes }: RowReport<Item>) {
    super();
    if (!items.length) throw faultReport(source, faultLines(rejected));
    this.rejected = rejected;
    this.notes = notes;
    this.places = places;
  }

  get rows(): number {
    return this.places.length + this.rejected.length;
  }

  /** `command` is the one whose `--json` lists what a long view leaves out. */
  protected viewAs(kind: string, command: string): View {
    const heading = `${this.source} (${kind}): kept ${this.places.length} of ${this.rows} rows.`;
    return reportView(heading, this.rejected, this.notes, command);
  }
}

export class Imported extends ImportResult<Trace> {
  readonly traces: Trace[];

  constructor(
    source: string,
    report: RowReport<Trace>,
    /** The number of rows in each format, kept or not. */
    readonly formats: Partial<Record<Format | "sheet", number>>,
  ) {
    super(source, report);
    this.traces = report.items;
  }

  view(): View {
    return this.viewAs(Object.keys(this.formats).join(", "), "tt convert");
  }
}

export class ImportedPairs extends ImportResult<Pair> {
  readonly pairs: Pair[];

  constructor(source: string, report: RowReport<Pair>) {
    super(source, report);
    this.pairs = report.items;
  }

  view(): View {
    return this.viewAs("pairs", "tt inspect");
  }
}

/** A row with the format that it was recognised as, or else with a fault. */
interface TraceRow extends SourceRow {
  format?: Format;
}

const idAt = (place: string) => place.replaceAll(" ", "-");

function recognise(row: SourceRow): TraceRow {
  const isTurnList = Array.isArray(row.value) && row.value.some(isTurn);
  const given = isTurnList ? { messages: row.value } : row.value;
  if (!isRecord(given)) return row;
  const value = withoutNulls(given);
  if (isPreference(value)) return { ...row, fault: `this is ${PREFERENCE}; remove it` };
  const format = formatOf(value);
  if (format) return { ...row, value, format };
  const cure = "question" in value
    ? "it looks like a question, which `tt generate` makes into a trace"
    : 'a trace has "messages", "conversations", "query" and "answers", or "text"';
  const keys = someOf(Object.keys(value));
  return { ...row, fault: `this is no trace (its keys are: ${keys}); ${cure}` };
}

/** A "system" key says too little about a row to decide how the others are read. */
const isOursButForSystem = ({ value, format }: TraceRow) =>
  format === "anthropic" && formatOf({ ...value as Raw, system: undefined }) === "tooltutor";

/** A conversation with no call looks alike in most formats, so it gets the file's commonest. */
function recogniseAll(rows: SourceRow[]): TraceRow[] {
  // The log of a single run is a JSON list of turns, which is one conversation.
  const isOneLog = rows.every(({ place, value }) => place.startsWith("item") && isTurn(value));
  const all = (isOneLog ? [{ ...rows[0], value: rows.map(({ value }) => value) }] : rows)
    .flatMap(spanRows).map(recognise);
  const conversations = all.filter(({ value, format }) => format && (value as Raw).messages);
  const byFormat = Map.groupBy(
    conversations.filter((row) => !isOursButForSystem(row)),
    ({ format }) => format,
  );
  const [commonest] = [...byFormat].filter(([format]) => format !== "tooltutor")
    .sort(([, a], [, b]) => b.length - a.length).map(([format]) => format);
  for (const row of byFormat.get("tooltutor") ?? []) {
    if (commonest && !hasMarkedReply(row.value as Raw)) row.format = commonest;
  }
  return all;
}

function traceOf(
  raw: Raw,
  tools: ToolSpec[],
  log: RowLog,
  { row: { place, format, lostNull }, isTaken }: RowContext<TraceRow>,
): Trace | undefined {
  if (lostNull) log.note(NULLS_DROPPED);
  if (format === "tooltutor" && hasMarkedReply(raw)) {
    log.note('Tags in a reply are learned as text, since the row has an "id" or "metadata"');
  }
  const trace = convertRow(raw, format!, idAt(place), tools, log);
  if (!trace) return;
  for (const fault of traceFaults(trace)) log.fault(fault);
  // Public data sets often restart their ids in each part. In these two formats it is a mistake.
  if (isTaken(trace.id) && format !== "tooltutor" && format !== "tool-trainer") {
    log.note("A repeated id is replaced by the row's place", trace.id);
    trace.id = idAt(place);
  }
  return trace;
}

/**
 * Whether rows with no list and no call were offered `tools`. If only rows that call were, a model
 * would learn to call whenever it sees tools. Where all lists are other ones, no list means none.
 */
function usesDefaultTools(traces: Trace[], tools: ToolSpec[]): boolean {
  const namesOf = (list: ToolSpec[]) => list.map((tool) => tool.function.name).join();
  const lists = traces.map((trace) => namesOf(trace.tools)).filter(Boolean);
  return !lists.length || lists.includes(namesOf(tools));
}

/**
 * Reads traces in any format that is known by its shape, from a file or a Hub data set. A row that
 * can't be converted or fails a check is left out and reported. It throws if none is left.
 */
export async function importTraces(source: string, options: ImportOptions = {}): Promise<Imported> {
  if (isTable(source)) {
    const report = await sheetTraces(source, options.tools ?? []);
    return new Imported(source, report, { sheet: report.items.length + report.rejected.length });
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
  const unlisted: Trace[] = [];
  const report = parseRows(rows, (raw, log, context) => {
    const trace = traceOf(raw, tools, log, context);
    if (trace?.tools.length === 0 && isConversation(trace) && !hasToolList(raw)) {
      unlisted.push(trace);
    }
    return trace;
  });
  if (usesDefaultTools(report.items, tools)) { for (const trace of unlisted) trace.tools = tools; }
  return new Imported(source, report, formats);
}

/** As `importTraces`, for preference pairs. */
export async function importPairs(
  source: string,
  { tools = [] }: ImportOptions = {},
): Promise<ImportedPairs> {
  const rows = await readSource(source);
  if (!rows.some(({ value, fault }) => fault || isPair(value))) {
    throw new TooltutorError(
      `${source} holds no pairs: no row has "chosen" and "rejected". ` +
        "`tt generate --mode preference` makes them from traces or questions.",
    );
  }
  const report = parseRows(rows, (raw, log, { row: { place }, isTaken }) => {
    if (!isPair(raw)) {
      const keys = someOf(Object.keys(raw));
      return log.fault(
        `this is no pair (its keys are: ${keys}); a pair has "chosen" and "rejected"`,
      );
    }
    const pair = pairOf(withoutNulls(raw), idAt(place), tools, log);
    if (!pair || log.faults.length) return;
    // One prompt often has several pairs, all under its id.
    while (isTaken(pair.id)) {
      log.note("A repeated id gets the row's place added");
      pair.id += `-${idAt(place)}`;
    }
    return pair;
  });
  return new ImportedPairs(source, report);
}

/** Traces from a sheet of examples: on each row a request, a tool and its arguments. */
import { basename, extname } from "node:path";
import { TooltutorError } from "../base/errors.ts";
import { isTable } from "../base/files.ts";
import { columnNamed, COLUMNS } from "./columns.ts";
import type { RowLog } from "./formats/log.ts";
import { parseRows } from "./read_rows.ts";
import type { RowReport } from "./report.ts";
import { plainName, someOf, type SourceRow } from "./row.ts";
import { traceWithoutSecrets } from "./secrets.ts";
import {
  callIn,
  noCallFault,
  type Sheet,
  sheetOf,
  toolNamed,
  withoutPlaceholders,
} from "./sheet_calls.ts";
import { readSource } from "./source.ts";
import { findHeader, tableRows } from "./table_rows.ts";
import type { Message, ToolSpec, Trace } from "./trace.ts";

/** What a row with no tool and no reply teaches. */
export const DEFAULT_REPLY = "I can't help with that: none of my tools does it.";
/** Words in the tool's column that say which kind of reply is right. */
const DECISION = /^(ask|decline|answer)$/i;
/** Columns that splitting and evaluation read from a trace's metadata. */
const METADATA = ["topic", "skill", "category", "kind", "answer"];

type Cells = Record<string, string>;

function readTable(source: string): Promise<SourceRow[]> {
  return readSource(source, (name, text) => {
    const header = findHeader(text, COLUMNS.request);
    if (header) return tableRows(name, text, header);
    throw new TooltutorError(
      `${name} has no column named "prompt". Add a header line, such as prompt,tool,arguments.`,
    );
  });
}

const columnsOf = (rows: SourceRow[]) => [...new Set(rows.flatMap((row) => row.columns ?? []))];

/** Whether this is a table with a column of tools. One without holds only questions. */
export async function isSheetOfExamples(source: string): Promise<boolean> {
  return isTable(source) && Boolean(columnNamed(columnsOf(await readTable(source)), COLUMNS.tool));
}

function calling(tool: ToolSpec, cells: Cells, sheet: Sheet, log: RowLog): Message | undefined {
  const { columns } = sheet;
  const call = callIn(cells, tool, sheet, log);
  if (!call) return;
  if (columns.reply && cells[columns.reply]) {
    log.note("A reply beside a call is not learned, as the tool's result is not known");
  }
  return { role: "assistant", content: "", tool_calls: [call] };
}

function replying(named: string, cells: Cells, sheet: Sheet, log: RowLog): Message | undefined {
  const fault = noCallFault(DECISION.test(named) ? "" : named, cells, sheet);
  if (fault) return log.fault(fault);
  const content = cells[sheet.columns.reply ?? ""];
  if (content) return { role: "assistant", content };
  if (/^(ask|answer)$/i.test(named)) {
    return log.fault(`"${named}" needs the words to learn; write them in a column named reply`);
  }
  log.note(`With no tool and no reply, the reply to learn is "${DEFAULT_REPLY}"`);
  return { role: "assistant", content: DEFAULT_REPLY };
}

function traceOf(
  row: Cells,
  ofRequest: string,
  fallbackId: string,
  sheet: Sheet,
  log: RowLog,
): Trace | undefined {
  const { tools, columns, ofArguments } = sheet;
  const { [columns.tool!]: named = "", [ofRequest]: request, ...written } = row;
  if (!request) return log.fault(`its ${ofRequest} is empty; write it, or remove the row`);
  const tool = toolNamed(tools, named);
  const cells = withoutPlaceholders(written, tool, request, log);
  const [system, id = fallbackId] = [columns.system, columns.id].map((name) => cells[name ?? ""]);
  const reply = tool ? calling(tool, cells, sheet, log) : replying(named, cells, sheet, log);
  if (!reply) return;

  const read = [...Object.values(columns), ...ofArguments];
  const metadata: Cells = Object.fromEntries(
    Object.entries(cells).filter(([name]) => !read.includes(name)).map(([name, cell]) => {
      if (METADATA.includes(plainName(name))) return [plainName(name), cell];
      log.note(`The column "${name}" is not learned, and is kept in the metadata`);
      return [name, cell];
    }),
  );
  if (!tool && DECISION.test(named)) metadata.decision = named.toLowerCase();
  const messages: Message[] = [{ role: "user", content: request }, reply];
  if (system) messages.unshift({ role: "system", content: system });
  return traceWithoutSecrets({ id, messages, tools, metadata }, log);
}

/** A trace for each row of CSV, TSV or xlsx. Each is offered all of `tools`. */
export async function sheetTraces(source: string, tools: ToolSpec[]): Promise<RowReport<Trace>> {
  const rows = await readTable(source);
  const request = columnNamed(columnsOf(rows), COLUMNS.request)!;
  const sheet = sheetOf(columnsOf(rows).filter((name) => name !== request), tools);
  if (!sheet.columns.tool && columnsOf(rows).length) {
    throw new TooltutorError(
      `${source} holds questions, not traces: it has no column named "tool" (its columns are: ` +
        `${someOf(columnsOf(rows))}). Add one, or have \`tt generate\` answer the questions.`,
    );
  }
  // With the file's name in its ids, one sheet can be trained on beside another.
  const name = basename(source, extname(source));
  return parseRows(rows, (cells, log, { row: { place } }) => {
    return traceOf(cells as Cells, request, `${name}-${place.replaceAll(" ", "-")}`, sheet, log);
  });
}

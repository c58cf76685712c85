import Papa from "papaparse";
import { TooltutorError } from "../base/errors.ts";
import { lineCounter } from "./json_rows.ts";
import { MAX_ROW_LENGTH, plainName, type SourceRow, TOO_LONG } from "./row.ts";

const MAX_LINES_ABOVE_HEADER = 50;
const QUOTE_IT = 'put the cell in quotes, and write each quote inside it twice ("")';

export interface Header {
  /** Counted from 0. */
  line: number;
  names: string[];
  separator: string;
}

/**
 * The first line that names one of `columns`. The separator is guessed from that line alone, since
 * a title above it would mislead the guess.
 */
export function findHeader(text: string, columns: string[]): Header | undefined {
  const headers = text.split("\n", MAX_LINES_ABOVE_HEADER + 1).map((content, line) => {
    const { data: [cells = []], meta } = Papa.parse(content.slice(0, MAX_ROW_LENGTH));
    const names: string[] = cells.map((cell: string) => cell.trim());
    // With one column, a comma is part of the text.
    return { line, names, separator: names.length > 1 ? meta.delimiter : Papa.UNIT_SEP };
  }).filter(({ names }) => names.some((name) => columns.includes(plainName(name))));
  return headers.find(({ names }) => names.filter(Boolean).length > 1) ?? headers[0];
}

function rowOf(place: string, cells: string[], { names }: Header): SourceRow {
  if (cells.slice(names.length).some(Boolean)) {
    const fault = `it has ${cells.length} cells and the header has ${names.length}; if a cell ` +
      `holds the separator, ${QUOTE_IT}`;
    return { place, fault };
  }
  const filled = cells.map((cell, at) => [names[at] || `column ${at + 1}`, cell]);
  return { place, value: Object.fromEntries(filled.filter(([, cell]) => cell)) };
}

/** The rows of CSV or TSV under its header, as text by column. An empty cell is left out. */
export function tableRows(source: string, text: string, header: Header): SourceRow[] {
  const named = Map.groupBy(header.names.filter(Boolean), plainName);
  const twice = named.values().find((names) => names.length > 1);
  if (twice) {
    throw new TooltutorError(
      `${source}, line ${header.line + 1}: two columns are named "${twice[0]}". Rename one.`,
    );
  }
  const body = text.split("\n").slice(header.line + 1).join("\n");
  const lineAt = lineCounter(body);
  const rows: SourceRow[] = [];
  let start = 0;
  Papa.parse(body, {
    delimiter: header.separator,
    newline: "\n",
    step({ data, errors, meta }: { data: string[]; errors: unknown[]; meta: { cursor: number } }) {
      const place = `line ${header.line + 1 + lineAt(start)}`;
      const cells = data.map((cell) => cell.trim());
      const repeatsHeader = header.names.every((name, at) => name === cells[at]);
      if (errors.length) rows.push({ place, fault: `its quotes don't pair up; ${QUOTE_IT}` });
      else if (meta.cursor - start > MAX_ROW_LENGTH) rows.push({ place, fault: TOO_LONG });
      else if (cells.some(Boolean) && !repeatsHeader) rows.push(rowOf(place, cells, header));
      start = meta.cursor;
    },
  });
  return rows;
}

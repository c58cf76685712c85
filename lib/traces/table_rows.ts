import Papa from "papaparse";
import { TooltutorError } from "../base/errors.ts";
import { columnNamed } from "./columns.ts";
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

/** The index of the first row that names one of `columns`. A title may be such a name, but alone. */
export function headerRowOf(grid: string[][], columns: string[]): number | undefined {
  const found = [...grid.slice(0, MAX_LINES_ABOVE_HEADER + 1).keys()]
    .filter((at) => columnNamed(grid[at], columns));
  return found.find((at) => grid[at].filter(Boolean).length > 1) ?? found[0];
}

/** The separator is guessed from the header alone, since a title above it would mislead the guess. */
export function findHeader(text: string, columns: string[]): Header | undefined {
  const lines = text.split("\n", MAX_LINES_ABOVE_HEADER + 1).map((content, line) => {
    const { data: [cells = []], meta } = Papa.parse(content.slice(0, MAX_ROW_LENGTH));
    const names: string[] = cells.map((cell: string) => cell.trim());
    // With one column, a comma is part of the text.
    return { line, names, separator: names.length > 1 ? meta.delimiter : Papa.UNIT_SEP };
  });
  return lines[headerRowOf(lines.map(({ names }) => names), columns) ?? -1];
}

function checkHeader(place: string, names: string[]): void {
  const twice = Map.groupBy(names.filter(Boolean), plainName).values().find((all) =>
    all.length > 1
  );
  if (twice) throw new TooltutorError(`${place}: two columns are named "${twice[0]}". Rename one.`);
}

/** No row for an empty line, or for one that repeats the header. */
function rowsOf(place: string, cells: string[], names: string[]): SourceRow[] {
  if (!cells.some(Boolean) || names.every((name, at) => name === cells[at])) return [];
  if (cells.slice(names.length).some(Boolean)) {
    const fault = `it has ${cells.length} cells and the header has ${names.length}; if a cell ` +
      `holds the separator, ${QUOTE_IT}`;
    return [{ place, fault }];
  }
  const filled = cells.map((cell, at) => [names[at] || `column ${at + 1}`, cell]);
  return [{ place, columns: names, value: Object.fromEntries(filled.filter(([, cell]) => cell)) }];
}

/** The rows of a worksheet under its header, which is `grid[header]`. */
export function gridRows(source: string, grid: string[][], header: number): SourceRow[] {
  checkHeader(`${source}, row ${header + 1}`, grid[header]);
  return grid.flatMap((cells, at) =>
    at > header ? rowsOf(`row ${at + 1}`, cells, grid[header]) : []
  );
}

/** The rows of CSV or TSV under its header, as text by column. An empty cell is left out. */
export function tableRows(source: string, text: string, header: Header): SourceRow[] {
  checkHeader(`${source}, line ${header.line + 1}`, header.names);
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
      if (errors.length) rows.push({ place, fault: `its quotes don't pair up; ${QUOTE_IT}` });
      else if (meta.cursor - start > MAX_ROW_LENGTH) rows.push({ place, fault: TOO_LONG });
      else rows.push(...rowsOf(place, cells, header.names));
      start = meta.cursor;
    },
  });
  return rows;
}

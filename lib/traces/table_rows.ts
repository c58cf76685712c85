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
  /** In lines, as a name may be wrapped. */
  height: number;
  names: string[];
  separator: string;
}

/** The index of the first row that names one of `columns`. A title may be such a name, but alone. */
export function headerRowOf(grid: string[][], columns: string[]): number | undefined {
  const found = [...grid.slice(0, MAX_LINES_ABOVE_HEADER + 1).keys()]
    .filter((at) => columnNamed(grid[at], columns));
  return found.find((at) => grid[at].filter(Boolean).length > 1) ?? found[0];
}

/** People type a space after a separator, and Papa would then take a cell's quotes for its text. */
function withoutPadding(text: string, separator: string): string {
  const edge = `${RegExp.escape(separator)}|\\n`;
  return text.replace(
    new RegExp(`(?<=^|${edge}) *("[^"]*(?:""[^"]*)*") *(?=$|${edge})`, "g"),
    "$1",
  );
}

/** The first row of `text`, which goes on past a line's end inside quotes. */
function firstRow(text: string): Omit<Header, "line"> {
  const row = text.match(/^(?:[^"\n]*"[^"]*")*[^\n]*/)![0];
  const { delimiter } = Papa.parse(row).meta;
  const { data: [cells = []], errors } = Papa.parse(withoutPadding(row, delimiter), { delimiter });
  // A stray quote must not take in the lines below it.
  if (errors.length && row.includes("\n")) return firstRow(row.split("\n")[0]);
  return {
    height: cells.join("").split("\n").length,
    names: cells.map((cell: string) => cell.trim()),
    // With one column, a comma is part of the text.
    separator: cells.length > 1 ? delimiter : Papa.UNIT_SEP,
  };
}

/** "Question, can I bring a dog?" is no header: questions are above it, or few commas below. */
function isSentence(lines: string[], at: number): boolean {
  const rest = lines.slice(at).filter((line) => line.trim());
  return /^[^,;\t|"]*, [^;\t|"]*$/.test(lines[at]) && !/^\w+(, \w+)+\s*$/.test(lines[at]) &&
    (lines.slice(0, at).some((line) => line.trim().endsWith("?")) ||
      2 * rest.filter((line) => line.includes(",")).length <= rest.length);
}

/** The separator is guessed from the header alone, since a title above it would mislead the guess. */
export function findHeader(text: string, columns: string[]): Header | undefined {
  const lines = text.split("\n", MAX_LINES_ABOVE_HEADER + 1);
  let start = 0;
  const rows = lines.map((content, line) => {
    const row = firstRow(text.slice(start, start + MAX_ROW_LENGTH));
    start += content.length + 1;
    return { ...row, line, names: isSentence(lines, line) ? [] : row.names };
  });
  return rows[headerRowOf(rows.map(({ names }) => names), columns) ?? -1];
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
  const above = header.line + header.height;
  const body = withoutPadding(text.split("\n").slice(above).join("\n"), header.separator);
  const lineAt = lineCounter(body);
  const rows: SourceRow[] = [];
  let start = 0;
  Papa.parse(body, {
    delimiter: header.separator,
    newline: "\n",
    step({ data, errors, meta }: { data: string[]; errors: unknown[]; meta: { cursor: number } }) {
      const place = `line ${above + lineAt(start)}`;
      const cells = data.map((cell) => cell.trim());
      if (errors.length) rows.push({ place, fault: `its quotes don't pair up; ${QUOTE_IT}` });
      else if (meta.cursor - start > MAX_ROW_LENGTH) rows.push({ place, fault: TOO_LONG });
      else rows.push(...rowsOf(place, cells, header.names));
      start = meta.cursor;
    },
  });
  return rows;
}

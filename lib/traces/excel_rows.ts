import { Buffer } from "node:buffer";
import { messageOf, TooltutorError } from "../base/errors.ts";
import { readBytes } from "../base/files.ts";
import { COLUMNS } from "./columns.ts";
import type { SourceRow } from "./row.ts";
import { gridRows, headerRowOf } from "./table_rows.ts";

/** A workbook is compressed, and is held in memory unpacked. */
const MAX_WORKBOOK_BYTES = 20e6;

/** A cell as text, so that it is typed by its tool's schema as a cell of CSV is. */
function textOf(cell: unknown): string {
  // Excel shows 15 digits, which hides the rounding errors of its formulas.
  if (typeof cell === "number" && cell % 1) return String(Number(cell.toPrecision(15)));
  if (!(cell instanceof Date)) return String(cell ?? "").trim();
  const [day, time] = new Date(Math.round(cell.getTime() / 1000) * 1000).toISOString().split(
    /[T.]/,
  );
  // A time alone is stored as a moment of Excel's day zero.
  if (day < "1900") return time.replace(/:00$/, "");
  return time === "00:00:00" ? day : `${day}T${time}`;
}

/** The rows of the one worksheet that has a column of requests. Others may hold notes. */
export async function excelRows(source: string, path: string): Promise<SourceRow[]> {
  const { default: readWorkbook } = await import("read-excel-file/node");
  const bytes = Buffer.from(await readBytes(path, MAX_WORKBOOK_BYTES));
  const worksheets = await readWorkbook(bytes).catch((error) => {
    throw new TooltutorError(
      `${source} can't be read as an Excel workbook (${messageOf(error)}). Save it again as ` +
        ".xlsx with no password, or as CSV in UTF-8.",
    );
  });
  const tables = worksheets.flatMap(({ sheet, data }) => {
    const grid = data.map((cells) => cells.map(textOf));
    const header = headerRowOf(grid, COLUMNS.request);
    return header === undefined ? [] : [{ sheet, grid, header }];
  });
  if (tables.length === 1) return gridRows(source, tables[0].grid, tables[0].header);
  throw new TooltutorError(
    tables.length
      ? `${source} has requests on several worksheets: ${tables.map((t) => t.sheet).join(", ")}. ` +
        "Save each as a file of its own, or move the rows to one."
      : `${source} has no column named "question" or "prompt". Add a header row that names it.`,
  );
}

import { existsSync } from "node:fs";
import { extname } from "node:path";
import { TooltutorError } from "../base/errors.ts";
import { readText } from "../base/files.ts";
import { fetchDataset } from "../runtime/hub_dataset.ts";
import { excelRows } from "./excel_rows.ts";
import { jsonRows } from "./json_rows.ts";
import { parquetRows } from "./parquet_rows.ts";
import { MAX_FILE_BYTES, type SourceRow } from "./row.ts";

const PACKED = /^\.(xlsx?|ods|numbers|docx?|pdf|zip|gz|zst|bz2|arrow)$/;

/** Reads a text that is not JSON, or returns undefined to have it reported as faulty JSON. */
export type TextReader = (name: string, text: string) => SourceRow[] | undefined;

/** Whether this names a data set on the Hugging Face Hub, and not a path. */
export function isHubSource(source: string): boolean {
  return /^hf:\/\//i.test(source);
}

async function fileRows(name: string, path: string, readOther?: TextReader): Promise<SourceRow[]> {
  const extension = extname(name).toLowerCase();
  if (existsSync(path) && isParquet(name)) return parquetRows(name, path);
  if (readOther && isExcel(name)) return excelRows(name, path);
  if (PACKED.test(extension)) {
    throw new TooltutorError(
      `${name}: ${extension} files are not read. Unpack it, or save it as JSON Lines or, for ` +
        "questions and examples, as CSV in UTF-8.",
    );
  }
  // Files joined with `cat` have a byte-order mark at the start of each part.
  const text = (await readText(path, MAX_FILE_BYTES)).replace(/\r\n?/g, "\n")
    .replaceAll("\n\uFEFF", "\n");
  if (/^\s*```/.test(text)) {
    throw new TooltutorError(
      `${name} is inside a Markdown code fence. Remove the lines of \`\`\`.`,
    );
  }
  const isJson = /^\.(json|jsonl|ndjson)$/.test(extension) || /^\s*(\[\s*)?\{\s*"/.test(text);
  return (isJson ? undefined : readOther?.(name, text)) ?? jsonRows(name, text);
}

export function isParquet(name: string): boolean {
  return /\.(parquet|pq)$/i.test(name);
}

export const isExcel = (name: string): boolean => /\.xlsx$/i.test(name);

async function hubRows(source: string, readOther?: TextReader): Promise<SourceRow[]> {
  const files = await fetchDataset(source, MAX_FILE_BYTES);
  const parts: SourceRow[][] = [];
  for (const { name, path } of files) {
    const rows = await fileRows(name, path, readOther);
    const named = (row: SourceRow) => ({ ...row, place: `${name} ${row.place}` });
    parts.push(files.length > 1 ? rows.map(named) : rows);
  }
  return parts.flat();
}

/** Every row of a file or a Hub data set. It throws if there is none. */
export async function readSource(source: string, readOther?: TextReader): Promise<SourceRow[]> {
  const rows =
    await (isHubSource(source) ? hubRows(source, readOther) : fileRows(source, source, readOther));
  if (!rows.length) throw new TooltutorError(`${source} has no rows. Write one on each line.`);
  return rows;
}

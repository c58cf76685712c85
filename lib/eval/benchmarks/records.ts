/** A publisher's file as checked records, whether it is CSV, JSON Lines, JSON or Parquet. */
import { TooltutorError } from "../../base/errors.ts";
import { issuesOf } from "../../base/json.ts";
import { parseRows } from "../../traces/read_rows.ts";
import { faultLines } from "../../traces/report.ts";
import { plainName } from "../../traces/row.ts";
import { readSource } from "../../traces/source.ts";
import { findHeader, tableRows } from "../../traces/table_rows.ts";
import { z } from "zod";

const MAX_LISTED_FAULTS = 20;

/** A cell that must be filled. A spreadsheet or JSON may hold an answer as a number. */
export const textCell = z.union([z.string().trim().min(1, "it is empty"), z.number()], {
  error: "it is missing or not text; fill it in",
}).transform(String);

export interface Layout<Shape extends z.ZodRawShape, Row> {
  columns: Shape;
  /** Whether messages must not quote the file. */
  secret?: boolean;
  /** Reads a row of JSON in place of `JSON.parse`. */
  parseJson?(json: string): unknown;
  /** Throws a TooltutorError to say what is wrong with the record. */
  rowOf(record: z.output<z.ZodObject<Shape>>, index: number): Row;
}

/** Every row, or an error with the faults by line. Names match in any case and spacing. */
export async function readRecords<Shape extends z.ZodRawShape, Row extends { id: string }>(
  path: string,
  { columns, secret, parseJson, rowOf }: Layout<Shape, Row>,
): Promise<Row[]> {
  const names = new Map(Object.keys(columns).map((name) => [plainName(name), name]));
  const source = await readSource(path, (name, text) => {
    const header = findHeader(text, [...names.keys()]);
    if (header) return tableRows(name, text, header);
    throw new TooltutorError(
      `${name} has no header with the columns ${[...names.values()].join(", ")}. ` +
        "Give the file as its publisher has it.",
    );
  });
  const schema = z.object(columns);
  const { items, rejected } = parseRows(source, (raw, log, { row: { json }, index }) => {
    const cells = Object.entries(json && parseJson?.(json) || raw)
      .map(([key, cell]) => [names.get(plainName(key)), cell]);
    try {
      return rowOf(schema.parse(Object.fromEntries(cells)), index);
    } catch (error) {
      if (error instanceof z.ZodError) return log.fault(issuesOf(error).join("; "));
      if (error instanceof TooltutorError) return log.fault(error.message);
      throw error;
    }
  });
  if (!rejected.length) return items;
  // The JSON parser's own message quotes the text around the fault.
  const faults = faultLines(rejected).map((line) =>
    secret ? line.replace(/JSON \(.*\)/s, "JSON") : line
  );
  throw new TooltutorError([
    `${path} can't be read as this benchmark. Mend it, or get the publisher's file again:`,
    ...faults.slice(0, MAX_LISTED_FAULTS),
    ...faults.length > MAX_LISTED_FAULTS ? [`and ${faults.length - MAX_LISTED_FAULTS} more`] : [],
  ].join("\n  "));
}

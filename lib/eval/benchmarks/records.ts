/** A publisher's file as checked records, whether it is CSV, JSON Lines, JSON or Parquet. */
import { z } from "zod";
import { TooltutorError } from "../../base/errors.ts";
import { isRecord, issuesOf } from "../../base/json.ts";
import { plainName } from "../../traces/row.ts";
import { readSource } from "../../traces/source.ts";
import { findHeader, tableRows } from "../../traces/table_rows.ts";

const MAX_LISTED_FAULTS = 20;

/** A cell that must be filled. A spreadsheet or JSON may hold an answer as a number. */
export const textCell = z.union([z.string().trim().min(1, "it is empty"), z.number()], {
  error: "it is missing or not text; fill it in",
}).transform(String);

export interface Layout<Shape extends z.ZodRawShape, Row> {
  columns: Shape;
  /** Whether messages must not quote the file. */
  secret?: boolean;
  /** Throws a TooltutorError to say what is wrong with the record. */
  rowOf(record: z.output<z.ZodObject<Shape>>, index: number): Row;
}

export function refuseFaults(path: string, faults: string[]): void {
  if (!faults.length) return;
  const rest = faults.length - MAX_LISTED_FAULTS;
  throw new TooltutorError([
    `${path} can't be read as this benchmark. Mend it, or get the publisher's file again:`,
    ...faults.slice(0, MAX_LISTED_FAULTS),
    ...rest > 0 ? [`and ${rest} more`] : [],
  ].join("\n  "));
}

/** Every row, or an error with the faults by line. Names match in any case and spacing. */
export async function readRecords<Shape extends z.ZodRawShape, Row extends { id: string }>(
  path: string,
  { columns, secret, rowOf }: Layout<Shape, Row>,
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
  const faults: string[] = [];
  const placeOfId = new Map<string, string>();
  const rows = source.flatMap(({ place, value, fault }, index) => {
    try {
      // The parser's own words quote the text around the fault.
      if (fault) throw new TooltutorError(secret ? fault.replace(/JSON \(.*\)/s, "JSON") : fault);
      if (!isRecord(value)) throw new TooltutorError("this is not an object");
      const cells = Object.entries(value).map(([key, cell]) => [names.get(plainName(key)), cell]);
      const row = rowOf(schema.parse(Object.fromEntries(cells)), index);
      const first = placeOfId.get(row.id);
      if (first) throw new TooltutorError(`the id "${row.id}" is also on ${first}`);
      placeOfId.set(row.id, place);
      return [row];
    } catch (error) {
      if (error instanceof z.ZodError) faults.push(`${place}: ${issuesOf(error).join("; ")}`);
      else if (error instanceof TooltutorError) faults.push(`${place}: ${error.message}`);
      else throw error;
      return [];
    }
  });
  refuseFaults(path, faults);
  return rows;
}

import { messageOf, TooltutorError } from "../base/errors.ts";
import { jsonRow, MAX_FILE_BYTES, type SourceRow } from "./row.ts";

/** A cell of Parquet's JSON type. Its nulls were written on purpose, so they are kept. */
class JsonCell {
  constructor(readonly json: string) {}
}

/**
 * Writes a row as JSON text, so that it gets the same limits and checks as any other. Parquet gives
 * every row of a struct column all the keys that any row uses, filled with null. Those can't be
 * told from a real null, so all null keys are dropped.
 */
function jsonOf(value: unknown, onNull: () => void, inArguments = false): string {
  if (value instanceof JsonCell) return value.json;
  if (typeof value === "bigint") return String(value);
  if (value instanceof Uint8Array) return JSON.stringify(`(${value.length} bytes)`);
  if (typeof value !== "object" || !value || value instanceof Date) {
    return JSON.stringify(value ?? null);
  }
  if (Array.isArray(value)) return `[${value.map((part) => jsonOf(part, onNull, inArguments))}]`;
  const members = Object.entries(value).flatMap(([key, part]) => {
    if (part == null && inArguments) onNull();
    const inside = inArguments || key === "arguments" || key === "input";
    return part == null ? [] : [`${JSON.stringify(key)}:${jsonOf(part, onNull, inside)}`];
  });
  return `{${members}}`;
}

export async function parquetRows(source: string, path: string): Promise<SourceRow[]> {
  // Loaded late, so that no other command waits for the decompressors.
  const { asyncBufferFromFile, parquetMetadataAsync, parquetReadObjects } = await import(
    "hyparquet"
  );
  const { compressors } = await import("hyparquet-compressors");
  const parsers = {
    jsonFromBytes: (bytes?: Uint8Array) => bytes && new JsonCell(new TextDecoder().decode(bytes)),
  };
  const tooLarge = new TooltutorError(
    `${source} unpacks to over the limit of ${MAX_FILE_BYTES / 1e6} MB. Split it.`,
  );
  try {
    const file = await asyncBufferFromFile(path);
    const { row_groups: groups } = await parquetMetadataAsync(file);
    const bytes = groups.reduce((sum, group) => sum + Number(group.total_byte_size), 0);
    if (bytes > MAX_FILE_BYTES) throw tooLarge;
    // A value that rows repeat is stored once, so the stated size can be far under the true one.
    let room = MAX_FILE_BYTES;
    return (await parquetReadObjects({ file, compressors, parsers })).map((cells, index) => {
      let lostNull = false;
      const json = jsonOf(cells, () => lostNull = true);
      if ((room -= json.length) < 0) throw tooLarge;
      return { ...jsonRow(`row ${index + 1}`, json), lostNull };
    });
  } catch (error) {
    if (error instanceof TooltutorError) throw error;
    throw new TooltutorError(
      `${source} can't be read as Parquet (${messageOf(error)}). Save or download it again.`,
    );
  }
}

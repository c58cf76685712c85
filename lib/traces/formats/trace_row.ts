import { issuesOf } from "../../base/json.ts";
import type { Raw } from "../row.ts";
import { type ToolSpec, type Trace, traceSchema } from "../trace.ts";
import { foreignRow } from "./foreign.ts";
import type { RowLog } from "./log.ts";
import { ownRow } from "./own.ts";
import type { Format } from "./recognise.ts";

/** Makes a trace from a row of a known format. `id` and `tools` are used if the row has none. */
export function convertRow(
  raw: Raw,
  format: Format,
  id: string,
  tools: ToolSpec[],
  log: RowLog,
): Trace | undefined {
  const row = format === "tooltutor"
    ? ownRow(raw, tools, log)
    : foreignRow(raw, format, tools, log);
  if (log.faults.length) return;
  const { data, error } = traceSchema.safeParse({ id, ...row });
  for (const fault of error ? issuesOf(error) : []) log.fault(fault);
  return data;
}

import { issuesOf } from "../../base/json.ts";
import type { Raw } from "../row.ts";
import { traceWithoutSecrets } from "../secrets.ts";
import { isCorrection, type ToolSpec, type Trace, traceSchema } from "../trace.ts";
import { foreignRow } from "./foreign.ts";
import type { RowLog } from "./log.ts";
import { ownRow } from "./own.ts";
import type { Format } from "./recognise.ts";

/** A correction's earlier replies are the model's own. Unless they have a weight, it is 0. */
function withCorrectionWeights(trace: Trace): Trace {
  if (!isCorrection(trace)) return trace;
  const messages = trace.messages.map((message, at, all) =>
    message.role === "assistant" && at < all.length - 1
      ? { ...message, weight: message.weight ?? 0 }
      : message
  );
  return { ...trace, messages };
}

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
  return data && withCorrectionWeights(traceWithoutSecrets(data, log));
}

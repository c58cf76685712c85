/** Takes many questions through a tracer at once, and tells a bad row from a bad run. */
import pMap from "p-map";
import { UnusableReply } from "../agents/stages.ts";
import { messageOf, TooltutorError } from "../base/errors.ts";
import { CapReached } from "../requests/meter.ts";
import { OutageWatch } from "../requests/outage.ts";
import { CacheMiss, RecordedFailure } from "../requests/recorder.ts";
import { ServiceError } from "../requests/retry.ts";
import type { Question } from "../traces/questions.ts";
import type { Trace } from "../traces/trace.ts";
import type { Filters, Removal } from "./filters.ts";
import type { Mode, Output, Rejection } from "./output.ts";
import type { Tracer } from "./tracer.ts";

export interface RowsOptions {
  input: string;
  concurrency: number;
  /** Aborts the requests in flight. */
  halt: AbortController;
  keep(trace: Trace): void;
  reject(rejection: Rejection): void;
}

export const rejectionOf = ({ id, place, question }: Question) => ({ id, place, question });

/** The questions to ask, and those that a filter spares the teacher. */
export function chooseRows<Row extends Question>(
  rows: Row[],
  sift: (row: Row) => Removal | undefined,
  output: Output,
  mode: Mode,
  limit = Infinity,
): { asked: Row[]; spared: Rejection[] } {
  const asked: Row[] = [];
  const spared: Rejection[] = [];
  for (const [at, row] of rows.entries()) {
    if ((mode === "resume" ? asked.length + spared.length : at) >= limit) break;
    // Rows that are done pass here too, so that a later twin of one is still found.
    const removal = sift(row);
    if (output.has(row.id)) continue;
    if (removal) spared.push({ ...rejectionOf(row), ...removal });
    else asked.push(row);
  }
  return { asked, spared };
}

/** The error that ended a run, with what the run left. */
export function stopped(error: unknown, left: string): unknown {
  const message = `${messageOf(error)}\n${left}`;
  if (error instanceof DOMException) return new DOMException(message, error.name);
  return error instanceof TooltutorError ? new TooltutorError(message) : error;
}

function missed(error: CacheMiss, { id, place }: Question, input: string): TooltutorError {
  return new TooltutorError(
    `${input}, ${place} (id ${id}): ${error.message}. Replay with the config, prompts and flags ` +
      "that wrote the cache, or let `tt generate` fetch what it lacks.",
  );
}

/** Gives the error that ended the run early, if one did. */
export async function eachRow<Row extends Question>(
  rows: Row[],
  signal: AbortSignal,
  work: (row: Row) => Promise<void>,
  { input, concurrency, halt, reject }: Omit<RowsOptions, "keep">,
): Promise<unknown> {
  let ending: unknown;
  const outage = new OutageWatch();

  const fail = (row: Question, error: unknown) => {
    if (error instanceof UnusableReply) {
      return reject({ ...rejectionOf(row), filter: "unusable_reply", reason: error.message });
    }
    if (!(error instanceof ServiceError) || error.scope === "account") throw error;
    const retry = error.scope === "attempt";
    reject({ ...rejectionOf(row), filter: "failed", reason: error.message, retry });
    if (!(error instanceof RecordedFailure)) outage.failed(error);
  };

  const attempt = (row: Row) =>
    work(row).then(() => outage.succeeded(), (error) => {
      signal.throwIfAborted();
      fail(row, error);
    });

  await pMap(rows, async (row) => {
    if (ending || signal.aborted) return;
    await attempt(row).catch((error) => {
      ending ??= error instanceof CacheMiss ? missed(error, row, input) : error;
      // At the cap, the calls in flight are within it, and their replies are worth keeping.
      if (!(error instanceof CapReached)) halt.abort(ending);
    });
  }, { concurrency });
  return ending ?? signal.reason;
}

/** `eachRow`, to write a trace and filter it. */
export function traceRows(
  rows: Question[],
  tracer: Tracer,
  filters: Filters,
  options: RowsOptions,
): Promise<unknown> {
  return eachRow(rows, tracer.client.signal, async (row) => {
    const trace = await tracer.trace(row);
    const removal = filters.onTrace(trace);
    if (removal) options.reject({ ...rejectionOf(row), ...removal, trace });
    else options.keep(trace);
  }, options);
}

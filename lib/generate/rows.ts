/** Takes many questions through a tracer at once, and tells a bad row from a bad run. */
import pMap from "p-map";
import { UnusableReply } from "../agents/stages.ts";
import { TooltutorError } from "../config/errors.ts";
import { ServiceError } from "../runtime/requests.ts";
import type { Question } from "../traces/questions.ts";
import type { Trace } from "../traces/trace.ts";
import type { Filters } from "./filters.ts";
import { CapReached } from "./meter.ts";
import type { Rejection } from "./output.ts";
import { CacheMiss, RecordedFailure } from "./recorder.ts";
import type { Tracer } from "./tracer.ts";

/** After so many rows in a row have used up their retries, the service is taken to be down. */
const MAX_FAILURES_IN_A_ROW = 8;

export interface RowsOptions {
  input: string;
  concurrency: number;
  /** Aborts the requests in flight. */
  halt: AbortController;
  keep(trace: Trace): void;
  reject(rejection: Rejection): void;
}

export const rejectionOf = ({ id, place, question }: Question) => ({ id, place, question });

function missed(error: CacheMiss, { id, place }: Question, input: string): TooltutorError {
  return new TooltutorError(
    `${input}, ${place} (id ${id}): ${error.message}. Replay with the config, prompts and flags ` +
      "that wrote the cache, or let `tt generate` fetch what it lacks.",
  );
}

/** Gives the error that ended the run early, if one did. */
export async function traceRows(
  rows: Question[],
  tracer: Tracer,
  filters: Filters,
  { input, concurrency, halt, keep, reject }: RowsOptions,
): Promise<unknown> {
  const { signal } = tracer.link;
  let ending: unknown;
  let failuresInARow = 0;

  const fail = (row: Question, error: unknown) => {
    if (error instanceof UnusableReply) {
      return reject({ ...rejectionOf(row), filter: "unusable_reply", reason: error.message });
    }
    if (!(error instanceof ServiceError) || error.reach === "account") throw error;
    const retry = error.reach === "attempt";
    reject({ ...rejectionOf(row), filter: "failed", reason: error.message, retry });
    if (!retry || error instanceof RecordedFailure) return;
    if (++failuresInARow < MAX_FAILURES_IN_A_ROW) return;
    throw new TooltutorError(`${failuresInARow} rows in a row have failed. ${error.message}`);
  };

  const traceRow = async (row: Question) => {
    const trace = await tracer.trace(row).catch((error) => {
      signal.throwIfAborted();
      fail(row, error);
    });
    if (!trace) return;
    failuresInARow = 0;
    const removal = filters.onTrace(trace);
    if (removal) reject({ ...rejectionOf(row), ...removal, trace });
    else keep(trace);
  };

  await pMap(rows, async (row) => {
    if (ending || signal.aborted) return;
    await traceRow(row).catch((error) => {
      ending ??= error instanceof CacheMiss ? missed(error, row, input) : error;
      // At the cap, the calls in flight are within it, and their replies are worth keeping.
      if (!(error instanceof CapReached)) halt.abort(ending);
    });
  }, { concurrency });
  return ending ?? signal.reason;
}

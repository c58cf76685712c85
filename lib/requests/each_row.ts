/** Works through many rows at once, and tells a bad row from a service that is down. */
import pMap from "p-map";
import { messageOf, TooltutorError } from "../base/errors.ts";
import type { RequestClient } from "./client.ts";
import { CapReached } from "./meter.ts";
import { RecordedFailure, ToolFailure } from "./recorder.ts";
import { ServiceError } from "./retry.ts";

const MAX_FAILURES_IN_A_ROW = 8;

export interface EachRowOptions<Row> {
  client: RequestClient;
  concurrency: number;
  /** Told of a row that a service failed or refused. The other rows go on. */
  onFailure(row: Row, error: ServiceError): void;
}

/** Waits for every row that began, then returns the error that ended the run early, if any. */
export async function eachRow<Row>(
  rows: Row[],
  work: (row: Row) => Promise<void>,
  { client, concurrency, onFailure }: EachRowOptions<Row>,
): Promise<unknown> {
  let fatalError: unknown;
  let failures = 0;

  async function attempt(row: Row): Promise<void> {
    try {
      await work(row);
      failures = 0;
    } catch (error) {
      client.signal.throwIfAborted();
      if (!(error instanceof ServiceError) || error.scope === "account") throw error;
      onFailure(row, error);
      if (error instanceof RecordedFailure || error instanceof ToolFailure) return;
      if (error.scope === "attempt" && ++failures >= MAX_FAILURES_IN_A_ROW) {
        throw new TooltutorError(`${failures} rows in a row have failed. ${error.message}`);
      }
    }
  }

  await pMap(rows, async (row) => {
    if (fatalError || client.signal.aborted) return;
    await attempt(row).catch((error) => {
      fatalError ??= error;
      // At the spending cap, calls in flight are left to finish, since their cost is reserved.
      if (!(error instanceof CapReached)) client.abort(fatalError);
    });
  }, { concurrency });
  return fatalError ?? client.signal.reason;
}

/** The error that ended a run, followed by a line on what the run has kept. */
export function withKept(error: unknown, kept: string): unknown {
  const message = `${messageOf(error)}\n${kept}`;
  if (error instanceof DOMException) return new DOMException(message, error.name);
  return error instanceof TooltutorError ? new TooltutorError(message) : error;
}

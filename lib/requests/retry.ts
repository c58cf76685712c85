/** What every web service has in common: faults that pass or don't, retries, and a rate limit. */
import { setTimeout as sleep } from "node:timers/promises";
import pRetry from "p-retry";
import pThrottle from "p-throttle";
import { TooltutorError } from "../base/errors.ts";

const FIRST_WAIT_MS = 200;
const LONGEST_WAIT_MS = 60_000;

/** What a fault spoils: this attempt, this request however often it is sent, or every request. */
export type FaultScope = "attempt" | "request" | "account";

export class ServiceError extends TooltutorError {
  constructor(message: string, readonly scope: FaultScope, readonly retryAfterMs?: number) {
    super(message);
  }
}

export function scopeOfStatus(status: number): FaultScope {
  if ([408, 409, 429].includes(status) || status >= 500) return "attempt";
  return [401, 402, 403, 404].includes(status) ? "account" : "request";
}

/** How long the server asks us to wait, if it says. */
export function retryAfterMs(headers?: Headers): number | undefined {
  const after = headers?.get("retry-after") ?? "";
  const inMs = parseFloat(headers?.get("retry-after-ms") ?? "");
  return [inMs, Number(after || NaN) * 1000, Date.parse(after) - Date.now()].find((ms) => ms >= 0);
}

/** Sends again after a fault that may pass, waiting as long as the server asks or ever longer. */
export function withRetries<T>(
  send: () => Promise<T>,
  retries: number,
  signal?: AbortSignal,
): Promise<T> {
  return pRetry(send, {
    retries,
    signal,
    minTimeout: FIRST_WAIT_MS,
    maxTimeout: LONGEST_WAIT_MS,
    randomize: true,
    async shouldRetry({ error, retryDelay }) {
      if (!(error instanceof ServiceError) || error.scope !== "attempt") return false;
      const asked = Math.min(error.retryAfterMs ?? 0, LONGEST_WAIT_MS);
      if (asked > retryDelay) await sleep(asked - retryDelay, undefined, { signal });
      return true;
    },
  });
}

/** Gives a function to await before each request. Requests are spread evenly, not sent in bursts. */
export function pacer(perMinute: number | null, signal?: AbortSignal): () => unknown {
  if (!perMinute) return () => {};
  return pThrottle({ limit: 1, interval: 60_000 / perMinute, strict: true, signal })(() => {});
}

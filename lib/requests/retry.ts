/** Errors of web services, the one way to retry them, and a rate limit. */
import delay from "delay";
import pRetry from "p-retry";
import pThrottle from "p-throttle";
import { TooltutorError } from "../base/errors.ts";

const FIRST_WAIT_MS = 200;
const LONGEST_WAIT_MS = 60_000;

/**
 * How far a failure reaches. "attempt": it is temporary, so a retry may work. "request": this
 * request will always fail, as when its prompt is too long. "account": all will, as with a bad key.
 */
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

/**
 * Sends again after a temporary error, with exponential backoff or the longer wait that the server
 * asks for. `mayRepeat` can forbid a retry, as when part of a streamed reply has been shown.
 */
export function withRetries<T>(
  send: () => Promise<T>,
  retries: number,
  signal?: AbortSignal,
  mayRepeat: () => boolean = () => true,
): Promise<T> {
  return pRetry(send, {
    retries,
    signal,
    minTimeout: FIRST_WAIT_MS,
    maxTimeout: LONGEST_WAIT_MS,
    randomize: true,
    async shouldRetry({ error, retryDelay }) {
      if (!(error instanceof ServiceError) || error.scope !== "attempt" || !mayRepeat()) {
        return false;
      }
      const asked = Math.min(error.retryAfterMs ?? 0, LONGEST_WAIT_MS);
      // p-retry adds its own delay after this, and throws the signal's reason if it has aborted.
      if (asked > retryDelay) await delay(asked - retryDelay, { signal }).catch(() => {});
      return true;
    },
  });
}

/** Gives a function to await before each request. Requests are spread evenly, not sent in bursts. */
export function pacer(perMinute: number | null, signal?: AbortSignal): () => unknown {
  if (!perMinute) return () => {};
  return pThrottle({ limit: 1, interval: 60_000 / perMinute, strict: true, signal })(() => {});
}

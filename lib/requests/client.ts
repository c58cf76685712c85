import type { Entry } from "./cache.ts";
import { type Bill, type CallKind, Meter } from "./meter.ts";
import type { Recorder } from "./recorder.ts";
import { withRetries } from "./retry.ts";

export interface RequestLimits {
  /** In dollars. */
  max_cost: number | null;
  retries: number;
}

/** A request that may cost money. */
export interface PaidCall<T> {
  kind: CallKind;
  /** The most that it should cost, in dollars. */
  maxCost: number;
  /** Waits until the rate limit allows an attempt. */
  waitForRateLimit(): unknown;
  send(): Promise<T>;
  bill(reply: T): Bill;
}

/** Every request of one run: the cache first, then the spending cap, retries and the rate limit. */
export class RequestClient {
  readonly meter: Meter;
  /** Aborts on Stop, and when `abort` is called. */
  readonly signal: AbortSignal;
  readonly #aborter = new AbortController();

  constructor(readonly recorder: Recorder, readonly limits: RequestLimits, stop: AbortSignal) {
    this.meter = new Meter(limits.max_cost);
    this.signal = AbortSignal.any([stop, this.#aborter.signal]);
  }

  abort(reason: unknown): void {
    this.#aborter.abort(reason);
  }

  /** `what` describes the reply in error messages. Pass `recorder` to use a different cache. */
  fetch<T>(entry: Entry, what: string, paid: PaidCall<T>, recorder = this.recorder): Promise<T> {
    const { kind, maxCost, waitForRateLimit, send, bill } = paid;
    const attempt = async () => (await waitForRateLimit(), await send());
    const call = () => withRetries(attempt, this.limits.retries, this.signal);
    return recorder.through(entry, what, () => this.meter.pay(kind, maxCost, call, bill));
  }
}

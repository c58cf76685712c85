import type { Entry } from "./cache.ts";
import type { Bill, Meter, Payee } from "./meter.ts";
import type { Recorder } from "./recorder.ts";
import { withRetries } from "./retry.ts";

/** A request that may cost money. */
export interface PaidCall<T> {
  payee: Payee;
  /** The most that it should cost, in dollars. */
  most: number;
  /** Waits until the rate limit allows an attempt. */
  turn(): unknown;
  send(): Promise<T>;
  bill(reply: T): Bill;
}

/** A run's way to the outside: the cache first, then the cap, the retries and the rate limit. */
export class RequestClient {
  constructor(
    readonly recorder: Recorder,
    readonly meter: Meter,
    readonly retries: number,
    readonly signal: AbortSignal,
  ) {}

  fetch<T>(entry: Entry, what: string, { payee, most, turn, send, bill }: PaidCall<T>): Promise<T> {
    const attempt = async () => (await turn(), await send());
    const call = () => withRetries(attempt, this.retries, this.signal);
    return this.recorder.through(entry, what, () => this.meter.pay(payee, most, call, bill));
  }
}

import { TooltutorError } from "../base/errors.ts";
import { ServiceError } from "./retry.ts";

const MAX_FAILURES_IN_A_ROW = 8;

/** Tells a service that is down from a bad row: so many in a row have used up their retries. */
export class OutageWatch {
  #failures = 0;

  succeeded(): void {
    this.#failures = 0;
  }

  /** Throws if this failure is one too many. */
  failed(error: unknown): void {
    const mayPass = error instanceof ServiceError && error.scope === "attempt";
    if (!mayPass || ++this.#failures < MAX_FAILURES_IN_A_ROW) return;
    throw new TooltutorError(`${this.#failures} rows in a row have failed. ${error.message}`);
  }

  async over<T>(work: Promise<T>): Promise<T> {
    try {
      const result = await work;
      this.succeeded();
      return result;
    } catch (error) {
      this.failed(error);
      throw error;
    }
  }
}

import { TooltutorError } from "../config/errors.ts";
import { ServiceError } from "../runtime/requests.ts";

const MAX_FAILURES_IN_A_ROW = 8;

/** Tells a service that is down from a bad row: so many in a row have used up their retries. */
export class OutageWatch {
  #failures = 0;

  async over<T>(work: Promise<T>): Promise<T> {
    try {
      const result = await work;
      this.#failures = 0;
      return result;
    } catch (error) {
      const mayPass = error instanceof ServiceError && error.reach === "attempt";
      if (!mayPass || ++this.#failures < MAX_FAILURES_IN_A_ROW) throw error;
      throw new TooltutorError(`${this.#failures} rows in a row have failed. ${error.message}`);
    }
  }
}

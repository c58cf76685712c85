import { LRUCache } from "lru-cache";

/** Far more than the number of turns in all the tool loops that run at one time. */
const MAX_TURNS = 4096;

type Calls = { id?: string }[];
const keyOf = (calls: Calls) => calls.map((call) => call.id).join(" ");

/**
 * A service wants its sealed reasoning sent back with the calls that followed it. Our messages have
 * no field for reasoning, so those turns are kept here in the service's form, by their calls' ids.
 */
export class ReasoningTurns<Part> {
  readonly #turns = new LRUCache<string, Part[]>({ max: MAX_TURNS });

  get(calls: Calls): Part[] | undefined {
    return this.#turns.get(keyOf(calls));
  }

  set(calls: Calls, parts: Part[]): void {
    if (calls.length) this.#turns.set(keyOf(calls), parts);
  }
}

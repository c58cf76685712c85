import { TooltutorError } from "../base/errors.ts";
import { count, dollars } from "../display/format.ts";

export class CapReached extends TooltutorError {}

export interface Spending {
  modelCalls: number;
  searches: number;
  inputTokens: number;
  outputTokens: number;
  dollars: number;
}

export type CallKind = "modelCalls" | "searches";
export type Bill =
  & Pick<Spending, "dollars">
  & Partial<Pick<Spending, "inputTokens" | "outputTokens">>;

/** Counts what a run uses, and holds back a call that could take it past the cap. */
export class Meter {
  readonly spent: Spending = {
    modelCalls: 0,
    searches: 0,
    inputTokens: 0,
    outputTokens: 0,
    dollars: 0,
  };
  /** What earlier attempts at this run spent. It counts against the cap. */
  spentBefore = 0;
  onPaid: (dollars: number) => void = () => {};
  readonly #inFlight = new Map<Promise<unknown>, number>();
  readonly #highestBill = { modelCalls: 0, searches: 0 };

  constructor(readonly cap: number | null) {}

  /** Reserves `maxCost`, or the highest bill so far if that is more, and then makes the call. */
  async pay<T>(kind: CallKind, maxCost: number, call: () => Promise<T>, bill: (reply: T) => Bill) {
    const reservation = () => Math.max(maxCost, this.#highestBill[kind]);
    while (!this.#hasRoomFor(reservation())) {
      if (!this.#inFlight.size) throw this.#capReached();
      await Promise.race(this.#inFlight.keys()).catch(() => {});
    }
    const paying: Promise<T> = call().then((reply) => (this.#add(kind, bill(reply)), reply))
      .finally(() => this.#inFlight.delete(paying));
    this.#inFlight.set(paying, reservation());
    return await paying;
  }

  #hasRoomFor(cost: number): boolean {
    if (this.cap === null || cost === 0) return true;
    const reserved = this.#inFlight.values().reduce((total, maxCost) => total + maxCost, 0);
    return this.spentBefore + this.spent.dollars + reserved + cost <= this.cap;
  }

  #add(kind: CallKind, { dollars, inputTokens = 0, outputTokens = 0 }: Bill): void {
    this.spent[kind]++;
    this.spent.inputTokens += inputTokens;
    this.spent.outputTokens += outputTokens;
    this.spent.dollars += dollars;
    this.#highestBill[kind] = Math.max(this.#highestBill[kind], dollars);
    if (dollars) this.onPaid(dollars);
  }

  #capReached(): CapReached {
    const total = dollars(this.spentBefore + this.spent.dollars);
    return new CapReached(
      `The run has spent ${total}, and another call could ` +
        `pass its cap of ${dollars(this.cap!)}. Raise --max-cost or generation.max_cost to go on.`,
    );
  }
}

/** `priced` is false where the teacher's price is unknown, and so left out of the cost. */
export function spendingText(spent: Spending, priced: boolean): string {
  const tokens = `${count(spent.inputTokens)} tokens in, ${count(spent.outputTokens)} out`;
  return `${tokens}, ${dollars(spent.dollars)}${priced ? "" : " plus the teacher's unknown price"}`;
}

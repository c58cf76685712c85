// @ts-types="npm:@types/d3-array@3.2.2"
import { mean, sum } from "d3-array";

/** A share with its 95% interval. */
export interface Estimate {
  value: number;
  interval: [number, number];
}

export interface Rate extends Estimate {
  n: number;
}

const Z = 1.959964;

/** Wilson's interval, which keeps a width at 0 of n and at n of n. */
export function rate(hits: number, n: number): Rate {
  const value = hits / n;
  const centre = (hits + Z ** 2 / 2) / (n + Z ** 2);
  const reach = Z * Math.sqrt(hits * (1 - value) + Z ** 2 / 4) / (n + Z ** 2);
  return { value, interval: [Math.max(0, centre - reach), Math.min(1, centre + reach)], n };
}

/**
 * The mean of independent rates. Their distances to each bound add in squares (the MOVER method).
 * A bootstrap would give a model that never calls an interval of no width.
 */
export function meanOfRates(rates: Rate[]): Estimate {
  const value = mean(rates, (part) => part.value)!;
  const reach = (side: 0 | 1) =>
    Math.sqrt(sum(rates, (part) => (part.interval[side] - part.value) ** 2)) / rates.length;
  return { value, interval: [value - reach(0), value + reach(1)] };
}

import { mean, quantile, sum } from "d3-array";
import { randomLcg } from "d3-random";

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

const RESAMPLES = 1000;

/** Any statistic of the rows, with the middle 95% of its values over seeded resamples. */
export function bootstrap<T>(rows: T[], statistic: (rows: T[]) => number): Rate {
  const random = randomLcg(0.5);
  const draw = () => rows[Math.floor(random() * rows.length)];
  const values = Array.from({ length: RESAMPLES }, () => statistic(rows.map(draw)));
  const interval: Rate["interval"] = [quantile(values, 0.025)!, quantile(values, 0.975)!];
  return { value: statistic(rows), interval, n: rows.length };
}

export const average = (values: number[]): Rate => bootstrap(values, (some) => mean(some)!);

/**
 * The second rate less the first, on the same rows, by Newcombe's method 10. Unlike a bootstrap, it
 * keeps a width where the two agree on every row.
 */
export function pairedDifference(pairs: [boolean, boolean][]): Rate {
  const cell = (x: boolean, y: boolean) => pairs.filter(([p, q]) => p === x && q === y).length;
  const [both, lost, gained] = [cell(true, true), cell(true, false), cell(false, true)];
  const [n, neither] = [pairs.length, cell(false, false)];
  const [first, second] = [rate(both + lost, n), rate(both + gained, n)];
  const cross = both * neither - lost * gained;
  const margins = (both + lost) * (gained + neither) * (both + gained) * (lost + neither);
  const phi = margins && (cross > 0 ? Math.max(0, cross - n / 2) : cross) / Math.sqrt(margins);
  const reach = (side: 0 | 1) => {
    const [a, b] = [second.interval[side] - second.value, first.value - first.interval[1 - side]];
    return Math.sqrt(Math.max(0, a ** 2 + b ** 2 - 2 * phi * a * b));
  };
  const value = second.value - first.value;
  return { value, interval: [value - reach(0), value + reach(1)], n };
}

/** McNemar's exact test: the chance of so uneven a split of the rows that differ, by luck. */
export function signTest(gained: number, lost: number): number {
  const n = gained + lost;
  let [logTerm, tail] = [-n * Math.LN2, 0];
  for (let k = 0; k <= Math.min(gained, lost); k++) {
    tail += Math.exp(logTerm);
    logTerm += Math.log((n - k) / (k + 1));
  }
  return Math.min(1, 2 * tail);
}

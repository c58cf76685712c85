import type { Config } from "../config/schema.ts";
import { estimateTokens } from "../tools/fit.ts";
import type { BenchmarkRow } from "./benchmarks/benchmark.ts";

/** A right reply may be worded at more length than the reference, and a call has markup around it. */
const [HEADROOM, MARKUP_TOKENS] = [2, 16];
/** For a first reply that only has to show its decision. */
export const FEWEST_TOKENS = 64;

/**
 * The most tokens for one reply: the config's, or else room for twice the longest right reply in
 * the rows, and at least `least`. A reply that we cut short would pass for the model's mistake.
 */
export function replyLimit(
  { evaluation }: Config,
  rows: BenchmarkRow[],
  least: number,
  countTokens: (text: string) => number = estimateTokens,
): number {
  const lengths = rows.flatMap(({ steps = [], reference, gold }) => {
    const rounds = Map.groupBy(steps, (step) => step.round).values()
      .map((round) => round.map(({ call }) => countTokens(JSON.stringify(call.function))));
    const calls = [...rounds].map((sizes) => sizes.reduce((a, b) => a + b + MARKUP_TOKENS, 0));
    return [...calls, countTokens(reference ?? gold ?? "")];
  });
  return evaluation.max_new_tokens ?? lengths.reduce((a, b) => Math.max(a, HEADROOM * b), least);
}

/** How much of each skill a job trains on. */
import type { Config } from "../config/schema.ts";
import { isAlwaysTrained, skillOf, type Trace } from "../traces/trace.ts";

export type Mix = Config["training"]["mix"];

/** The key that counts a trace: "skill/kind" if the mix has that, and otherwise its skill. */
export function partOf(trace: Trace, mix: NonNullable<Mix>): string {
  const narrow = `${skillOf(trace)}/${trace.metadata.kind}`;
  return Object.hasOwn(mix, narrow) ? narrow : skillOf(trace);
}

/**
 * Interleaves the skills, so that any first part has them in the mix's proportions. `asked` is how
 * many traces the mix itself takes, which includes all those of a skill that it doesn't name.
 */
export function inMix(traces: Trace[], mix: Mix): { order: Trace[]; asked: number } {
  if (!mix) return { order: traces, asked: traces.length };
  const turns = [...Map.groupBy(traces, (t) => partOf(t, mix))].flatMap(([part, members]) => {
    const wanted = Object.hasOwn(mix, part) ? mix[part] : members.length;
    return members.map((trace, at) => ({
      trace,
      turn: isAlwaysTrained(trace) ? 0 : (at + 0.5) / wanted,
    }));
  }).filter(({ turn }) => turn < Infinity).sort((a, b) => a.turn - b.turn);
  return { order: turns.map(({ trace }) => trace), asked: turns.filter((t) => t.turn < 1).length };
}

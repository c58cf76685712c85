/** How much of each skill a job trains on. */
import { dequal } from "dequal";
import { closest } from "fastest-levenshtein";
import { digest } from "../base/digest.ts";
import { PRESETS } from "../config/presets.ts";
import type { Config } from "../config/schema.ts";
import { isAlwaysTrained, skillOf, type Trace } from "../traces/trace.ts";

export type Mix = Config["training"]["mix"];

/** A preset's mix is for the starter data, though a user's skill may have the name of one there. */
const isOfAPreset = (mix: Mix) =>
  Object.values(PRESETS).some(({ training }) => dequal(training?.mix, mix));

/** The key that counts a trace: "skill/kind" if the mix has that, and otherwise its skill. */
export function partOf(trace: Trace, mix: NonNullable<Mix>): string {
  if (!trace.metadata.starter && isOfAPreset(mix)) return `own ${skillOf(trace)}`;
  const narrow = `${skillOf(trace)}/${trace.metadata.kind}`;
  return Object.hasOwn(mix, narrow) ? narrow : skillOf(trace);
}

/** A mistyped key would leave its skill to be trained on whole. */
export function unknownInMix(traces: Trace[], mix: Mix): string[] {
  if (!mix || isOfAPreset(mix)) return [];
  const known = new Set(traces.flatMap((t) => [skillOf(t), `${skillOf(t)}/${t.metadata.kind}`]));
  return Object.keys(mix).filter((key) => !known.has(key)).map((key) =>
    `training.mix names ${key}, which is no training trace's metadata.skill. The nearest is ` +
    `${closest(key, [...known])}.`
  );
}

/**
 * Of the mix's own skills, the traces that share their tool list come first. A step computes a list
 * once, so they cost fewer tokens, and they show the same tool both fitting and not fitting.
 */
function sharedListsFirst(traces: Trace[], mix: NonNullable<Mix>): Trace[] {
  const named = traces.filter((trace) => Object.hasOwn(mix, partOf(trace, mix)));
  const lists = [...Map.groupBy(named, ({ tools }) => digest(tools)).values()];
  const first = lists.sort((a, b) => b.length - a.length).flat();
  return [...new Set([...first, ...traces])];
}

/**
 * Interleaves the skills, so that any first part has them in the mix's proportions. `asked` is how
 * many traces the mix itself takes, which includes all those of a skill that it doesn't name.
 */
export function inMix(traces: Trace[], mix: Mix): { order: Trace[]; asked: number } {
  if (!mix) return { order: traces, asked: traces.length };
  const parts = Map.groupBy(sharedListsFirst(traces, mix), (trace) => partOf(trace, mix));
  const turns = [...parts].flatMap(([part, members]) => {
    const wanted = Object.hasOwn(mix, part) ? mix[part] : members.length;
    return members.map((trace, at) => ({
      trace,
      turn: isAlwaysTrained(trace) ? 0 : (at + 0.5) / wanted,
    }));
  }).filter(({ turn }) => turn < Infinity).sort((a, b) => a.turn - b.turn);
  return { order: turns.map(({ trace }) => trace), asked: turns.filter((t) => t.turn < 1).length };
}

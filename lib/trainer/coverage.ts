/** A job must keep enough traces of each right decision to learn it from. */
import { max } from "d3-array";
import { TooltutorError } from "../base/errors.ts";
import type { Config } from "../config/schema.ts";
import type { Dataset } from "../data/dataset.ts";
import { MOST_TOOL_CLASSES } from "../data/decisions.ts";
import { inMix, type Mix } from "../data/mix.ts";
import { shuffled } from "../data/split.ts";
import { count } from "../display/format.ts";
import { someOf } from "../traces/row.ts";
import { callsOf, isAlwaysTrained, isLearned, type Trace } from "../traces/trace.ts";

/** Fewer traces than this teach next to nothing. A whole job so small is only a trial run. */
const FEWEST = 8;
/** In a small sample, a class's floor is this share of it, so that the mix barely moves. */
const FLOOR_SHARE = 0.02;
const MIN_SHARE_LEFT = 0.1;

/** The traces of each class, by a phrase such as "call web_search". A trace can be in several. */
export type Classes = Map<string, Set<Trace>>;

function lessonsOf({ text, messages }: Trace): string[] {
  if (text !== undefined) return ["are plain text"];
  return messages.flatMap((message, at) => {
    if (!isLearned(message)) return [];
    const calls = callsOf(message).map((call) => `call ${call.function.name}`);
    return !calls.length && messages[at - 1]?.role === "user" ? ["answer directly"] : calls;
  });
}

/** Of many tools, the rare ones share a class: such data teaches calling, not each tool. */
export function classesIn(traces: Trace[]): Classes {
  const lessons = traces.flatMap((trace) => lessonsOf(trace).map((name) => ({ name, trace })));
  const groups = Map.groupBy(lessons, ({ name }) => name);
  const isRare = (name: string) =>
    groups.size > MOST_TOOL_CLASSES + 1 && name.startsWith("call ") &&
    groups.get(name)!.length < FLOOR_SHARE * traces.length;
  const classes = Map.groupBy(lessons, ({ name }) => isRare(name) ? "call the rarer tools" : name);
  return new Map([...classes].map(([name, rows]) => [name, new Set(rows.map((r) => r.trace))]));
}

/** A seeded sample, with every always-trained trace, and a few of each class if there is room. */
export function sample(
  traces: Trace[],
  limit: number | null,
  seed: number,
  classes: Classes = new Map(),
  mix: Mix = null,
): Trace[] {
  const seeded = shuffled(traces, (trace) => trace.id, seed)
    .sort((a, b) => Number(isAlwaysTrained(b)) - Number(isAlwaysTrained(a)));
  const { order, asked } = inMix(seeded, mix);
  if (limit === null) return order.slice(0, asked);
  const always = order.filter(isAlwaysTrained);
  const floor = Math.min(FEWEST, Math.ceil(limit * FLOOR_SHARE));
  const needed = [...classes.values()]
    .flatMap((members) => order.filter((trace) => members.has(trace)).slice(0, floor));
  const wanted = new Set([...always, ...limit < FEWEST ? [] : needed, ...order]);
  const chosen = new Set(wanted.values().take(Math.max(limit, always.length)));
  return order.filter((trace) => chosen.has(trace));
}

/** Refuses a split that holds out every call of a tool which the training traces offer. */
export function checkSplit({ train, validation, test }: Dataset): void {
  const taught = new Set(train.flatMap(lessonsOf));
  const offered = new Set(train.flatMap(({ tools }) => tools.map((t) => t.function.name)));
  const heldOut = classesIn([...validation, ...test]);
  for (const name of ["answer directly", ...[...offered].map((tool) => `call ${tool}`)]) {
    const size = heldOut.get(name)?.size ?? 0;
    if (taught.has(name) || size < FEWEST) continue;
    throw new TooltutorError(
      `All ${
        count(size)
      } traces that ${name} are held out, so the model can't learn that. Spread ` +
        "them over several values of metadata.topic, or change data.split_seed.",
    );
  }
}

interface Selection {
  /** "trace" or "pair". */
  noun: string;
  source: string;
  chosen: Trace[];
  dropped: { id: string; tokens: number }[];
}

/** Refuses a job that the limits leave next to nothing of a class. Gives a trial run's warnings. */
export function checkCoverage(
  classes: Classes,
  { noun, source, chosen, dropped }: Selection,
  { max_traces, max_seq_length }: Config["training"],
): string[] {
  const lengths = new Map(dropped.map(({ id, tokens }) => [id, tokens]));
  return [...classes].flatMap(([name, members]) => {
    const taken = chosen.filter((trace) => members.has(trace)).map(({ id }) => id);
    const tooLong = taken.filter((id) => lengths.has(id));
    const left = taken.length - tooLong.length;
    if (left < Math.max(Math.min(FEWEST, taken.length / 2), MIN_SHARE_LEFT * taken.length)) {
      throw new TooltutorError(
        `${source}: ${count(tooLong.length)} of this job's ${count(taken.length)} ${noun}s that ` +
          `${name} are over training.max_seq_length (${max_seq_length}), which leaves too few to ` +
          `learn from: ${someOf(tooLong)}. Raise it to ${max(tooLong, (id) => lengths.get(id))}, ` +
          "or shorten them. For search results, tool.max_result_tokens does so in new traces.",
      );
    }
    if (taken.length) return [];
    const lacking = `training.max_traces (${max_traces}) leaves no room for any of the ` +
      `${count(members.size)} ${noun}s that ${name}. Raise it, or set it to null.`;
    if (max_traces! >= FEWEST) throw new TooltutorError(`${source}: ${lacking}`);
    return [lacking];
  });
}

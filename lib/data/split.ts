import { digest } from "../base/digest.ts";
import type { Config } from "../config/schema.ts";
import { count } from "../display/format.ts";
import { someOf } from "../traces/row.ts";
import { isAlwaysTrained, skillOf, type Trace, traceKey } from "../traces/trace.ts";
import { type Marks, sameMeaning, sameWords, TwinIndex } from "./twins.ts";

export const SPLIT_NAMES = ["train", "validation", "test"] as const;
type SplitName = typeof SPLIT_NAMES[number];

/** A trace that is in no split, since `twin` is in another than the one it was dealt to. */
export interface LeftOut {
  trace: Trace;
  split: SplitName;
  twin: string;
}

export interface Splits extends Record<SplitName, Trace[]> {
  leftOut: LeftOut[];
}

export const namesTopic = (trace: Trace): boolean => trace.metadata.topic != null;

/** A trace with no topic is grouped with those that open with the same question. */
export function topicOf(trace: Trace): string {
  return String(trace.metadata.topic ?? traceKey(trace).split("\n")[0]).trim().toLowerCase();
}

/** Orders by hash: the result depends on neither the file's order nor a random generator. */
export function shuffled<T>(items: T[], name: (item: T) => string, seed: unknown): T[] {
  return items.map((item) => ({ item, rank: digest([seed, name(item)]) }))
    .sort((a, b) => a.rank < b.rank ? -1 : 1).map(({ item }) => item);
}

/** Groups by topic. A trace with none joins its twin's group, so neither need be left out. */
function groupsOf(traces: Trace[], marks: Marks): Map<string, Trace[]> {
  if (traces.every(namesTopic)) return Map.groupBy(traces, topicOf);
  const index = new TwinIndex();
  const topics = new Map(traces.map((trace) => [trace, topicOf(trace)]));
  const rank = (trace: Trace) => `${namesTopic(trace) ? 0 : 1}${topics.get(trace)}`;
  for (const trace of traces.toSorted((a, b) => rank(a) < rank(b) ? -1 : 1)) {
    // Later questions would chain unrelated conversations into one group.
    const { opening } = marks(trace);
    const twin = namesTopic(trace) ? undefined : index.find(opening);
    if (twin) topics.set(trace, topics.get(twin)!);
    index.add(trace, opening);
  }
  return Map.groupBy(traces, (trace) => topics.get(trace)!);
}

/** A trace with no skill goes with its topic or its twin. */
function bySkill(traces: Trace[], marks: Marks): Trace[][] {
  if (!traces.some(skillOf)) return [traces];
  const skills = new Map<Trace, string>();
  for (const group of groupsOf(traces, marks).values()) {
    const shared = group.map(skillOf).find(Boolean) ?? "";
    for (const trace of group) skills.set(trace, skillOf(trace) || shared);
  }
  return [...Map.groupBy(traces, (trace) => skills.get(trace)).values()];
}

/** Deals out one file's topics. One that is in `dealt`, from an earlier file, keeps its split. */
function deal(
  traces: Trace[],
  settings: Config["data"],
  marks: Marks,
  dealt: Map<string, SplitName>,
): Record<SplitName, Trace[]> {
  const splits: Record<SplitName, Trace[]> = { train: [], validation: [], test: [] };
  const groups = shuffled([...groupsOf(traces, marks)], ([topic]) => topic, settings.split_seed);
  for (const [index, [topic, members]] of groups.entries()) {
    const underfilled = (["test", "validation"] as const)
      .find((name) => splits[name].length < settings[`${name}_share`] * traces.length);
    const split = dealt.get(topic) ?? (index < groups.length - 1 && underfilled || "train");
    if (members.some(namesTopic)) dealt.set(topic, split);
    for (const trace of members) splits[split].push(trace);
  }
  return splits;
}

/** Leaves out each trace that has a twin in an earlier part, unless both are of one split. */
function keepApart(parts: [SplitName, Trace[]][], marks: Marks, out: Map<Trace, LeftOut>): void {
  const kept = new Map(SPLIT_NAMES.map((name) => [name, new TwinIndex()]));
  for (const [split, traces] of parts) {
    const others = SPLIT_NAMES.filter((name) => name !== split).map((name) => kept.get(name)!);
    for (const trace of traces.filter((trace) => !out.has(trace))) {
      const own = marks(trace)[split === "train" ? "taught" : "scored"];
      const twin = others.map((index) => index.find(own)).find(Boolean);
      if (twin) out.set(trace, { trace, split, twin: twin.id });
      else kept.get(split)!.add(trace, own);
    }
  }
}

export function leftOutNotes({ leftOut }: Splits): string[] {
  return [...Map.groupBy(leftOut, ({ split }) => split)].map(([split, rows]) =>
    `Left out of the ${split} split, for asking the same as a row of another split: ` +
    `${count(rows.length)} (${someOf(rows.map(({ trace, twin }) => `${trace.id} as ${twin}`))}).`
  );
}

/**
 * Splits by topic, so that no held-out trace has a close relative in training. Each skill of each
 * file is dealt out by itself, and gives way to those before it, so that adding one changes no
 * other's split.
 */
export function splitFiles(whole: Trace[][], settings: Config["data"]): Splits {
  const marks = sameMeaning(whole.flat());
  const files = whole.flatMap((file) => bySkill(file, marks));
  const dealt = new Map<string, SplitName>();
  const parts = files.map((file) =>
    deal(file.filter((trace) => !isAlwaysTrained(trace)), settings, marks, dealt)
  );
  const partsIn = (order: readonly SplitName[], part: typeof parts[number]) =>
    order.map((name): [SplitName, Trace[]] => [name, part[name]]);

  const out = new Map<Trace, LeftOut>();
  // A stock phrase recurs word for word. One test row of it must not take them all from training.
  for (const part of parts) keepApart(partsIn(SPLIT_NAMES, part), sameWords, out);
  const always = files.map((file) => file.filter(isAlwaysTrained));
  const heldOutFirst = parts.flatMap((part) => partsIn(SPLIT_NAMES.toReversed(), part));
  keepApart([["train", always.flat()], ...heldOutFirst], marks, out);

  const kept = (name: SplitName) =>
    parts.flatMap((part, at) => [...name === "train" ? always[at] : [], ...part[name]])
      .filter((trace) => !out.has(trace));
  const [train, validation, test] = SPLIT_NAMES.map(kept);
  return { train, validation, test, leftOut: [...out.values()] };
}

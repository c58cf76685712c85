import { digest } from "../base/digest.ts";
import type { Config } from "../config/schema.ts";
import { isAlwaysTrained, type Trace, traceKey } from "../traces/trace.ts";

export interface Splits {
  train: Trace[];
  validation: Trace[];
  test: Trace[];
  /** Held-out traces that were dropped, because an earlier split has the same question. */
  repeated: Trace[];
}

/** A trace with no topic is grouped with those that open with the same question. */
export function topicOf(trace: Trace): string {
  return String(trace.metadata.topic ?? traceKey(trace).split("\n")[0]).trim().toLowerCase();
}

/** Orders by hash: the result depends on neither the file's order nor a random generator. */
export function shuffled<T>(items: T[], name: (item: T) => string, seed: unknown): T[] {
  return items.map((item) => ({ item, rank: digest([seed, name(item)]) }))
    .sort((a, b) => a.rank < b.rank ? -1 : 1).map(({ item }) => item);
}

/** Splits by topic, so that no held-out trace has a close relative in training. */
export function splitTraces(all: Trace[], settings: Config["data"]): Splits {
  const traces = all.filter((trace) => !isAlwaysTrained(trace));
  const assigned: Record<"train" | "validation" | "test", Trace[]> = {
    train: all.filter(isAlwaysTrained),
    validation: [],
    test: [],
  };
  const topics = shuffled([...Map.groupBy(traces, topicOf)], ([name]) => name, settings.split_seed);
  for (const [index, [, members]] of topics.entries()) {
    const underfilled = (["test", "validation"] as const)
      .find((name) => assigned[name].length < settings[`${name}_share`] * traces.length);
    const split = underfilled && index < topics.length - 1 ? underfilled : "train";
    for (const trace of members) assigned[split].push(trace);
  }
  return joinSplits([{ ...assigned, repeated: [] }]);
}

/** Joins several files' splits. A trace whose question is in an earlier split is set aside. */
export function joinSplits(parts: Splits[]): Splits {
  const repeated = parts.flatMap((part) => part.repeated);
  const joined: Splits = { train: [], validation: [], test: [], repeated };
  const splitOfQuestion = new Map<string, string>();
  for (const name of ["train", "validation", "test"] as const) {
    for (const trace of parts.flatMap((part) => part[name])) {
      const key = traceKey(trace);
      if (!splitOfQuestion.has(key)) splitOfQuestion.set(key, name);
      joined[splitOfQuestion.get(key) === name ? name : "repeated"].push(trace);
    }
  }
  return joined;
}

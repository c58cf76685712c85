import type { DecisionRow } from "../../data/decisions.ts";
import type { Reply } from "../../models/model.ts";
import type { Step } from "../../traces/steps.ts";
import type { ArgumentMistake } from "../arguments.ts";

/** What a benchmark's own rule says of a reply. */
export interface Check {
  right: boolean;
  reason: string;
  mistakes?: ArgumentMistake[];
}

export interface BenchmarkRow extends DecisionRow {
  /** A part of the benchmark that is also scored alone. */
  category?: string;
  /** The right answer in a few words, or the right calls in words. */
  gold?: string;
  /** The right calls, from a trace or a sheet. A trace has their results too. */
  steps?: Step[];
  /** A trace's final reply, where other wordings of it would be as right. */
  reference?: string;
  /** The day on which the calendar gave the results in `steps`. */
  today?: string;
  /** The benchmark's own rule for a final answer, in place of a judge. */
  checkAnswer?(answer: string): Check;
  /** The benchmark's own rule for the first reply's calls. */
  checkCalls?(reply: Reply): Check;
  /** Written replies to rank, by class. `gold` names the right one. */
  choices?: Record<string, string>;
}

/** Rows that are in no score. */
export interface Excluded {
  /** Completes "Rows left out, as …". */
  why: string;
  ids: string[];
}

export interface Benchmark {
  name: string;
  /** How far a row goes: to the final answer, to the first calls, or to a ranking of replies. */
  kind: "answers" | "calls" | "choices";
  rows: BenchmarkRow[];
  /** How many rows there were before sampling. */
  available: number;
  /** Its publisher asks that no question or answer be written out in the clear. */
  secret?: boolean;
  /** What of the source is not in `rows`, and why. Each was announced on loading. */
  leftOut?: string[];
  excluded?: Excluded[];
  /** How `rows` were taken from those available, if some were not. */
  sampling?: "proportional" | "first";
}

import type { DecisionRow } from "../../data/decisions.ts";
import type { Reply } from "../../models/model.ts";

export interface Verdict {
  right: boolean;
  reason: string;
}

export interface BenchmarkRow extends DecisionRow {
  /** A part of the benchmark that is also scored alone. */
  category?: string;
  /** The right answer, or the right calls in words. */
  gold?: string;
  /** The benchmark's own rule for a final answer, in place of a judge. */
  checkAnswer?(answer: string): Verdict;
  /** The benchmark's own rule for the first reply's calls. */
  checkCalls?(reply: Reply): Verdict;
  /** Written replies to rank, by class. `gold` names the right one. */
  choices?: Record<string, string>;
}

export interface Benchmark {
  name: string;
  /** What is scored: the first decision, the final answer, the first calls, or a ranking. */
  kind: "decisions" | "answers" | "calls" | "choices";
  rows: BenchmarkRow[];
  /** The rows that there were before `evaluation.max_examples`. */
  available: number;
  /** Its publisher asks that no question or answer be written out in the clear. */
  secret?: boolean;
  /** What of the source is not in `rows`, and why. Each was announced on loading. */
  leftOut?: string[];
}

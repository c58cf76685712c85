import type { Message } from "../traces/trace.ts";
import type { RowResult } from "./decide.ts";
import { isRight } from "./score.ts";

export type Judgment = "correct" | "incorrect" | "not_attempted" | "judge_failed";

export interface Usage {
  tokens_in: number;
  tokens_out: number;
  /** Null where the price is unknown. */
  dollars: number | null;
}

/** How a row goes when its first decision is made for the model. */
export interface Branch {
  right?: boolean;
  searches: number;
}

/** A line of rows.jsonl, less its model. What does not apply to a benchmark is absent. */
export interface ScoredRow extends RowResult, Partial<Usage> {
  category?: string;
  gold_answer?: string;
  /** The final answer, where the tools were run, and all that led to it. */
  answer?: string;
  trajectory?: Message[];
  /** Why there is no whole answer. */
  problem?: string;
  /** A service failed this row, so it is in no score. */
  failed?: true;
  judgment?: Judgment;
  /** The judge's or the checker's reason. */
  reason?: string;
  judge_usage?: Usage;
  /** The benchmark's own verdict, where that is more than the decision. */
  right?: boolean;
  /** Known only where the right tool was called and the right arguments are on record. */
  arguments_right?: boolean;
  searches?: number;
  search_reason?: string;
  grounded?: boolean;
  results_hold_answer?: boolean;
  token_f1?: number;
  latency_ms?: number;
  branches?: { call: Branch; answer: Branch };
  ranking?: { log_probabilities: Record<string, number>; normalised: string; has_tools: boolean };
}

/** Undefined for a row with nothing to be checked against, or that the judge failed on. */
export function verdictOf(row: ScoredRow): boolean | undefined {
  if (row.failed) return undefined;
  if (row.judgment || row.right !== undefined) return row.right;
  return row.expected ? isRight(row) : undefined;
}

/** A right answer after a needless search is worth a look too. */
export function isFailure(row: ScoredRow): boolean {
  const decidedWrongly = Boolean(row.judgment && row.expected) && !isRight(row);
  return verdictOf(row) === false || decidedWrongly || row.arguments_right === false ||
    row.judgment === "judge_failed" || row.failed === true;
}

const WITHHELD = "(withheld at the publisher's request)";
const TEXTS = [
  "gold_answer",
  "answer",
  "trajectory",
  "reason",
  "fault",
  "problem",
  "search_reason",
];

/** A reply or a reason gives a secret question away as surely as the question does. */
export function withheld(row: ScoredRow): ScoredRow {
  const blanks = Object.fromEntries(TEXTS.map((key) => [key, undefined]));
  const greedy = { decision: row.greedy.decision, reply: WITHHELD };
  return { ...row, ...blanks, question: WITHHELD, reply: WITHHELD, greedy };
}

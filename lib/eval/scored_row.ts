import type { Message, ToolCall } from "../traces/trace.ts";
import { isRight, type Outcome } from "./decision.ts";
import type { Judged } from "./verdict.ts";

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

/** A row's first decision. */
export interface RowResult extends Outcome {
  id: string;
  question: string;
  expected?: string;
  call_probability?: number;
  /** The same row under plain greedy decoding, which is what an exported model does. */
  greedy: Outcome;
}

/** A line of rows.jsonl, less its model. What does not apply to a row is absent. */
export interface ScoredRow extends RowResult, Judged, Partial<Usage> {
  category?: string;
  /** The turns before a follow-up question. */
  earlier?: Message[];
  gold_answer?: string;
  gold_calls?: ToolCall["function"][];
  /** The final answer, and all that led to it. */
  answer?: string;
  trajectory?: Message[];
  /** Why there is no whole answer. */
  problem?: string;
  /** A service failed this row, so it is in no score. */
  failed?: true;
  /** A reply hit the evaluation's limit, or would have hit chat's. */
  cut_off?: true;
  over_chat_limit?: true;
  /** It called a tool that has no function here, or one that failed on the right arguments. */
  tool_not_run?: true;
  tool_failed?: true;
  /** Its answer with no tool, on a row that needs none. */
  from_memory?: { answer: string; right: boolean };
  judge_usage?: Usage;
  searches?: number;
  search_reason?: string;
  grounded?: boolean;
  results_hold_answer?: boolean;
  token_f1?: number;
  latency_ms?: number;
  branches?: { call: Branch; answer: Branch };
  ranking?: { log_probabilities: Record<string, number>; normalised: string; has_tools: boolean };
}

/** Ways to call a row a success, the most telling first. A decisions-only run has just the last. */
export const MEASURES = {
  task: ({ verdict }: ScoredRow) => verdict && verdict === "done",
  answer: ({ right }: ScoredRow) => right,
  decision: (row: ScoredRow) => row.expected ? isRight(row) : undefined,
} satisfies Record<string, (row: ScoredRow) => boolean | undefined>;
export type Measure = keyof typeof MEASURES;

/** The most telling measure that all these runs have. */
export function measureOf(...runs: ScoredRow[][]): Measure {
  const isShared = (name: Measure) =>
    runs.every((rows) => rows.some((row) => MEASURES[name](row) !== undefined));
  return (["task", "answer"] as const).find(isShared) ?? "decision";
}

/** The rows that went wrong, or could not be scored. */
export function failuresOf(rows: ScoredRow[]): ScoredRow[] {
  const succeeded = MEASURES[measureOf(rows)];
  return rows.filter((row) =>
    row.failed || row.judgment === "judge_failed" || succeeded(row) === false
  );
}

const WITHHELD = "(withheld at the publisher's request)";
const TEXTS = [
  "gold_answer",
  "answer",
  "trajectory",
  "reason",
  "why",
  "fault",
  "problem",
  "search_reason",
];

/** A reply or a reason gives a secret question away as surely as the question does. */
export function withheld(row: ScoredRow): ScoredRow {
  const blanks = Object.fromEntries(TEXTS.map((key) => [key, undefined]));
  const greedy = { decision: row.greedy.decision, reply: WITHHELD };
  const from_memory = row.from_memory && { ...row.from_memory, answer: WITHHELD };
  return { ...row, ...blanks, question: WITHHELD, reply: WITHHELD, greedy, from_memory };
}

/** The confusion matrix of first decisions, and the scores that are read from it. */
import { ASK, DECLINE, needsCall, NO_SEARCH, toolClasses } from "../data/decisions.ts";
import { ANSWER } from "../traces/trace.ts";
import type { Benchmark } from "./benchmarks/benchmark.ts";
import { type Decided, isRight, labelsProse, MALFORMED } from "./decision.ts";
import { meanOfRates, type Rate, rate } from "./statistics.ts";

export interface DecisionScores {
  /** The mean of the recalls. Null with no labelled row. */
  balanced_accuracy: number | null;
  interval: [number, number] | null;
  accuracy: Rate | null;
  recall: Record<string, Rate>;
  /** Right decision, then the model's, then a count. Unlabelled rows have a line of their own. */
  confusion: Record<string, Record<string, number>>;
}

export const UNLABELLED = "no label";
/** With many tools, a class for each says nothing, so these two stand for the rarer ones. */
const [RIGHT_TOOL, ANOTHER_TOOL] = ["the right tool", "another tool"];

/** The matrix's columns, which are the same for every model. */
export function columnsOf({ kind, rows }: Pick<Benchmark, "kind" | "rows">): string[] {
  if (kind === "choices") return Object.keys(rows[0].choices!);
  const { own, hasOthers } = kind === "calls" ? { own: [], hasOthers: true } : toolClasses(rows);
  const prose = labelsProse(rows) ? [ANSWER, ASK, DECLINE] : [ANSWER];
  return [...prose, ...own, ...hasOthers ? [RIGHT_TOOL, ANOTHER_TOOL] : [], MALFORMED];
}

/** The line and column that a row falls in, and whether its decision is right. */
export function cellOf(row: Decided, columns: string[]): Required<Decided> & { right: boolean } {
  const { expected = UNLABELLED, decision } = row;
  const right = isRight(row);
  if (!columns.includes(RIGHT_TOOL)) return { expected, decision, right };
  return {
    expected: needsCall(row.expected) && !columns.includes(expected) ? RIGHT_TOOL : expected,
    decision: columns.includes(decision) ? decision : right ? RIGHT_TOOL : ANOTHER_TOOL,
    right,
  };
}

export function scoreDecisions(rows: Decided[], columns: string[]): DecisionScores {
  const cells = rows.map((row) => cellOf(row, columns));
  const lines = Map.groupBy(cells, (cell) => cell.expected);
  const order = [...new Set([NO_SEARCH, ...columns, ...lines.keys(), UNLABELLED])]
    .filter((name) => lines.has(name))
    .sort((a, b) => Number(a === UNLABELLED) - Number(b === UNLABELLED));
  const share = (some: typeof cells) => rate(some.filter((cell) => cell.right).length, some.length);
  const recall = order.filter((name) => name !== UNLABELLED)
    .map((name) => [name, share(lines.get(name)!)] as const);
  const balanced = recall.length ? meanOfRates(recall.map(([, rate]) => rate)) : undefined;
  return {
    balanced_accuracy: balanced?.value ?? null,
    interval: balanced?.interval ?? null,
    accuracy: balanced ? share(cells.filter((cell) => cell.expected !== UNLABELLED)) : null,
    recall: Object.fromEntries(recall),
    confusion: Object.fromEntries(order.map((name) => {
      const decided = Map.groupBy(lines.get(name)!, (cell) => cell.decision);
      return [name, Object.fromEntries(columns.map((c) => [c, decided.get(c)?.length ?? 0]))];
    })),
  };
}

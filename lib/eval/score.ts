import { SEARCH_TOOL } from "../tools/web_search.ts";
import { ANSWER } from "../traces/trace.ts";
import { NO_SEARCH } from "./benchmark.ts";
import { MALFORMED } from "./decide.ts";
import { meanOfRates, type Rate, rate } from "./statistics.ts";

export interface Decided {
  expected?: string;
  decision: string;
}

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

export function needsCall({ expected }: Decided): boolean {
  return expected !== undefined && expected !== ANSWER && expected !== NO_SEARCH;
}

export function isRight({ expected, decision }: Decided): boolean {
  if (expected !== NO_SEARCH) return decision === expected;
  return decision !== SEARCH_TOOL && decision !== MALFORMED;
}

/** `tools` names the columns, so that all matrices have one shape. `alone` adds no others. */
export function scoreDecisions(rows: Decided[], tools: string[], alone = false): DecisionScores {
  const columns = alone ? tools : [ANSWER, ...tools, MALFORMED];
  const groups = Map.groupBy(rows, (row) => row.expected ?? UNLABELLED);
  const order = [NO_SEARCH, ...columns, UNLABELLED].filter((name) => groups.has(name));
  const share = (some: Decided[]) => rate(some.filter(isRight).length, some.length);
  const recall = order.filter((name) => name !== UNLABELLED)
    .map((name) => [name, share(groups.get(name)!)] as const);
  const balanced = recall.length ? meanOfRates(recall.map(([, rate]) => rate)) : undefined;
  return {
    balanced_accuracy: balanced?.value ?? null,
    interval: balanced?.interval ?? null,
    accuracy: balanced ? share(rows.filter((row) => row.expected)) : null,
    recall: Object.fromEntries(recall),
    confusion: Object.fromEntries(order.map((name) => {
      const decided = Map.groupBy(groups.get(name)!, (row) => row.decision);
      return [name, Object.fromEntries(columns.map((c) => [c, decided.get(c)?.length ?? 0]))];
    })),
  };
}

/** Of the replies that tried a call, the share whose call could run. Null if none tried. */
export function validCallRate(rows: Decided[]): Rate | null {
  const tried = rows.filter((row) => row.decision !== ANSWER);
  const valid = tried.filter((row) => row.decision !== MALFORMED);
  return tried.length ? rate(valid.length, tried.length) : null;
}

import {
  ANSWER,
  isConversation,
  lastDecision,
  type Message,
  type ToolSpec,
  type Trace,
} from "../traces/trace.ts";
import { shuffled } from "./split.ts";

/** A moment at which a model must decide. */
export interface DecisionRow {
  id: string;
  context: Message[];
  tools: ToolSpec[];
  /** A tool's name, ANSWER or NO_SEARCH. Absent on an unlabelled row. */
  expected?: string;
}

export function decisionRows(traces: Trace[]): DecisionRow[] {
  return traces.filter(isConversation).map((trace) => {
    const { context, decision } = lastDecision(trace);
    return { id: trace.id, context, tools: trace.tools, expected: decision };
  });
}

/** Every tool that some row offers, in the order met. */
export function toolNamesIn(rows: DecisionRow[]): string[] {
  return [...new Set(rows.flatMap((row) => row.tools.map((tool) => tool.function.name)))];
}

/** Past so many, a class for each tool says nothing. */
export const MOST_TOOL_CLASSES = 12;

/** With many tools, all calls are one class, or they would crowd out the answers. */
export function classesOf(rows: DecisionRow[]): (row: DecisionRow) => string | undefined {
  const hasMany = new Set(rows.map((row) => row.expected)).size > MOST_TOOL_CLASSES + 1;
  return ({ expected }) => hasMany && expected !== ANSWER ? "call a tool" : expected;
}

/** Takes from each class in turn, as the rarest class sets the width of the interval. */
export function evenSample<Row extends DecisionRow>(
  rows: Row[],
  limit: number,
  classOf: (row: Row) => unknown = classesOf(rows),
): Row[] {
  const classes = Map.groupBy(shuffled(rows, (row) => row.id, 0), classOf);
  const chosen = new Set(
    [...classes.values()].flatMap((members) => members.map((row, turn) => ({ row, turn })))
      .sort((a, b) => a.turn - b.turn).slice(0, limit).map(({ row }) => row),
  );
  return rows.filter((row) => chosen.has(row));
}

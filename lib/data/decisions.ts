import { plainName } from "../traces/row.ts";
import {
  ANSWER,
  isConversation,
  lastDecision,
  type Message,
  type ToolSpec,
  type Trace,
} from "../traces/trace.ts";
import { shuffled } from "./split.ts";

/** Two more ways to call no tool: asking for what the call needs, and saying that no tool fits. */
export const [ASK, DECLINE] = ["ask the user", "decline to help"];
/** The label of a row that says only that it needs no search. */
export const NO_SEARCH = "no search";

const LABELS: [RegExp, string][] = [
  [/^(ask|asktheuser|clarify|missingargument|requestforinfo)$/, ASK],
  [/^(decline|declinetohelp|refuse|cannot|cannotanswer|withheld)$/, DECLINE],
  [/^(answer|answerdirectly|direct)$/, ANSWER],
];

/** The decision to call no tool that a word in a user's file stands for. */
export function labelNamed(word: unknown): string | undefined {
  return LABELS.find(([names]) => names.test(plainName(String(word))))?.[1];
}

export function needsCall(expected?: string): boolean {
  return expected !== undefined && ![ANSWER, ASK, DECLINE, NO_SEARCH].includes(expected);
}

/** A conversation up to the point where the model must call a tool or not. */
export interface DecisionRow {
  id: string;
  context: Message[];
  tools: ToolSpec[];
  /** A tool's name, ANSWER, ASK, DECLINE or NO_SEARCH. Absent on an unlabelled row. */
  expected?: string;
}

export function decisionRows(traces: Trace[]): DecisionRow[] {
  return traces.filter(isConversation).map((trace) => {
    const { context, decision } = lastDecision(trace);
    const { decision: label, kind } = trace.metadata;
    const expected = decision === ANSWER ? labelNamed(label) ?? labelNamed(kind) : undefined;
    return { id: trace.id, context, tools: trace.tools, expected: expected ?? decision };
  });
}

/** With more tools than this, tables group all calls into one class. */
export const MOST_TOOL_CLASSES = 12;

/** Classes to sample by. With many tools, calls share one, or few answers would be drawn. */
export function classesOf(rows: DecisionRow[]): (row: DecisionRow) => string | undefined {
  const hasMany = new Set(rows.map((row) => row.expected)).size > MOST_TOOL_CLASSES + 1;
  return ({ expected }) => hasMany && needsCall(expected) ? "call a tool" : expected;
}

/** Samples the classes evenly, since the smallest class sets the width of a confidence interval. */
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

export const questionOf = ({ context }: DecisionRow): string => context.at(-1)!.content;

export const offersTool = ({ tools }: DecisionRow, name: string): boolean =>
  tools.some((tool) => tool.function.name === name);

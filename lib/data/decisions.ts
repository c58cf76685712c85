import { plainName } from "../traces/row.ts";
import {
  ANSWER,
  lastDecision,
  type Message,
  scorablePart,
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
  return traces.flatMap((trace) => scorablePart(trace) ?? []).map((trace) => {
    const { context, decision } = lastDecision(trace);
    const { decision: label, kind } = trace.metadata;
    const expected = decision === ANSWER ? labelNamed(label) ?? labelNamed(kind) : undefined;
    return { id: trace.id, context, tools: trace.tools, expected: expected ?? decision };
  });
}

/** With more tools than this, tables group their calls into one class. */
export const MOST_TOOL_CLASSES = 12;

/** The tools that are a class each: all of a few, or of many those that most rows offer. */
export function toolClasses(rows: { tools: ToolSpec[] }[]): { own: string[]; hasOthers: boolean } {
  const offers = Map.groupBy(rows.flatMap(({ tools }) => tools), (tool) => tool.function.name);
  if (offers.size <= MOST_TOOL_CLASSES) return { own: [...offers.keys()], hasOthers: false };
  const common = [...offers.keys()].filter((name) => offers.get(name)!.length > rows.length / 2);
  return { own: common.length <= MOST_TOOL_CLASSES ? common : [], hasOthers: true };
}

/** Classes to sample by. With many tools, calls share one, or few answers would be drawn. */
export function classesOf(rows: DecisionRow[]): (row: DecisionRow) => string | undefined {
  const hasMany = new Set(rows.map((row) => row.expected)).size > MOST_TOOL_CLASSES + 1;
  const { own, hasOthers } = toolClasses(rows);
  return ({ expected }) =>
    hasMany && needsCall(expected) && !(hasOthers && own.includes(expected!))
      ? "call a tool"
      : expected;
}

/** Takes rows from the classes in turn. `turnOf` says when a class of `size` gives its `nth`. */
function sampler(turnOf: (nth: number, size: number) => number) {
  return <Row extends DecisionRow>(
    rows: Row[],
    limit: number,
    classOf: (row: Row) => unknown = classesOf(rows),
  ): Row[] => {
    const classes = Map.groupBy(shuffled(rows, (row) => row.id, 0), classOf);
    const chosen = new Set(
      [...classes.values()]
        .flatMap((members) => members.map((row, at) => ({ row, turn: turnOf(at, members.length) })))
        .sort((a, b) => a.turn - b.turn).slice(0, limit).map(({ row }) => row),
    );
    return rows.filter((row) => chosen.has(row));
  };
}

/** As many rows of each class. An average over them says nothing of the data's own mix. */
export const evenSample = sampler((nth) => nth);

/** Each class keeps its share of the rows, so an average over them holds for the whole. */
export const proportionalSample = sampler((nth, size) => (nth + 0.5) / size);

export const questionOf = ({ context }: DecisionRow): string => context.at(-1)!.content;

export const offersTool = ({ tools }: DecisionRow, name: string): boolean =>
  tools.some((tool) => tool.function.name === name);

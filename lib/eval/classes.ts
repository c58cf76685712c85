/** With many tools, a class for each says nothing. These few classes stand in. */
import { MOST_TOOL_CLASSES } from "../data/decisions.ts";
import { ANSWER } from "../traces/trace.ts";
import { NO_SEARCH } from "./benchmark.ts";
import { MALFORMED } from "./decide.ts";
import { type Decided, type DecisionScores, needsCall, scoreDecisions } from "./score.ts";

const [RIGHT_TOOL, ANOTHER_TOOL] = ["the right tool", "another tool"];

function coarse({ expected, decision }: Decided): Decided {
  const called = decision === expected ? RIGHT_TOOL : ANOTHER_TOOL;
  return {
    expected: needsCall({ expected, decision }) ? RIGHT_TOOL : expected,
    decision: decision === ANSWER || decision === MALFORMED ? decision : called,
  };
}

export function scoreCoarsely(rows: Decided[]): DecisionScores {
  return scoreDecisions(rows.map(coarse), [RIGHT_TOOL, ANOTHER_TOOL]);
}

/** A matrix that fits on a page, and the cell of it that a row falls in. */
export function coarsely(
  scores: DecisionScores,
  rows: (Decided & { failed?: true })[],
): { scores: DecisionScores; cellOf(row: Decided): Decided } {
  const columns = Object.keys(Object.values(scores.confusion)[0]);
  const isWide = columns.length > MOST_TOOL_CLASSES + 2 && !(NO_SEARCH in scores.confusion);
  if (!isWide && !columns.includes(RIGHT_TOOL)) return { scores, cellOf: (row) => row };
  return { scores: scoreCoarsely(rows.filter((row) => !row.failed)), cellOf: coarse };
}

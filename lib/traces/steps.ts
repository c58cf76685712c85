import { pairResults } from "./pairing.ts";
import type { Message, ToolCall } from "./trace.ts";
import { sourcesIn } from "./view.ts";

/** A call, with its result if it was run. */
export interface Step {
  call: ToolCall;
  result?: string;
  /** Counted from 0. Parallel calls share one. */
  round: number;
}

export function stepsOf(turns: Message[]): Step[] {
  return pairResults(turns).filter(({ pairs }) => pairs.length).flatMap(({ pairs }, round) =>
    pairs.map(({ call, result }) => ({ call, result: result?.content, round }))
  );
}

/** What the results say, without the JSON around a search's passages. */
export function resultsText(steps: Step[]): string {
  return steps.flatMap(({ result = "" }) =>
    sourcesIn(result)?.flatMap(({ title, snippet }) => [title, snippet]) ?? [result]
  ).join("\n");
}

/** What can be said of one row from its replies alone, with no judge. */
import type { Reply } from "../models/model.ts";
import { whyUnsupported } from "../tools/support.ts";
import { SEARCH_TOOL } from "../tools/web_search.ts";
import { callsOf, type ToolCall } from "../traces/trace.ts";
import { sourcesIn } from "../traces/view.ts";
import { statesAnswer } from "./answers.ts";
import type { Attempt } from "./attempt.ts";
import type { BenchmarkRow } from "./benchmarks/benchmark.ts";
import { finalAnswerIn } from "./benchmarks/gaia_match.ts";
import { tokenF1 } from "./benchmarks/squad.ts";
import type { ScoredRow } from "./scored_row.ts";

export const countSearches = (calls: ToolCall[]): number =>
  calls.filter((call) => call.function.name === SEARCH_TOOL).length;

export function answerScores(
  { context, gold }: BenchmarkRow,
  { messages, answer, problem }: Attempt,
): Partial<ScoredRow> {
  const searches = countSearches(messages.flatMap(callsOf));
  const found = messages.filter(({ role }) => role === "tool")
    .flatMap(({ content }) => sourcesIn(content)?.flatMap((s) => [s.title, s.snippet]) ?? [content])
    .join("\n");
  const question = context.at(-1)!.content;
  return {
    answer,
    problem,
    trajectory: messages,
    searches,
    grounded: searches && answer ? !whyUnsupported(question, found, answer) : undefined,
    results_hold_answer: searches && gold ? statesAnswer(found, gold) : undefined,
    token_f1: gold ? tokenF1(finalAnswerIn(answer), gold) : undefined,
  };
}

/** `decides` is true where the calls are the benchmark's whole verdict. */
export function callScores(row: BenchmarkRow, reply: Reply, decides: boolean): Partial<ScoredRow> {
  const verdict = row.checkCalls?.(reply);
  if (!verdict) return {};
  const isRightTool = reply.calls.some((call) => call.function.name === row.expected);
  return {
    reason: verdict.reason,
    right: decides ? verdict.right : undefined,
    arguments_right: isRightTool ? verdict.right : undefined,
  };
}

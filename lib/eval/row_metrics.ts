/** What the report says of an episode besides its verdict. */
import type { Episode } from "../agents/tool_loop.ts";
import { resultsText, stepsOf } from "../traces/steps.ts";
import { statesAnswer } from "./answers.ts";
import type { BenchmarkRow } from "./benchmarks/benchmark.ts";
import { finalAnswerIn } from "./benchmarks/gaia_match.ts";
import { tokenF1 } from "./benchmarks/squad.ts";
import { failedUnexpectedly, isSearch } from "./calls.ts";
import { unsupportedMark } from "./grade.ts";
import type { ScoredRow } from "./scored_row.ts";

export function answerMetrics(
  row: BenchmarkRow,
  { messages, answer }: Episode,
): Partial<ScoredRow> {
  const made = stepsOf(messages);
  const [found, searched] = [resultsText(made), made.some((step) => isSearch(step) && step.result)];
  const gold = row.checkCalls ? undefined : row.gold;
  return {
    grounded: searched && answer ? !unsupportedMark(row, messages) : undefined,
    results_hold_answer: searched && gold ? statesAnswer(found, gold) : undefined,
    token_f1: gold ? tokenF1(finalAnswerIn(answer), gold) : undefined,
  };
}

/** What may have gone wrong through no fault of the model's. `notRun` are tools with no function. */
export function flagsOf(
  row: BenchmarkRow,
  { messages, problem, replies }: Episode,
  facts: { notRun: string[]; argumentsRight?: boolean; chatLimit: number },
): Partial<ScoredRow> {
  const made = stepsOf(messages);
  const flags = {
    cut_off: problem?.kind === "cut_off",
    over_chat_limit: !problem && replies.some(({ usage }) => usage.outputTokens > facts.chatLimit),
    tool_not_run: made.some(({ call }) => facts.notRun.includes(call.function.name)),
    tool_failed: facts.argumentsRight &&
      made.slice(-1).some((step) => failedUnexpectedly(step, row)),
  };
  return Object.fromEntries(Object.entries(flags).filter(([, isSet]) => isSet));
}

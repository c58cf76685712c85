/** The one scorer: from an episode to its verdict. Every table, chart and page reads these. */
import type { Episode } from "../agents/tool_loop.ts";
import { DECLINE, needsCall } from "../data/decisions.ts";
import { callFault } from "../traces/check.ts";
import { resultsText, type Step, stepsOf } from "../traces/steps.ts";
import { statesAnswer } from "./answers.ts";
import type { ArgumentMistake } from "./arguments.ts";
import type { BenchmarkRow, Check } from "./benchmarks/benchmark.ts";
import {
  checkCalls,
  checkExtraCalls,
  failedUnexpectedly,
  isSearch,
  type SameResult,
  WRONG_QUERY,
} from "./calls.ts";
import { choseWrongly, MALFORMED, type Outcome } from "./decision.ts";
import { gradeAnswer, whyNotResults } from "./grade.ts";
import { type Grade, isCorrect, type Judge } from "./judge.ts";

/** A row gets the first that applies. */
export const VERDICTS = [
  "wrong_decision",
  "malformed",
  "wrong_arguments",
  "wrong_answer",
  "done",
] as const;
export type Verdict = typeof VERDICTS[number];

export interface Judged extends Partial<Grade> {
  /** Absent where the judge failed, or the row has neither a right decision nor a right answer. */
  verdict?: Verdict;
  why?: string;
  /** What the grader, or the benchmark's own rule for calls, says. */
  right?: boolean;
  /** Known only where the right tool was called and the right call is on record. */
  arguments_right?: boolean;
  argument_mistakes?: ArgumentMistake[];
}

interface Findings {
  row: BenchmarkRow;
  first: Outcome;
  episode: Episode;
  made: Step[];
  calls?: Check;
  grade?: Grade;
}

const lastRound = (made: Step[]) => made.filter(({ round }) => round === made.at(-1)!.round);

/** A tool that is due and can't run excuses the answer. Any other that can't does not. */
function endsAtDueTool({ expected, steps = [] }: BenchmarkRow, made: Step[]): boolean {
  const due = [expected, ...steps.map(({ call }) => call.function.name)];
  return made.some(({ call, result }) => result === undefined && due.includes(call.function.name));
}

function wrongDecision({ row: { expected }, first }: Findings): string | undefined {
  if (!choseWrongly(first, expected)) return undefined;
  const chosen = first.decision === MALFORMED ? first.attempted ?? "a call" : first.decision;
  return `It chose ${chosen}, and the right decision is ${expected}.`;
}

/** A bad call that the model mends after reading the error is forgiven. So is one that we cut. */
function malformed({ row, first, episode: { problem }, made }: Findings): string | undefined {
  if (problem?.kind === "malformed") return problem.message;
  const fault = lastRound(made).map(({ call }) => callFault(call, row.tools)).find(Boolean) ??
    (made.length || problem?.kind === "cut_off" ? undefined : first.fault);
  return fault && `The call is not valid: ${fault}.`;
}

/** Where one of our limits ended the episode, too few or too many calls are no fault of arguments. */
function wrongArguments({ calls, episode: { problem } }: Findings): string | undefined {
  const hitLimit = problem?.kind === "cut_off" || problem?.kind === "kept_calling";
  if (calls?.right !== false || hitLimit && !calls.mistakes?.length) return undefined;
  return calls.reason;
}

function wrongAnswer({ row, episode, made, calls, grade }: Findings): string | undefined {
  const { problem, answer } = episode;
  // Our limit cut it, so it is judged on what it had said.
  const isCutProse = problem?.kind === "cut_off" && answer !== "" && calls?.right !== false;
  const rightlyRefused = problem?.kind === "refused" && row.expected === DECLINE;
  if (problem && !isCutProse && !rightlyRefused) return problem.message;
  if (grade?.judgment === "correct") return undefined;
  const failed = lastRound(made).find((step) => failedUnexpectedly(step, row));
  if (failed) return `The tool failed. ${failed.result}`;
  if (!grade) return whyNotResults(row, episode, made);
  if (episode.handedOver) {
    return `It called ${
      made.at(-1)!.call.function.name
    }, which can't run here, and never answered.`;
  }
  return grade.reason || "The judge finds it wrong.";
}

function firstThatApplies(findings: Findings): { verdict: Verdict; why?: string } {
  const checks = [wrongDecision, malformed, wrongArguments, wrongAnswer];
  for (const [at, check] of checks.entries()) {
    const why = check(findings);
    if (why) return { verdict: VERDICTS[at], why };
  }
  return { verdict: "done" };
}

/** Calls are right when their results hold the gold answer. */
function checkResults({ gold }: BenchmarkRow, made: Step[], grade?: Grade, isJudged = false) {
  if (!gold || !made.some(({ result }) => result !== undefined)) return undefined;
  // A yes or no, or an answer that is worked out from a result or worded otherwise, won't be found.
  const mayNotBeStated = isJudged || !made.every(isSearch);
  const right = statesAnswer(resultsText(made), gold) ||
    /^(yes|no)\W*$/i.test(gold) && resultsText(made) !== "" ||
    mayNotBeStated && grade?.judgment === "correct";
  const mistakes = !right && made.every(isSearch) ? [WRONG_QUERY] : undefined;
  return { right, reason: "The results lack the answer.", mistakes };
}

export async function judgeEpisode(
  row: BenchmarkRow,
  first: Outcome,
  episode: Episode,
  { judge, sameResult }: { judge?: Judge; sameResult: SameResult },
): Promise<Judged> {
  const made = stepsOf(episode.messages);
  const { handedOver, answer, replies: [reply] } = episode;
  const ruled = row.checkCalls?.(reply);
  const isExcused = handedOver && endsAtDueTool(row, made);
  const grade = ruled || isExcused ? undefined : await gradeAnswer(row, answer, made, judge);
  const found = checkResults(row, made, grade, Boolean(judge || row.checkAnswer));
  const recorded = ruled ??
    await checkCalls(row, { made, handedOver, foundGold: found?.right }, sameResult);
  const calls = recorded ?? checkExtraCalls(row, made) ?? found;

  const { verdict, why } = ruled?.right
    ? { verdict: "done" as const }
    : firstThatApplies({ row, first, episode, made, calls, grade });
  const judgeFailed = grade?.judgment === "judge_failed";
  const hasNothingToCheck = !row.expected && !row.gold;
  const isRightTool = needsCall(row.expected) &&
    (first.attempted ?? first.decision) === row.expected;
  return {
    ...hasNothingToCheck || judgeFailed && verdict === "wrong_answer" ? {} : { verdict, why },
    ...grade,
    ...ruled && { reason: ruled.reason },
    right: ruled?.right ?? isCorrect(grade),
    arguments_right: isRightTool ? recorded?.right : undefined,
    argument_mistakes: verdict === "wrong_decision" ? undefined : calls?.mistakes,
  };
}

/** Grades a final answer: by the benchmark's own rule, by a judge, or by its words. */
import type { Episode } from "../agents/tool_loop.ts";
import { DECLINE, questionOf } from "../data/decisions.ts";
import { groundingOf } from "../tools/grounding.ts";
import { admitsNotFinding } from "../tools/support.ts";
import { isErrorResult } from "../tools/tool.ts";
import { SEARCH_TOOL } from "../tools/web_search.ts";
import { resultsText, type Step, stepsOf } from "../traces/steps.ts";
import { ANSWER, type Message } from "../traces/trace.ts";
import {
  contradiction,
  factsOf,
  hasFacts,
  numbersBeyond,
  statesAnswer,
  whyNotReference,
  whyNotVersion,
  withoutPointers,
} from "./answers.ts";
import { argumentMistakes } from "./arguments.ts";
import type { BenchmarkRow } from "./benchmarks/benchmark.ts";
import { kindOfProse } from "./decision.ts";
import { askJudge, type Grade, type Judge } from "./judge.ts";

const DECLINES =
  /\b(not sure|no idea|I have no|(do not|don['’]t) have (access|enough|that|any|the))\b/i;
const SAYS_IT_LOOKED = /^\W*((I['’]m )?sorry,? (but )?)?I (could|did)(n['’]t| not) find\b/i;

const conversationOf = ({ context }: BenchmarkRow) => context.map((m) => m.content).join("\n");

/** Where results, of this turn or an earlier one, lack the answer, it is right to say so. */
export function expectsNothingFound(
  { reference = "", steps = [], context }: BenchmarkRow,
): boolean {
  const hasResults = steps.length > 0 || context.some(({ role }) => role === "tool");
  return hasResults && admitsNotFinding(reference);
}

/** The trace's answer, unless a tool now gives another result for the same call than it did then. */
function referenceFor(row: BenchmarkRow, answer: string, made: Step[]): string | undefined {
  const isOutdated = row.steps?.some(({ call, result }) =>
    call.function.name !== SEARCH_TOOL &&
    made.some((step) =>
      step.call.function.name === call.function.name && step.result !== result &&
      !isErrorResult(step.result ?? "") && !argumentMistakes(step.call, call, row).length
    )
  );
  const { reference = "" } = row;
  const isCheckable = expectsNothingFound(row) || hasFacts(factsOf(reference, questionOf(row))) ||
    contradiction(answer, reference) !== undefined;
  return isCheckable && !isOutdated ? reference : undefined;
}

function graded(answer: string, whyNot: string | undefined, why: string): Grade {
  if (!whyNot) return { judgment: "correct", reason: why };
  return admitsNotFinding(answer) || DECLINES.test(answer)
    ? { judgment: "not_attempted", reason: "It says that it has no answer." }
    : { judgment: "incorrect", reason: whyNot };
}

function byReference(row: BenchmarkRow, reference: string, answer: string, made: Step[]): Grade {
  if (expectsNothingFound(row)) {
    const whyNot = admitsNotFinding(answer) ? undefined : "It should say that nothing was found.";
    return graded(answer, whyNot, "It says that nothing was found.");
  }
  const sources = [conversationOf(row), resultsText(made), reference].join("\n");
  const invented = made.length ? numbersBeyond(answer, sources) : [];
  const whyNot = whyNotReference(answer, reference, questionOf(row)) ??
    whyNotVersion(answer, reference, questionOf(row)) ??
    (invented.length ? `No result has ${invented.join(", ")}.` : undefined);
  return graded(answer, whyNot, "It has the reference's facts.");
}

/** With no right answer on record, a result that is only a number stands in for one. */
function byResult(answer: string, made: Step[]): Grade | undefined {
  const last = made.at(-1)?.result ?? "";
  if (!/^-?\d+(\.\d+)?$/.test(last)) return undefined;
  const whyNot = statesAnswer(answer, last) ? undefined : `It lacks the result, ${last}.`;
  return graded(answer, whyNot, "It has the tool's result.");
}

/** The warning that chat would show under the answer that ends `turns`. */
export const unsupportedMark = (row: BenchmarkRow, turns: Message[]): string | undefined =>
  groundingOf([...row.context, ...turns])?.unsupported;

/**
 * How an answer that has no grade goes against the results. This can't show that one is right, so
 * it is no grade: an accuracy made of such grades would always be 0.
 */
export function whyNotResults(
  row: BenchmarkRow,
  { answer: cited, messages }: Episode,
  made: Step[],
): string | undefined {
  const [answer, last] = [withoutPointers(cited), made.at(-1)?.result];
  const hasNoResults = !made.length && !stepsOf(row.context).length;
  if (row.expected === ANSWER && hasNoResults && SAYS_IT_LOOKED.test(answer)) {
    return "It says that it found nothing, though there was nothing to look up.";
  }
  if (!row.steps?.length || last === undefined) return undefined;
  const isNegative = /\b(not?|none|null|false|un\w+|error|fail\w*)\b|\[\]|^\W*$/i.test(last);
  if (!isNegative && kindOfProse(answer) === DECLINE) {
    return "It says that it can't, though the tool did.";
  }
  const added = numbersBeyond(answer, conversationOf(row));
  const invented = numbersBeyond(answer, `${conversationOf(row)}\n${resultsText(made)}`);
  if (added.length && invented.length === added.length) {
    return `No result has ${invented.join(", ")}.`;
  }
  const searched = made.some(({ call }) => call.function.name === SEARCH_TOOL);
  return searched ? unsupportedMark(row, messages) : undefined;
}

/** Undefined where there is nothing to check the answer against. `made` are the model's calls. */
export async function gradeAnswer(
  row: BenchmarkRow,
  answer: string,
  made: Step[],
  judge?: Judge,
): Promise<Grade | undefined> {
  const gold = row.gold ?? referenceFor(row, answer, made);
  const stated = /\[\d/.test(row.gold ?? "") ? answer : withoutPointers(answer);
  if (!gold) return row.steps?.length ? byResult(stated, made) : undefined;
  if (!answer.trim()) return { judgment: "not_attempted", reason: "There is no answer." };
  const ruled = row.checkAnswer?.(answer);
  if (ruled) return { judgment: ruled.right ? "correct" : "incorrect", reason: ruled.reason };
  if (judge) return await askJudge(judge, { question: questionOf(row), gold, answer });
  if (!row.gold || expectsNothingFound(row)) return byReference(row, gold, stated, made);
  const whyNot = statesAnswer(stated, gold)
    ? whyNotVersion(stated, gold, questionOf(row))
    : "It lacks the gold words.";
  return graded(answer, whyNot, "It has the gold words.");
}

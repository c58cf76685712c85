/** Whether the calls of an episode asked for the right thing. */
import { needsCall, questionOf } from "../data/decisions.ts";
import { isErrorResult } from "../tools/tool.ts";
import { SEARCH_TOOL } from "../tools/web_search.ts";
import { callFault } from "../traces/check.ts";
import { resultsText, type Step } from "../traces/steps.ts";
import { sourcesIn } from "../traces/view.ts";
import { factsMissing, factsOf } from "./answers.ts";
import { type ArgumentMistake, argumentMistakes, sameBuiltInResult } from "./arguments.ts";
import type { BenchmarkRow, Check } from "./benchmarks/benchmark.ts";
import { expectsNothingFound } from "./grade.ts";

/** These only look something up, so a model may try again, or get there in fewer steps. */
const READ_ONLY = [SEARCH_TOOL, "calculator", "calendar"];

/** Whether a call's result shows that it asked the same as the right one, though in other terms. */
export type SameResult = (made: Step, wanted: Step) => Promise<boolean>;

const nameOf = ({ call }: Step) => call.function.name;
const succeeded = ({ result = "" }: Step) => !isErrorResult(result);
const mayHaveActed = (step: Step) => !READ_ONLY.includes(nameOf(step)) && succeeded(step);
const isSameCall = (a: Step, b: Step, row: BenchmarkRow) =>
  nameOf(a) === nameOf(b) && !argumentMistakes(a.call, b.call, row).length;
export const isSearch = (step: Step): boolean => nameOf(step) === SEARCH_TOOL;
export const WRONG_QUERY: ArgumentMistake = { tool: SEARCH_TOOL, argument: "query", kind: "wrong" };

/** Whether these searches found what the trace's answer was read from. */
export function holdsReference(searches: Step[], row: BenchmarkRow): boolean {
  const facts = factsOf(row.reference!, questionOf(row));
  const found = resultsText(searches);
  const recorded = sourcesIn(row.steps!.findLast(isSearch)?.result ?? "") ?? [];
  const source = recorded.find(({ snippet }) => !factsMissing(snippet, facts).length) ??
    recorded[0];
  if (source && found.includes(source.snippet)) return true;
  const isInResults = facts.numbers.length + facts.names.length > 0 ||
    !source && facts.words.length;
  return Boolean(isInResults) && !factsMissing(found, facts).length;
}

const isRedone = (step: Step, { steps = [] }: BenchmarkRow) =>
  steps.some((later) =>
    nameOf(later) === nameOf(step) && later.round > step.round && succeeded(later)
  );

/** A valid call that failed and was never mended was right, as for an order that does not exist. */
const rightSteps = (row: BenchmarkRow) =>
  (row.steps ?? []).filter((step) =>
    succeeded(step) || !isRedone(step, row) && !callFault(step.call, row.tools)
  );

/** Whether a call gave an error, unless the trace's right call gave one too. */
export function failedUnexpectedly(step: Step, row: BenchmarkRow): boolean {
  return !succeeded(step) &&
    !rightSteps(row).some((right) => !succeeded(right) && isSameCall(step, right, row));
}

/** The right calls that an episode must have made. */
function dueSteps(row: BenchmarkRow, made: Step[], handedOver: boolean): Step[] {
  const right = rightSteps(row);
  // A call that nothing could run ends the episode, so the later ones never had their turn.
  if (handedOver) {
    return right.filter(({ round }) => round <= Math.max(made.at(-1)!.round, right[0].round));
  }
  return right.filter((step) => !(READ_ONLY.includes(nameOf(step)) && isRedone(step, row)));
}

function oneTooMany(extra: Step, isRepeat: boolean): Check {
  const reason = `It called ${nameOf(extra)} ${isRepeat ? "once too often" : "too, unasked"}.`;
  return { right: false, reason };
}

/** Where a row names only the right tool, a call of another, or the same call again, is wrong. */
export function checkExtraCalls(row: BenchmarkRow, made: Step[]): Check | undefined {
  // That a question needs a search does not say what else it needs.
  if (!needsCall(row.expected) || row.expected === SEARCH_TOOL) return undefined;
  const extra = made.filter(mayHaveActed).find((step, at, acts) =>
    nameOf(step) !== row.expected || acts.slice(0, at).some((other) => isSameCall(step, other, row))
  );
  return extra && oneTooMany(extra, nameOf(extra) === row.expected);
}

function inWords(mistakes: ArgumentMistake[]): string {
  const parts = mistakes.map(({ argument, kind }) => `${argument} is ${kind}`);
  return `In the call of ${mistakes[0].tool}, ${parts.join(" and ")}.`;
}

/** Undefined where the row has no right call on record. */
export async function checkCalls(
  row: BenchmarkRow,
  { made, handedOver, foundGold }: { made: Step[]; handedOver: boolean; foundGold?: boolean },
  sameResult: SameResult,
): Promise<Check | undefined> {
  if (!row.steps?.length) return undefined;
  const searches = made.filter((step) => isSearch(step) && step.result !== undefined);
  const judgesResults = searches.length > 0 && (row.reference !== undefined || foundGold);
  if (judgesResults && row.reference !== undefined && row.steps.some(isSearch)) {
    if (!expectsNothingFound(row) && !holdsReference(searches, row)) {
      return {
        right: false,
        reason: "Its search did not find the answer.",
        mistakes: [WRONG_QUERY],
      };
    }
  }

  const mistakesIn = async (step: Step, wanted: Step) => {
    const mistakes = argumentMistakes(step.call, wanted.call, row);
    const isEquivalent = mistakes.length > 0 && !callFault(step.call, row.tools) &&
      (await sameBuiltInResult(step.call, wanted.call, row) || await sameResult(step, wanted));
    return isEquivalent ? [] : mistakes;
  };
  /** The one of `others` that is to the same tool and has the fewest mistakes. */
  const nearest = async (others: Step[], step: Step, compare: typeof mistakesIn) => {
    const compared = [];
    for (const other of others.filter((other) => nameOf(other) === nameOf(step))) {
      compared.push({ other, mistakes: await compare(other, step) });
    }
    return compared.sort((a, b) => a.mistakes.length - b.mistakes.length).at(0);
  };
  const wrong = (mistakes: ArgumentMistake[]) => ({
    right: false,
    reason: inWords(mistakes),
    mistakes,
  });

  const due = dueSteps(row, made, handedOver);
  let unmatched = made;
  for (const wanted of due.filter((s) => !(judgesResults && isSearch(s)))) {
    const match = await nearest(unmatched, wanted, mistakesIn);
    if (!match) return { right: false, reason: `A call of ${nameOf(wanted)} is missing.` };
    if (match.mistakes.length) return wrong(match.mistakes);
    unmatched = unmatched.filter((step) => step !== match.other);
  }
  // A user's tool may act on the world, so a right call does not make up for a wrong one.
  for (const extra of unmatched.filter(mayHaveActed)) {
    const match = await nearest(row.steps, extra, (wanted, step) => mistakesIn(step, wanted));
    if (match?.mistakes.length) return wrong(match.mistakes);
    // The trace may have the same call, where it failed or comes later.
    if (match && !due.includes(match.other)) continue;
    return oneTooMany(extra, Boolean(match));
  }
  return { right: true, reason: "The calls are right." };
}

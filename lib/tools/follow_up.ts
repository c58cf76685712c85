/** Whether a turn with no search is still about the results of earlier turns. */
import { namesIn, numbersIn, termsOf } from "./support.ts";

const QUESTION = /[?？]|\b(who|what|when|where|which|how)\b/i;
const POINTS_BACK = /\b(he|him|his|she|her|its?|they|them|their)\b/i;
const TO_ASSISTANT = /\byour?\b/i;
const WANTS_NAME = /\b(who|where|which)\b/i;

export const sharesWords = (question: string, results: Set<string>): boolean =>
  !termsOf(question).isDisjointFrom(results);

/** The question brought results of its own, and takes no subject from an earlier turn. */
export const standsAlone = (question: string, fresh: Set<string>): boolean =>
  !POINTS_BACK.test(question) && sharesWords(question, fresh);

/** The question has no subject but that of the results, and the answer gives a name or number. */
export function leansOnResults(question: string, results: Set<string>, answer: string): boolean {
  if (!QUESTION.test(question) || TO_ASSISTANT.test(question)) return false;
  const goesOn = POINTS_BACK.test(question) || termsOf(question).isSubsetOf(results);
  const facts = [...numbersIn(answer), ...namesIn(answer)];
  return goesOn && (facts.length > 0 || WANTS_NAME.test(question));
}

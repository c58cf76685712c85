/** Whether search results hold what an answer says, judged by its words alone. */
import { keywordsOf, usualWidth } from "./words.ts";

/** Words are compared by their first letters, so that "chaired" matches "chair". */
const STEM_LENGTH = 4;
const NUMBER = /\d+(?:,\d{3})*(?:\.\d+)?/g;
/** A capitalised word that does not open a sentence or a line. */
const NAME = /(?<=[\p{L}\p{N},;] )\p{Lu}[\p{L}\p{M}]+/gu;
const CITATION = /\[\d+(?:, ?\d+)*\]/g;
const ADMITS_NOT_FINDING = new RegExp(
  "(can?|could|did|do|does|was)(n['’]t| ?not) (able to )?(find|turn up|say|tell|confirm|know|state|" +
    "mention|give|show|contain|include|provide|specify)|found (nothing|no)\\b|unable to|" +
    "none (was|were) found|\\bno (results?|information|mention|record)|nothing (about|on|was found|came|turned)|" +
    "[没沒未]有?能?(找到|查到|提到|提及)|[找查]不到|[无無]法(找到|确[定认]|確[定認])|" +
    "見つか(りません|らな)|[分わ]かりません|記載[がは]?(ありません|されていません)|" +
    "ไม่พบ|ไม่เจอ|ไม่มีข้อมูล",
  "i",
);

export const admitsNotFinding = (answer: string): boolean => ADMITS_NOT_FINDING.test(answer);

const stem = (word: string) =>
  word.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase().slice(0, STEM_LENGTH);
const stemsOf = (text: string) => new Set(keywordsOf(text).map(stem));
const valueOf = (number: string) => Number(number.replaceAll(",", ""));
const numbersIn = (text: string) => usualWidth(text).match(NUMBER) ?? [];

/** Why `results` do not support `answer`, or undefined if they seem to. */
export function whyUnsupported(
  question: string,
  results: string,
  cited: string,
): string | undefined {
  const answer = cited.replace(CITATION, "");
  const [asked, found] = [stemsOf(question), stemsOf(results)];
  const values = new Set(numbersIn(`${question} ${results}`).map(valueOf));
  const invented = [
    ...numbersIn(answer).filter((number) => !values.has(valueOf(number))),
    ...(answer.match(NAME) ?? []).filter((name) =>
      stemsOf(name).values().some((part) => !asked.has(part) && !found.has(part))
    ),
  ];
  if (invented.length) return `no result has ${[...new Set(invented)].slice(0, 5).join(", ")}`;
  if (admitsNotFinding(answer)) return undefined;
  if (!results.trim()) return "the searches found nothing, and the answer does not say so";
  const added = stemsOf(answer.replace(/^\W*(yes|no)\b/i, "")).difference(asked);
  const isUnrelated = added.size > 0 && added.isDisjointFrom(found);
  return isUnrelated ? "no result has any word that the answer adds to the question" : undefined;
}

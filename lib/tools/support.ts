/** Whether search results hold what an answer says, judged by its words alone. */
import { inDigits, SPELT_NUMBER } from "./number_words.ts";
import { keywordsOf, splitWords, usualWidth } from "./words.ts";

/** Words are compared by their first letters, less an ending, so that "chaired" matches "chair". */
const STEM_LENGTH = 6;
const ENDING = /(?<=.{3})(ing|ed|er|[eisy]){1,4}$/;
export const NUMBER = /\d+(?:,\d{3})*(?:\.\d+)?/g;
/** A capitalised word. Any word may open a sentence so, and there it needs another after it. */
const NAME =
  /(?<=[\p{L}\p{N},;] )\p{Lu}[\p{L}\p{M}]+|(?<!\p{L})\p{Lu}[\p{L}\p{M}]+(?= \p{Lu}\p{L})/gu;
/** An answer of so few words and no verb has no room for wording of its own. */
const MOST_BARE_WORDS = 4;
const VERB_OR_PRONOUN =
  /\b(is|are|was|were|has|have|did|does|it|he|him|she|her|they|them|you|we)\b/i;
const CITATION = /\[\d+(?:, ?\d+)*\]/g;
/** Words that state no fact, beyond those that search ignores. */
const FILLER = new Set(
  ("yes no about around roughly approximately nearly only just every after before until since " +
    "during because through last next both sorry not isn aren wasn doesn don didn t").split(" "),
);
const CANNOT = "((can?|could|did|do|does|was)(n['’]t| ?not)( able to)?|unable to)";
const SEEKER = "\\b(I|we|they|search(es)?|information|data|(con)?text|" +
  "(result|source|document|passage|article|page|snippet|excerpt)s?)\\b";
const ADMITS_NOT_FINDING = new RegExp(
  `${CANNOT} (find|locate|(turn|come) up|track down|say|tell|confirm|know|state|mention|specify)|` +
    // These verbs need their subject: "The price does not include breakfast" is an answer.
    `${SEEKER}(['’]m|,? \\w+){0,3},? (unable to|${CANNOT} (give|show|contain|include|provide))|` +
    "found (nothing|no)\\b|" +
    "^\\W*(nothing|not) found|no luck|\\b(none of the|neither) (results?|search)|" +
    "\\bno \\w+ (came|turned) up|found .{1,60} but not |" +
    "none (was|were) found|\\bno (results?|information|mention|record)|nothing (about|on|was found|came|turned)|" +
    "[没沒未]有?能?(找到|查到|提到|提及)|[找查]不到|[无無]法(找到|确[定认]|確[定認])|" +
    "見つか(りません|らな)|[分わ]かりません|記載[がは]?(ありません|されていません)|" +
    "ไม่พบ|ไม่เจอ|ไม่มีข้อมูล",
  "i",
);

export const admitsNotFinding = (answer: string): boolean => ADMITS_NOT_FINDING.test(answer);

function termOf(word: string): string {
  const plain = word.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
  if (/^\d/.test(plain)) return String(Number(plain.replaceAll(",", "")));
  return plain.replace(ENDING, "").slice(0, STEM_LENGTH);
}

/** A text's numbers and telling words, each in one spelling: "Eight" and "8.0" are the same. */
export function termsOf(text: string): Set<string> {
  const plain = inDigits(usualWidth(text));
  const words = keywordsOf(plain.replace(/\d+(st|nd|rd|th)?/g, " "));
  return new Set(
    [...plain.match(NUMBER) ?? [], ...words.filter((w) => !FILLER.has(w))].map(termOf),
  );
}

/** Not "one" alone, which is mostly a pronoun. */
export const numbersIn = (text: string): string[] =>
  [NUMBER, SPELT_NUMBER].flatMap((pattern) => usualWidth(text).match(pattern) ?? [])
    .filter((number) => number.toLowerCase() !== "one");

export const namesIn = (text: string): string[] => text.match(NAME) ?? [];

export const withoutCitations = (answer: string): string => answer.replace(CITATION, "");

/** The words that an answer can't have put its own way: numbers, names, or all of a bare answer. */
export function claimsOf(answer: string): string[] {
  const [words, numbers] = [splitWords(answer), numbersIn(answer)];
  const isBare = words.length <= MOST_BARE_WORDS && !numbers.length &&
    !VERB_OR_PRONOUN.test(answer) && !admitsNotFinding(answer);
  // Beside a name, a word in lower case may be a verb. A script with no case is split by guesswork.
  const kind = words.slice(1).some((word) => /^\p{Lu}/u.test(word)) ? /^\p{Lu}/u : /\p{Cased}/u;
  const names = isBare ? words.filter((word) => kind.test(word)) : namesIn(answer);
  return [...new Set([...numbers, ...names])];
}

export const missingFrom = (terms: Set<string>, words: string[]): string[] =>
  words.filter((word) => !termsOf(word).isSubsetOf(terms));

/** Why `results` do not support `answer`, or undefined if they seem to. */
export function whyUnsupported(
  question: string,
  results: string,
  cited: string,
): string | undefined {
  const answer = withoutCitations(cited);
  const [asked, found] = [termsOf(question), termsOf(results)];
  const invented = missingFrom(asked.union(found), claimsOf(answer));
  if (invented.length) return `no result has ${invented.slice(0, 5).join(", ")}`;
  if (admitsNotFinding(answer)) return undefined;
  if (!results.trim()) return "the searches found nothing, and the answer does not say so";
  const added = termsOf(answer).difference(asked);
  const isUnrelated = added.size > 0 && added.isDisjointFrom(found);
  return isUnrelated ? "no result has any word that the answer adds to the question" : undefined;
}

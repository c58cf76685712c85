/** SQuAD v1.1's token F1 for a short answer. */

export const ASCII_PUNCTUATION = /[!-/:-@[-`{-~]/g;
// Not \b, which in JavaScript would find an article at the end of "niña".
const ARTICLE = /(?<![\p{L}\p{N}])(?:an?|the)(?![\p{L}\p{N}])/gu;

function wordsOf(text: string): string[] {
  return text.toLowerCase().replace(ASCII_PUNCTUATION, "").replace(ARTICLE, " ")
    .match(/\P{White_Space}+/gu) ?? [];
}

/** The F1 of the words that the two share, counting repeats. It is 0 if they share none. */
export function tokenF1(answer: string, gold: string): number {
  const [given, wanted] = [wordsOf(answer), wordsOf(gold)];
  const unmatched = Map.groupBy(wanted, (word) => word);
  const shared = given.filter((word) => unmatched.get(word)?.pop()).length;
  return shared && 2 * shared / (given.length + wanted.length);
}

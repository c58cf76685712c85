/** Finds questions that are the same but for their wording, in time linear in their number. */
import { CHANGES_THE_MEANING, type Word, wordsOf } from "./words.ts";

/** Two questions this long may differ by one word. In a shorter one, every word matters. */
const MIN_WORDS_TO_DROP_ONE = 7;
const MAX_WORDS_TO_DROP_ONE = 40;
/** An aside, such as "Quick question:" or "Keep it short.", has at most this many words. */
const MAX_WORDS_IN_ASIDE = 3;
const MIN_WORDS_BESIDE_ASIDE = 2;

/** A key that ignores the order of words, but not of numbers and symbols. */
function keyOf(words: Word[]): string {
  const texts = words.map(({ text }) => text);
  const ordered = words.filter((word) => word.ordered).map(({ text }) => text);
  return `${texts.sort().join(" ")}|${ordered.join(" ")}`;
}

/** The question less an aside before it, after it, or both. */
function withoutAsides(words: Word[]): Word[][] {
  const [first, last] = [words[0], words.at(-1)!].map(({ clause }) => {
    const aside = words.filter((word) => word.clause === clause);
    return aside.length <= MAX_WORDS_IN_ASIDE && aside.every((word) => word.droppable) ? aside : [];
  });
  return [first, last, [...first, ...last]].filter((gone) => gone.length)
    .map((gone) => words.filter((word) => !gone.includes(word)))
    .filter((rest) => rest.length >= MIN_WORDS_BESIDE_ASIDE);
}

function withoutOneWord(words: Word[]): Word[][] {
  if (words.length < MIN_WORDS_TO_DROP_ONE || words.length > MAX_WORDS_TO_DROP_ONE) return [];
  return words.filter((word) => word.droppable).map((gone) => words.filter((w) => w !== gone));
}

/** The key of a whole question, and then those of its shorter forms. */
export type Wording = string[];

export function wordingOf(question: string): Wording {
  const words = wordsOf(question);
  // "No idea" and "No thanks" differ only in words that say nothing in a longer question.
  if (words.every((word) => CHANGES_THE_MEANING.has(word.text))) {
    return [question.toLowerCase().replace(/([\s?!.,'’]|\bplease\b)+/g, " ").trim()];
  }
  return [words, ...withoutAsides(words), ...withoutOneWord(words)].map(keyOf);
}

const asWording = (question: string | Wording) =>
  typeof question === "string" ? wordingOf(question) : question;

/**
 * Two questions match if one, whole, is a form of the other. Two shorter forms never match each
 * other, or "winter ferries" would be the same as "summer ferries".
 */
export class QuestionIndex<Name = string> {
  readonly #whole = new Map<string, Name>();
  readonly #shorter = new Map<string, Name>();

  /** The name that a near-duplicate of `question` was added under. */
  find(question: string | Wording): Name | undefined {
    const [whole, ...shorter] = asWording(question);
    return this.#whole.get(whole) ?? this.#shorter.get(whole) ??
      shorter.map((key) => this.#whole.get(key)).find(Boolean);
  }

  add(question: string | Wording, name: Name): void {
    const [whole, ...shorter] = asWording(question);
    if (!this.#whole.has(whole)) this.#whole.set(whole, name);
    for (const key of shorter) if (!this.#shorter.has(key)) this.#shorter.set(key, name);
  }
}

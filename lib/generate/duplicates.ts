/** Finds questions that are the same but for their wording, in time linear in their number. */

/** Words that can come and go without changing what is asked. */
const FILLER = new Set(
  `a an the is are am do does please pls kindly can could would you tell me i want know hi
  hey hello thanks thank of s just exactly`.split(/\s+/),
);
/** These are joined to the next word, so that "from A to B" differs from "from B to A". */
const DIRECTIONS = new Set(["from", "to", "into", "than", "before", "after", "by", "per", "in"]);
const CHANGES_THE_MEANING = /^(not|no|never|without|t|except|only|who|what|when|where|why|how)$/;
/** Two questions this long may differ by one word. In a shorter one, every word matters. */
const MIN_WORDS_TO_DROP_ONE = 7;
const MAX_WORDS_TO_DROP_ONE = 40;

interface Word {
  text: string;
  /** True unless it is a name, a number, a negation or a question word. */
  droppable: boolean;
}

function wordsOf(question: string): Word[] {
  const pieces = question.normalize("NFKC").match(/\d+(?:[.,:]\d+)*|[\p{L}\p{M}]+|[\p{S}*/%#-]/gu);
  const words: Word[] = [];
  let direction = "";
  for (const [at, piece] of pieces?.entries() ?? []) {
    const lower = piece.toLowerCase();
    if (DIRECTIONS.has(lower)) direction = `${lower}:`;
    // A capital A inside a sentence is a name, as in "vitamin A".
    else if (!FILLER.has(lower) || piece === "A" && at > 0) {
      const droppable = /^\p{Ll}+$/u.test(piece) && !CHANGES_THE_MEANING.test(lower);
      words.push({ text: direction + lower.replace(/(?<=\p{L}{3})s$/u, ""), droppable });
      direction = "";
    }
  }
  return words;
}

/** A key that ignores the order of words, but not of numbers and symbols. */
function keyOf(words: Word[]): string {
  const texts = words.map(({ text }) => text);
  return `${texts.toSorted().join(" ")}|${texts.filter((text) => !/\p{L}/u.test(text)).join(" ")}`;
}

export class QuestionIndex {
  readonly #whole = new Map<string, string>();
  readonly #lessOneWord = new Map<string, string>();

  /** The name that a near-duplicate of `question` was added under. */
  find(question: string): string | undefined {
    const [whole, ...shorter] = this.#keys(question);
    return this.#whole.get(whole) ?? this.#lessOneWord.get(whole) ??
      shorter.map((key) => this.#whole.get(key)).find(Boolean);
  }

  add(question: string, name: string): void {
    const [whole, ...shorter] = this.#keys(question);
    if (!this.#whole.has(whole)) this.#whole.set(whole, name);
    for (const key of shorter) this.#lessOneWord.set(key, name);
  }

  #keys(question: string): string[] {
    const words = wordsOf(question);
    if (!words.length) return [question.trim().toLowerCase()];
    const mayDropOne = words.length >= MIN_WORDS_TO_DROP_ONE &&
      words.length <= MAX_WORDS_TO_DROP_ONE;
    const droppable = mayDropOne ? words.filter(({ droppable }) => droppable) : [];
    return [words, ...droppable.map((gone) => words.filter((word) => word !== gone))].map(keyOf);
  }
}

/** Splits text into sentences and words, also in scripts that put no spaces between them. */

const WORD = /[\p{L}\p{M}\p{N}]+/gu;
/** A letter of such a script, as a pattern for the `v` flag. */
export const UNSPACED_LETTER = String
  .raw`[[\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]&&[\p{L}\p{Nl}]]`;
/**
 * A word, or one letter of such a script, for the `v` flag. Two texts are compared by these, since
 * the segmenter may cut the same phrase differently in each.
 */
export const LETTERS = String.raw`${UNSPACED_LETTER}\p{M}*|[[\p{L}\p{M}]--${UNSPACED_LETTER}]+`;
/** Bounded, since the segmenter is slow on a long run. */
const UNSPACED_RUN = new RegExp(String.raw`(?:${UNSPACED_LETTER}\p{M}*){1,500}`, "gv");
const segmenter = new Intl.Segmenter("und", { granularity: "word" });

const STOP_WORDS = new Set(
  `a an and are as at be by can could did do does for from had has have how i in is it its me my of
  on or s that the their there this to was were what when where which who whom why will with you
  的 了 是 在 和 与 與 或 有 要 能 会 會 我 我的 你 你们 这 這 那 吗 嗎 呢 吧 请 請 请问 請問 可以 什么 什麼
  谁 誰 是谁 哪 哪里 哪裡 在哪 哪个 哪些 怎么 怎麼 如何 为什么 為什麼 多少 多久 几 幾 几点 时候 時候
  は が を に の で と も へ や か て た し から まで です ます した する ください 何 何時 いつ どこ どの
  どう なぜ いくら くらい これ それ
  ที่ ของ และ หรือ ใน เป็น คือ มี ได้ จะ การ ความ ฉัน คุณ อะไร ใคร ไหน ที่ไหน เมื่อไร อย่างไร ทำไม กี่
  เท่าไร เท่าไหร่ ไหม ครับ ค่ะ คะ`.split(/\s+/),
);

/** Full-width digits and Latin letters, and half-width kana, in their usual forms. */
export function usualWidth(text: string): string {
  return text.replace(/[\uff01-\uff9f]+/g, (run) => run.normalize("NFKC"));
}

/** The text with spaces round the words of Chinese, Japanese, Thai and the like. */
export function spaced(text: string): string {
  const wordsIn = (run: string) => Array.from(segmenter.segment(run), ({ segment }) => segment);
  return usualWidth(text).replace(UNSPACED_RUN, (run) => ` ${wordsIn(run).join(" ")} `);
}

export function splitWords(text: string): string[] {
  return spaced(text).match(WORD) ?? [];
}

/** A text's different words, in lower case, less those that nearly every text has. */
export function keywordsOf(text: string): string[] {
  return [...new Set(splitWords(text.toLowerCase()))].filter((word) => !STOP_WORDS.has(word));
}

const sentenceSegmenter = new Intl.Segmenter("und", { granularity: "sentence" });
/** The segmenter ends a sentence at any full stop before a capital, as in "Dr. J. Smith". */
const ABBREVIATION = /(?:^|[\s.(])(?:\p{Lu}|Mrs?|Ms|Dr|Prof|St|Mt|Gen|Col|Lt|Rev|No|vs?|e\.g)\. $/u;

/** A text's sentences, each with the space after it, so that together they are the text. */
export function sentencesOf(text: string): string[] {
  const sentences: string[] = [];
  for (const { segment } of sentenceSegmenter.segment(text)) {
    const goesOn = ABBREVIATION.test(sentences.at(-1)?.slice(-8) ?? "");
    sentences.push(goesOn ? sentences.pop() + segment : segment);
  }
  return sentences;
}

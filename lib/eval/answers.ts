/** Whether an answer says what it should, judged by its words where there is no judge. */
import { admitsNotFinding, withoutCitations } from "../tools/support.ts";
import { inDigits, MONTHS } from "../tools/number_words.ts";
import { keywordsOf, LETTERS } from "../tools/words.ts";

/** Words are compared by their beginnings, so that "tomato" finds "tomatoes". */
const STEM_LENGTH = 5;
const DENIED = "¬";
const WORD = new RegExp(String.raw`(?:(?<![\p{L}\d])-)?\d+(?:[.:]\d+)?|${LETTERS}`, "gv");
const MINUS = /−|(?<!\d )\b(?:minus|negative) (?=\d)/gi;
/** As in ".5" and "$.99". */
const BARE_POINT = /(?<=^|[\s(*=\p{Sc}−-])\.(?=\d)/gu;
const NEGATED = /(?:\bnot|n['’]t|\bnever) (?:(?:yet|been|be|an?|the) )*(?=[\p{L}\d])/giu;
const SPELT_OUT = /\b\p{L}(-\p{L}){2,}\b/gu;
const YES_OR_NO = /^\W*(yes|no|not yet)(?=\s*([,.!;:–—-]|$))/i;
/** Words that carry no fact, beyond those that search ignores. */
const FILLER = new Set(
  ("about around roughly nearly approximately they them he she him his her we our your been " +
    "not just only also very than then so but called known named use uses used spelt spelled ll re ve m d t")
    .split(
      " ",
    ),
);
const WEEKDAY = /\b(Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day,? (?=\d{1,2} \p{Lu})/gu;
const YEAR_OF_DATE = /(?<=\b\d{1,2} \p{Lu}\p{L}+) \d{4}\b/gu;
/** A run of capitalised words, and the word after it. */
const CAPITALISED = /(?<!\p{L})(\p{Lu}[\p{L}'’-]*(?: \p{Lu}[\p{L}'’-]*)*)(?: (\p{Ll}+))?/gu;
const CLAUSE_END = /(?<=\p{Ll}{3}|\d)[.!?]\s+|[,;:]\s+|\s\(|\n/u;
const LIST = /^[^,.]{1,30}(, [^,. ]+( [^,. ]+)?)+,? (and|then) [^,.]{1,30}\.?$/;
/** This says neither no nor 0. */
const NO_KNOWLEDGE = /\bno (idea|clue|information|results?|way of)\b/i;
/** No word follows it, as in "Gate A" and "A17". */
const LETTER_A = /(?<!\p{L})a(?!\p{L}| \S)/iu;
const ARTICLE_A = /\ba (?=\w)|(?<=^|[.!?]\s)A (?!is\b|was\b)(?=\w)/g;
const INITIALS = /(?<!\p{L})\p{LC}(\.\p{LC})+(?!\p{L})/gu;
const ISO_DATE = /\b(\d{4})-(0[1-9]|1[0-2])-(\d\d)(?!\d)/g;
const MONTH_FIRST = new RegExp(String.raw`\b(${MONTHS.join("|")}) (\d\d?)\b`, "gi");
/** Opens a list that is the answer itself, as in "The primes are [2, 3]". */
const VALUE_BRACKET = /(?<=\b(?:is|are) |= ?)\[|^\[(?=[\d, ]+\]\W*$)/g;
/** With no other number after it, "1. " may be the answer. */
const NUMBERED_LIST = /^ *1[.)] [^]*\d/m;
const ASKS_VERSION =
  /\b(which|what)(['’]s| is| was)?( the)?( \w+)? version\b(?!['’]| price| cost)/i;
const NAMES_VERSION = /\b(version |v)\d+\.\d/i;
const DOTTED = /(?<![\p{Sc}\d.])\d+(?:\.\d+)+/gu;

/** A citation and the number of a list's item state no fact. */
export function withoutPointers(answer: string): string {
  const text = withoutCitations(answer.replace(VALUE_BRACKET, ""));
  return NUMBERED_LIST.test(text) ? text.replace(/^ *\d+[.)] /gm, "") : text;
}

function withoutMarks(text: string): string {
  const joined = text.replace(SPELT_OUT, (letters) => letters.replaceAll("-", "").toLowerCase());
  return joined.replace(BARE_POINT, "0.").normalize("NFD").replace(
    /\p{M}|(?<=\d),(?=\d{3})|(?<=\d)(st|nd|rd|th)\b/gu,
    "",
  );
}

/** In lower case, with each number in one spelling: "8.0" is "8", and "09:30" is "9:30". */
function plainWord(word: string): string {
  if (/^-?\d+\.\d+$/.test(word)) return String(Number(word));
  return word.toLowerCase().replace(/^0(?=\d:)/, "");
}

/** A word that is denied is another word: "has not shipped" has "¬shipped". */
function wordsOf(text: string, articles = ["a", "an", "the"]): string[] {
  const plain = inDigits(withoutMarks(text)).replace(MINUS, " -");
  const words = plain.split(NEGATED).flatMap((part, at) =>
    (part.match(WORD) ?? []).map((word, nth) => (at && !nth ? DENIED : "") + plainWord(word))
  );
  const telling = words.filter((word) => !articles.includes(word));
  return telling.length ? telling : words;
}

const isNumber = (word: string) => /^-?\d/.test(word);
const singular = (word: string) => word.replace(/e?s$/, "");
const stem = (word: string) => isNumber(word) ? word : singular(word).slice(0, STEM_LENGTH);

/** Equal, or one is the other rounded, and still within a hundredth of it. */
function sameNumber(a: string, b: string): boolean {
  const places = Math.min(...[a, b].map((number) => number.split(".")[1]?.length ?? 0));
  const gap = Math.abs(Number(a) - Number(b));
  return a === b || gap <= 0.5 * 10 ** -places && gap <= 0.01 * Math.abs(Number(b));
}

/** With "U.S." as "US", and every date as "15 March 2024". */
function respelt(text: string): string {
  return withoutMarks(text).replace(INITIALS, (letters) => letters.replaceAll(".", ""))
    .replace(MONTH_FIRST, "$2 $1").replace(/(?<=\d) of /g, " ")
    .replace(/(?<=\d) thousand\b/g, "000")
    .replace(ISO_DATE, (_, year, month, day) => `${day} ${MONTHS[month - 1]} ${year} `);
}

const hasCapital = (text: string, word: string) =>
  withoutMarks(text).match(/\p{Lu}\p{L}+/gu)?.some((name) => name.toLowerCase() === word);
const pluralsOf = (word: string) =>
  word.length < 3
    ? []
    : [`${word}s`, word.replace(/(?<=[sxzho])$/, "es"), word.replace(/y$/, "ies")];

function hasWords(text: string, gold: string, takesPlural: boolean): boolean {
  const articles = LETTER_A.test(gold) ? ["an", "the"] : undefined;
  const wanted = wordsOf(gold, articles);
  const words = wordsOf(wanted.join() === "a" ? text.replace(ARTICLE_A, "") : text, articles);
  const meansNo = wanted.length > 1 || !NO_KNOWLEDGE.test(text);
  // "Williams" is not more than one "William".
  const isName = (a: string, b: string) =>
    !/days?$/.test(a) && hasCapital(text, a) && hasCapital(gold, b);
  const same = (a = "", b: string) => {
    if (isNumber(a) && isNumber(b)) return sameNumber(a, b);
    if (a !== b && (pluralsOf(a).includes(b) || pluralsOf(b).includes(a))) {
      return takesPlural && !isName(a, b);
    }
    if (!/^(no|none)$/.test(a)) return a === b;
    return meansNo && (a === b || b === "0");
  };
  return wanted.length > 0 &&
    words.some((_, start) => wanted.every((word, at) => same(words[start + at], word)));
}

/** Whether `text` has the words of a short gold answer, in order. */
export function statesAnswer(text: string, gold: string): boolean {
  const said = yesOrNoOf(text);
  if (said && /^(yes|no)\W*$/i.test(gold)) return said === yesOrNoOf(gold);
  const takesPlural = !gold.match(SPELT_OUT); // "p-i-e-r" allows no other letter
  return hasWords(text, gold, takesPlural) || hasWords(respelt(text), respelt(gold), takesPlural);
}

/** Version 3.10 is not 3.1, though as an amount it is. Only the words round it can tell. */
export function whyNotVersion(answer: string, gold: string, question: string): string | undefined {
  if (!ASKS_VERSION.test(question) && !NAMES_VERSION.test(gold)) return undefined;
  const version = gold.match(DOTTED)?.find((number) => !question.includes(number));
  const said = answer.match(DOTTED);
  if (!version || !said || said.some((one) => `${one}.0.`.startsWith(`${version}.`))) {
    return undefined;
  }
  return `It lacks the version, ${version}.`;
}

/** The numbers of an answer that are not in `sources`. */
export function numbersBeyond(answer: string, sources: string): string[] {
  const known = wordsOf(sources).map((word) => word.replace(DENIED, "")).filter(isNumber);
  return (withoutMarks(answer).replace(MINUS, " -").match(WORD) ?? []).filter(isNumber).map(
    plainWord,
  )
    .filter((number) => !known.some((other) => sameNumber(number, other)));
}

/** What a reference answer adds to its question. */
export interface Facts {
  yesOrNo?: string;
  /** Numbers, and names as lists of words. An answer must have them all. */
  numbers: string[];
  names: string[][];
  /** Its other words, which count only where it has no number or name. */
  words: string[];
}

const yesOrNoOf = (text: string) =>
  text.match(YES_OR_NO)?.[1].toLowerCase().replace("not yet", "no");

/** The runs of capitalised words that are new, less those that only describe or repeat. */
function namesIn(clause: string, isNew: (word: string) => boolean): string[][] {
  const plain = withoutMarks(clause);
  const runs = [...plain.matchAll(CAPITALISED)].flatMap((match) => {
    const [, run, next = ""] = match;
    const all = wordsOf(run).filter((word) => word.length > 1 && !isNumber(word));
    const name = all.filter(isNew);
    // Any word has a capital at the start of a sentence, as in "Pinch out the tips".
    const isOrdinary = match.index <= 1 && all.length === 1 && !/^(and|is|was|)$/.test(next) &&
      wordsOf(clause).filter(isNew).length > 1;
    const isAside = next !== "" && isNew(next) || name.length < all.length ||
      /\p{Lu}\S* of $/u.test(plain.slice(0, match.index));
    return name.length && !isOrdinary ? { name, isAside } : [];
  });
  // "The Danish architect Jørn Utzon" and "Trygve Lie of Norway" need only the name.
  const main = runs.filter(({ isAside }) => !isAside);
  return (main.length ? main : runs).map(({ name }) => name);
}

/** The first clause that adds anything holds the answer. What follows it is an aside. */
export function factsOf(reference: string, question: string): Facts {
  // A spelling begins like the misspelt word in its question.
  const form = /\bspell/i.test(question) ? singular : stem;
  const asked = new Set(wordsOf(question).map(form));
  const isNew = (word: string) =>
    !asked.has(form(word)) && !FILLER.has(word) && keywordsOf(word).length > 0;
  const whole = withoutPointers(reference).replace(YES_OR_NO, "");
  // A date's weekday and year are asides, unless the question already has its day and month.
  const bare = [whole.replace(WEEKDAY, ""), whole].map((text) => text.replace(YEAR_OF_DATE, ""));
  const body = bare.find((text) => wordsOf(text).some(isNew)) ?? whole;
  const clause = (LIST.test(body) ? [body] : body.split(CLAUSE_END))
    .find((clause) => wordsOf(clause).some(isNew))?.trim() ?? "";
  const added = wordsOf(clause).filter(isNew);
  // "One" is mostly a pronoun, unless it is all that the answer adds.
  const isPronoun = (word: string) => word === "1" && added.length > 2 && !/\b1\b/.test(clause);
  const numbers = added.filter((word) => isNumber(word) && !isPronoun(word));
  const names = namesIn(clause, isNew);
  // Who did something is answered without the year, and how many without the place.
  const wantsName = names.length > 0 && /\b(who|where)\b/i.test(question);
  const wantsNumber = numbers.length > 0 && /\b(how|price|cost)\b/i.test(question);
  return {
    yesOrNo: yesOrNoOf(reference),
    numbers: wantsName ? [] : numbers.slice(0, 1),
    names: wantsNumber && !wantsName ? [] : names,
    words: added.filter((word) => !isNumber(word)),
  };
}

export const hasFacts = ({ yesOrNo, numbers, words }: Facts): boolean =>
  Boolean(yesOrNo) || numbers.length + words.length > 0;

/** The whole name, or its last word where no other first name stands before it. */
function statesName(text: string, name: string[]): boolean {
  const said = new Set(wordsOf(text).map(singular));
  if (name.every((word) => said.has(singular(word)))) return true;
  if (name.length === 1) return false;
  const words = withoutMarks(text).match(/\p{L}+|[.,;:]/gu) ?? [];
  return words.some((word, at) =>
    word.toLowerCase() === name.at(-1) &&
    !(/^\p{Lu}/u.test(words[at - 1] ?? "") && keywordsOf(words[at - 1]).length)
  );
}

/** The facts that `text` lacks, leaving aside a yes or no. */
export function factsMissing(text: string, { numbers, names, words }: Facts): string[] {
  if (numbers.length || names.length) {
    return [
      ...numbers.filter((number) => !statesAnswer(text, number)),
      ...names.filter((name) => !statesName(text, name)).map((name) => name.join(" ")),
    ];
  }
  const form = words.length > 1 ? stem : singular; // one word alone may be a spelling
  const said = new Set(wordsOf(text).map(form));
  const missing = words.filter((word) => !said.has(form(word)));
  return missing.length > words.length / 2 ? missing : [];
}

/** A word that one of the two denies and the other only affirms. */
export function contradiction(answer: string, reference: string): string | undefined {
  const [ours, theirs] = [answer, reference].map((text) => new Set(wordsOf(text)));
  const opposite = (word: string) => word.startsWith(DENIED) ? word.slice(1) : DENIED + word;
  return [...ours.difference(theirs)].find((word) =>
    theirs.has(opposite(word)) && !ours.has(opposite(word))
  )?.replace(DENIED, "");
}

/** Why `answer` does not say what `reference` does, or undefined if it seems to. */
export function whyNotReference(
  answer: string,
  reference: string,
  question: string,
): string | undefined {
  const facts = factsOf(reference, question);
  const [said, disputed] = [yesOrNoOf(answer), contradiction(answer, reference)];
  if (facts.yesOrNo && said) {
    return said === facts.yesOrNo ? undefined : `It says ${said}, not ${facts.yesOrNo}.`;
  }
  if (facts.yesOrNo && !hasFacts({ ...facts, yesOrNo: undefined })) {
    return `It does not say ${facts.yesOrNo}.`;
  }
  if (disputed) return `It says the opposite about "${disputed}".`;
  const missing = factsMissing(answer, facts);
  if (missing.length) return `It lacks: ${missing.join(", ").replaceAll(DENIED, "not ")}.`;
  const findsNothing = admitsNotFinding(answer) && !admitsNotFinding(reference);
  return findsNothing ? "It says that it has no answer." : undefined;
}

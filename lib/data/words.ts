/** The words that carry a question's meaning, each in one spelling. The lists are English. */
import { NUMBER_WORDS } from "../tools/number_words.ts";
import { LETTERS, UNSPACED_LETTER } from "../tools/words.ts";

const setOf = (words: string) => new Set(words.split(/\s+/));

/** Words that can come and go without changing what is asked. */
const FILLER = setOf(
  `a an the is are am do does has have be been got of and but that it there s m d ll re ve what which
  please pls plz kindly can could would you u r tell me i want know wondering wonder curious idea
  any happen whether let remind hi hey hello yo thanks thank sorry just exactly so um ok okay lol`,
);
/** These are joined to the next word, so that "from A to B" differs from "from B to A". */
const DIRECTIONS = setOf("from to than before after by per in");
const ARTICLES = setOf("a an the");
export const CHANGES_THE_MEANING = setOf(
  "not no non never without except outside only who when where why how",
);

/** Phrases that are rewritten before a question is cut into words. */
const PHRASES: [RegExp, string][] = [
  [
    /\b(i was wondering|i('d| would) like to|(want|need|happen) to(?= know)|find out|look up)\b/gi,
    "",
  ],
  [/\b(what|who|where|when|how)s\b/gi, "$1"],
  // "My friend asked me" is an aside too, though no comma sets it off.
  [/ (?=(who|what|which|when|where|why|how|whether)\b)/gi, ", "],
  [/n't\b|\bcannot\b/gi, " not"],
  [/\b(calculate|compute|work out)\b/gi, ""],
  [/\bdivided by\b|÷/gi, "/"],
  [/\bmultiplied by\b|(?<=\d ?)(times|[x×])(?= ?\d)/gi, "*"],
  [/(?<=\d),(?=\d{3}\b)|(?<=\d)(st|nd|rd|th)\b|\*\*(?!\s*\d)/g, ""],
  [/(?<=\p{L}{2})-(?=\p{L})/gu, " "],
];
const NUMBER_WORD = new RegExp(
  `\\b(${NUMBER_WORDS.join("|")})\\b(?<!\\b(quick|another|the) one)`,
  "gi",
);
const SPELLINGS = new Map(Object.entries({ plus: "+", minus: "-", percent: "%", into: "to" }));

const UNSPACED = new RegExp(UNSPACED_LETTER, "v");
const PIECE = new RegExp(
  String.raw`\d+(?:[.,:]\d+)*|${LETTERS}| - (?!\d)|[\p{Sm}\p{Sc}^*\/%#\-,.:;!?\(\)\n。、]`,
  "gv",
);
const CLAUSE_END = /^( - |[,.:;!?()\n。、])$/;

export interface Word {
  text: string;
  /** Counted from 0. Punctuation ends a clause. */
  clause: number;
  /** True unless it is a name, a number, a negation or a question word. */
  droppable: boolean;
  /** True if the meaning depends on where it stands, as with the numbers of a sum. */
  ordered: boolean;
}

function respelled(question: string): string {
  const plain = question.normalize("NFKD").replace(/(?<=[a-z])\p{M}+/giu, "").normalize()
    .replaceAll("’", "'").replace(
      NUMBER_WORD,
      (word) => `${NUMBER_WORDS.indexOf(word.toLowerCase())}`,
    );
  return PHRASES.reduce((text, [from, to]) => text.replace(from, to), plain);
}

export function wordsOf(question: string): Word[] {
  const text = respelled(question);
  // "5 km in miles" has a direction, and "the weather in Oslo" has none.
  const converts = /(\d \S+|\bmany \S+( are)?( there)?) in\b/i.test(text);
  const words: Word[] = [];
  let [clause, opensClause, direction] = [0, true, ""];
  for (const piece of text.match(PIECE) ?? []) {
    const lower = SPELLINGS.get(piece.toLowerCase()) ?? piece.toLowerCase();
    const isName = !opensClause && /^\p{Lu}/u.test(piece) && piece !== "I";
    opensClause = CLAUSE_END.test(piece);
    if (opensClause) [clause, direction] = [clause + 1, ""];
    else if (DIRECTIONS.has(lower)) direction = lower === "in" && !converts ? "" : `${lower}:`;
    // A capital letter inside a sentence is a name, as in "vitamin A".
    else if (FILLER.has(lower) && !(isName && piece.length === 1)) {
      if (!ARTICLES.has(lower)) direction = "";
    } else {
      const isWord = /\p{L}/u.test(lower);
      words.push({
        text: direction + lower.replace(/(?<=\p{L}{3})s$/u, ""),
        clause,
        droppable: isWord && !isName && !CHANGES_THE_MEANING.has(lower),
        ordered: !isWord || UNSPACED.test(lower),
      });
      direction = "";
    }
  }
  return words;
}

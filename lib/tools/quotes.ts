/** Finds the sentences of search results that an answer came from. */
import { greatest } from "d3-array";
import type { Source } from "../traces/view.ts";
import { claimsOf, NUMBER, termsOf } from "./support.ts";
import { LETTERS, UNSPACED_LETTER } from "./words.ts";

export interface Quote {
  title: string;
  url: string;
  sentence: string;
  /** The sentence in pieces, of which the answer's words are marked. */
  parts: { text: string; marked: boolean }[];
}

const MOST_QUOTES = 3;
/** A full stop after "Mr" or an initial ends nothing. */
const SENTENCE_END = /(?<=(?<!\b\p{Lu}\p{Ll}?)[.!?]["”)]?) +(?!\p{Ll})|\n(?!\p{Ll})|(?<=[。！？])/u;
const TOKEN = new RegExp(`(${NUMBER.source}|${LETTERS})`, "v");
const UNSPACED = new RegExp(UNSPACED_LETTER, "v");

function partsOf(sentence: string, wanted: Set<string>): Quote["parts"] {
  const letters = [...wanted].join("");
  const isWanted = (token = "") =>
    UNSPACED.test(token) ? letters.includes(token) : !termsOf(token).isDisjointFrom(wanted);
  const parts: Quote["parts"] = [];
  sentence.split(TOKEN).forEach((text, at, all) => {
    const joinsTwo = /^[ :-]$/.test(text) && isWanted(all[at - 1]) && isWanted(all[at + 1]);
    const marked = joinsTwo || isWanted(text);
    if (parts.at(-1)?.marked === marked) parts.at(-1)!.text += text;
    else if (text) parts.push({ text, marked });
  });
  return parts;
}

/** The best sentence, then others for the names and numbers that it lacks. */
export function quotesFor(question: string, sources: Source[], answer: string): Quote[] {
  const [asked, said] = [termsOf(question), termsOf(answer)];
  // "Rome" adds nothing to "Paris or Rome?"
  const added = said.isSubsetOf(asked) ? said : said.difference(asked);
  let left = termsOf(claimsOf(answer).join("\n")).intersection(added);
  const sentences = sources.flatMap(({ title, url, snippet }) =>
    snippet.split(SENTENCE_END).map((text) => {
      const [terms, about] = [termsOf(text), termsOf(`${title}\n${text}`)];
      const fit = 2 * terms.intersection(added).size + about.intersection(asked.union(added)).size;
      return { title, url, sentence: text.trim(), terms, fit };
    })
  ).filter(({ sentence, fit }) => sentence && fit);
  const quotes: Quote[] = [];
  while (quotes.length < MOST_QUOTES) {
    const best = greatest(sentences, ({ terms, fit }) => 100 * terms.intersection(left).size + fit);
    if (!best || quotes.length && best.terms.isDisjointFrom(left)) break;
    const { title, url, sentence, terms } = best;
    quotes.push({ title, url, sentence, parts: partsOf(sentence, added) });
    left = left.difference(terms);
  }
  return quotes;
}

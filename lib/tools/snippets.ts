/** Picks the sentences that bear on a query, since every other one distracts a small reader. */
import { sum } from "d3-array";
import type { Source } from "../traces/view.ts";
import { WordIndex } from "./word_index.ts";
import { sentencesOf } from "./words.ts";

/** A passage is related to the query if it has this cosine, or this share of the query's words. */
const RELATED = { meaning: 0.25, words: 0.4 };
/** What a sentence gains by holding every word, and how far below the best it may score. */
const WORDS_WEIGHT = 0.6;
const MARGIN = 0.3;
/** Half of the words is exactly that margin, and how such a tie rounds differs between CPUs. */
const TIE = 1e-6;
/** The characters of all snippets together. */
const MAX_LENGTH = 1000;
/** A passage this short is given whole, as its sentences lean on each other. */
const SHORT_PASSAGE = 400;

export interface Candidate {
  passage: Source;
  /** Its cosine with the query. */
  meaning: number;
  /** By words and meaning together. */
  score: number;
}

interface Sentence {
  passage: Source;
  /** Its place in the passage. */
  at: number;
  text: string;
  score: number;
}

/** A sentence has its passage's score, and more for each word of the query that it holds. */
function scoreSentences(candidates: Candidate[], shares: Map<string, number>): Sentence[] {
  return candidates.flatMap(({ passage, meaning, score }) => {
    const texts = passage.snippet.length > SHORT_PASSAGE
      ? sentencesOf(passage.snippet)
      : [passage.snippet];
    using index = WordIndex.of(texts.map((snippet) => ({ ...passage, snippet })));
    const held = [...shares].map(([word, share]) => ({ share, holders: index.holders(word) }));
    const inPassage = sum(held, ({ share, holders }) => holders.length ? share : 0);
    if (meaning < RELATED.meaning && inPassage < RELATED.words) return [];
    return texts.map((text, at) => {
      const inSentence = sum(held, ({ share, holders }) => holders.includes(at) ? share : 0);
      return { passage, at, text, score: score + WORDS_WEIGHT * inSentence };
    });
  });
}

/** In the passage's order, with a mark where sentences between two are left out. */
function joined(sentences: Sentence[]): string {
  return sentences.toSorted((a, b) => a.at - b.at)
    .map(({ at, text }, n, all) => n && all[n - 1].at < at - 1 ? `… ${text}` : text)
    .join("").trim();
}

/** The sentences that score near the best, by passage. `shares` weigh the query's words. */
export function bestSentences(
  candidates: Candidate[],
  shares: Map<string, number>,
  limit: number,
): Source[] {
  const sentences = scoreSentences(candidates, shares).sort((a, b) => b.score - a.score);
  const chosen = new Map<Source, Sentence[]>();
  let length = 0;
  for (const sentence of sentences) {
    const { passage, text, score } = sentence;
    if (score < sentences[0].score - MARGIN - TIE) break;
    if (!chosen.has(passage) && chosen.size === limit) continue;
    if (length && length + text.length > MAX_LENGTH) continue;
    chosen.set(passage, [...chosen.get(passage) ?? [], sentence]);
    length += text.length;
  }
  return [...chosen].map(([{ title, url }, kept]) => ({ title, url, snippet: joined(kept) }));
}

/** Ranks passages by their words and their meaning together. */
import { sum } from "d3-array";
import type { Source } from "../traces/view.ts";
import { embed, similarity } from "./embedding.ts";
import { bestSentences, type Candidate } from "./snippets.ts";
import { WordIndex } from "./word_index.ts";
import { keywordsOf } from "./words.ts";

/** Raise this when a query may find other passages than before, so that caches search again. */
export const INDEX_VERSION = 3;
/** A model writes the query, and a very long one would be slow to run. */
const MAX_QUERY_WORDS = 64;
/** How many passages are read sentence by sentence. */
const CANDIDATES = 5;
/** What BM25 counts for beside the cosine, fitted on SQuAD 2. */
const BM25_WEIGHT = 0.2;

/** The model knows English. To it, all texts in another script look alike. */
function isLatin(text: string): boolean {
  return text.replace(/\P{sc=Latin}/gu, "").length > text.replace(/\P{L}/gu, "").length / 2;
}

export class SearchIndex {
  readonly #words: WordIndex;
  readonly #vectors: Float32Array[] = [];

  constructor(readonly passages: Source[]) {
    this.#words = new WordIndex(passages);
  }

  async #vectorAt(at: number): Promise<Float32Array> {
    const { title, snippet } = this.passages[at];
    return this.#vectors[at] ??= await embed(`${title}: ${snippet}`);
  }

  /** Each word's share of the query. A rare word has more, and a small corpus says little of that. */
  #weigh(words: string[]): { shares: Map<string, number>; total: number } {
    const rarity = (word: string) =>
      Math.log(1 + (this.passages.length + 10) / (this.#words.holders(word).length + 1));
    const weights = words.map(rarity);
    const total = sum(weights);
    return { shares: new Map(words.map((word, at) => [word, weights[at] / total])), total };
  }

  /** At most `limit` passages, best first, each cut down to the sentences that bear on the query. */
  async search(query: string, limit: number): Promise<Source[]> {
    const words = keywordsOf(query);
    if (words.length === 0) return [];
    if (words.length > MAX_QUERY_WORDS) {
      throw new Error(`The query has ${words.length} words. Use at most ${MAX_QUERY_WORDS}.`);
    }
    const { shares, total } = this.#weigh(words);
    const bm25 = this.#words.best(words, this.passages.length);
    const asked = isLatin(query) ? await embed(query) : undefined;
    const ranked: Candidate[] = [];
    for (const [at, passage] of this.passages.entries()) {
      const meaning = asked ? similarity(asked, await this.#vectorAt(at)) : 0;
      ranked.push({ passage, meaning, score: meaning + BM25_WEIGHT * (bm25.get(at) ?? 0) / total });
    }
    ranked.sort((a, b) => b.score - a.score);
    return bestSentences(ranked.slice(0, Math.max(CANDIDATES, limit)), shares, limit);
  }
}

/** Ranks passages by their words and their meaning together. */
import { sum } from "d3-array";
import { messageOf } from "../base/errors.ts";
import { once } from "../base/once.ts";
import { count } from "../display/format.ts";
import { announce } from "../display/output.ts";
import { Progress } from "../display/progress.ts";
import type { Source } from "../traces/view.ts";
import { embed, similarity } from "./embedding.ts";
import { headingsOf, type Passage } from "./passages.ts";
import { bestSentences, type Candidate } from "./snippets.ts";
import { WordIndex } from "./word_index.ts";
import { keywordsOf } from "./words.ts";

/** Raise this when a query may find other passages than before, so that caches search again. */
export const INDEX_VERSION = 5;
/** A model writes the query, and a very long one would be slow to run. */
const MAX_QUERY_WORDS = 64;
/** How many passages are read sentence by sentence. */
const CANDIDATES = 5;
/** Embedding takes a minute or two for so many characters. Past that, words choose what to embed. */
const MAX_EMBEDDED = 1e6;
const SHORTLIST = 20;
/** What BM25 counts for beside the cosine, fitted on SQuAD 2. */
const BM25_WEIGHT = 0.2;
/** A passage with this score is about what the question asks. */
const CLOSE_MATCH = 0.5;

/** The starter corpus stands in for the web, where nothing is seen before a search is paid for. */
const isOwn = ({ url }: Source) => !url.startsWith("invented/");

/** The model knows English. To it, all texts in another script look alike. */
function isLatin(text: string): boolean {
  return text.replace(/\P{sc=Latin}/gu, "").length > text.replace(/\P{L}/gu, "").length / 2;
}

export class SearchIndex {
  readonly #words: WordIndex;
  readonly #embedsAll: boolean;
  #canLook: boolean;
  readonly #allVectors = once(() => this.#embed([...this.passages.keys()]));

  constructor(readonly passages: Passage[], words: WordIndex = WordIndex.of(passages)) {
    this.#words = words;
    this.#canLook = passages.some(isOwn);
    this.#embedsAll = sum(passages, ({ snippet }) => snippet.length) <= MAX_EMBEDDED;
  }

  get notices(): string[] {
    return this.#embedsAll ? [] : [
      `The corpus has over ${
        count(MAX_EMBEDDED)
      } characters, so search weighs the meaning of only ` +
      `the ${SHORTLIST} passages that match a query's words best.`,
    ];
  }

  async #embed(places: number[]): Promise<Map<number, Float32Array>> {
    const vectors = new Map<number, Float32Array>();
    await using bar = new Progress("Embedding passages", places.length, { quietSeconds: 3 });
    for (const at of places) {
      const passage = this.passages[at];
      vectors.set(at, await embed(`${headingsOf(passage)}: ${passage.snippet}`));
      bar.update(vectors.size);
    }
    return vectors;
  }

  /** The query's cosine with every passage, or in a large corpus with those of the shortlist. */
  async #meanings(query: string, shortlist: number[]): Promise<Map<number, number>> {
    if (!isLatin(query)) return new Map(shortlist.map((at) => [at, 0]));
    const asked = await embed(query);
    const vectors = await (this.#embedsAll ? this.#allVectors() : this.#embed(shortlist));
    return new Map([...vectors].map(([at, vector]) => [at, similarity(asked, vector)]));
  }

  /** Each word's share of the query. A rare word has more, and a small corpus says little of that. */
  #weigh(words: string[]): { shares: Map<string, number>; total: number } {
    const rarity = (word: string) =>
      Math.log(1 + (this.passages.length + 10) / (this.#words.holders(word).length + 1));
    const weights = words.map(rarity);
    const total = sum(weights);
    return { shares: new Map(words.map((word, at) => [word, weights[at] / total])), total };
  }

  /** Best first. */
  async #ranked(query: string, words: string[], total: number): Promise<Candidate[]> {
    const bm25 = this.#words.best(words, this.#embedsAll ? this.passages.length : SHORTLIST);
    return [...await this.#meanings(query, [...bm25.keys()])].map(([at, meaning]) => {
      const score = meaning + BM25_WEIGHT * (bm25.get(at) ?? 0) / total;
      return { passage: this.passages[at], meaning, score };
    }).sort((a, b) => b.score - a.score);
  }

  /** Else every message would wait for the embedding model's download to fail again. */
  async #stopLooking(error: unknown): Promise<[]> {
    const isNews = this.#canLook;
    this.#canLook = false;
    if (isNews) await announce(`Messages are not matched to your documents. ${messageOf(error)}`);
    return [];
  }

  /** Whether a passage of the user's own documents matches a question closely. */
  async covers(question: string): Promise<boolean> {
    const words = keywordsOf(question);
    if (!this.#canLook || !words.length || words.length > MAX_QUERY_WORDS) return false;
    const ranked = await this.#ranked(question, words, this.#weigh(words).total)
      .catch((error) => this.#stopLooking(error));
    return ranked.some(({ passage, score }) => score >= CLOSE_MATCH && isOwn(passage));
  }

  /** At most `limit` passages, best first, each cut down to the sentences that bear on the query. */
  async search(query: string, limit: number): Promise<Source[]> {
    const words = keywordsOf(query);
    if (words.length === 0) return [];
    if (words.length > MAX_QUERY_WORDS) {
      throw new Error(`The query has ${words.length} words. Use at most ${MAX_QUERY_WORDS}.`);
    }
    const { shares, total } = this.#weigh(words);
    const ranked = await this.#ranked(query, words, total);
    return bestSentences(ranked.slice(0, Math.max(CANDIDATES, limit)), shares, limit);
  }
}

import { DatabaseSync } from "node:sqlite";
import type { Source } from "../traces/view.ts";
import { keywordsOf, UNSPACED_LETTER, usualWidth } from "./words.ts";

/** Raise this when a query may find other passages than before, so that caches search again. */
export const INDEX_VERSION = 2;
/** A model writes the query, and a very long one would be slow to run. */
const MAX_QUERY_WORDS = 64;

/** Korean has spaces, but joins its particles to the word before. */
const LETTER_TO_INDEX = new RegExp(String.raw`[${UNSPACED_LETTER}\p{sc=Hangul}]`, "gv");

/**
 * FTS5 splits only at spaces and punctuation. So such letters are indexed one by one, and a word
 * is looked up as a phrase, which finds it however the text around it would be split.
 */
const indexed = (text: string) => usualWidth(text).replace(LETTER_TO_INDEX, " $& ");

/** A full-text index in memory. */
export class SearchIndex {
  readonly #db = new DatabaseSync(":memory:");
  readonly #rowsOf = new Map<string, { first: number; end: number }>();
  #nextRow = 0;

  constructor(passages: Source[] = []) {
    this.#db.exec(`CREATE VIRTUAL TABLE passages USING fts5(
      title, snippet, file UNINDEXED, source UNINDEXED,
      tokenize = 'porter unicode61 remove_diacritics 2')`);
    this.update(new Map([["", passages]]));
  }

  /** Replaces the passages of these files, and leaves the other files' as they are. */
  update(files: Map<string, Source[]>): void {
    const remove = this.#db.prepare("DELETE FROM passages WHERE rowid >= ? AND rowid < ?");
    const insert = this.#db.prepare(
      "INSERT INTO passages (rowid, title, snippet, file, source) VALUES (?, ?, ?, ?, ?)",
    );
    this.#db.exec("BEGIN");
    for (const [file, passages] of files) {
      const old = this.#rowsOf.get(file);
      if (old) remove.run(old.first, old.end);
      this.#rowsOf.set(file, { first: this.#nextRow, end: this.#nextRow + passages.length });
      for (const { title, url, snippet } of passages) {
        const source = JSON.stringify({ title, url, snippet });
        insert.run(this.#nextRow++, indexed(title), indexed(snippet), file, source);
      }
    }
    this.#db.exec("COMMIT");
  }

  /**
   * Passages that hold more than half of the query's words, best first by BM25. Without that floor
   * any one shared word is a hit, and no search ever comes back empty.
   */
  search(query: string, limit: number): Source[] {
    const words = keywordsOf(query);
    if (words.length === 0) return [];
    if (words.length > MAX_QUERY_WORDS) {
      throw new Error(`The query has ${words.length} words. Use at most ${MAX_QUERY_WORDS}.`);
    }
    // Quoted, a word such as NEAR or OR is text and not FTS5 syntax.
    const terms = words.map((word) => `"${indexed(word)}"`);
    const hits = terms.map(() => "SELECT rowid FROM passages(?)").join(" UNION ALL ");
    const rows = this.#db.prepare(
      `SELECT source FROM passages(?)
       WHERE +rowid IN (SELECT rowid FROM (${hits}) GROUP BY rowid HAVING 2 * count(*) > ?)
       ORDER BY bm25(passages), file, rowid LIMIT ?`,
    ).all(terms.join(" OR "), ...terms, terms.length, limit);
    return rows.map(({ source }) => JSON.parse(String(source)));
  }
}

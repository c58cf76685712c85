import { DatabaseSync } from "node:sqlite";
import type { Source } from "../traces/view.ts";

/** A model writes the query, and a very long one would be slow to run. */
const MAX_QUERY_WORDS = 64;

const STOP_WORDS = new Set(
  `a an and are as at be by can could did do does for from had has have how i in is it its me my of
  on or s that the their there this to was were what when where which who whom why will with you`
    .split(/\s+/),
);

/** A text's different words, in lower case, less those that nearly every text has. */
export function keywordsOf(text: string): string[] {
  const words = new Set(text.toLowerCase().match(/[\p{L}\p{M}\p{N}]+/gu));
  return [...words].filter((word) => !STOP_WORDS.has(word));
}

/** A full-text index in memory. It is rebuilt on opening, so it is never stale. */
export class SearchIndex {
  readonly #db = new DatabaseSync(":memory:");

  constructor(passages: Iterable<Source>) {
    this.#db.exec(`CREATE VIRTUAL TABLE passages USING fts5(
      title, url UNINDEXED, snippet, tokenize = 'porter unicode61 remove_diacritics 2')`);
    const insert = this.#db.prepare("INSERT INTO passages VALUES (?, ?, ?)");
    this.#db.exec("BEGIN");
    for (const { title, url, snippet } of passages) insert.run(title, url, snippet);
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
    const terms = words.map((word) => `"${word}"`);
    const hits = terms.map(() => "SELECT rowid FROM passages(?)").join(" UNION ALL ");
    const rows = this.#db.prepare(
      `SELECT title, url, snippet FROM passages(?)
       WHERE +rowid IN (SELECT rowid FROM (${hits}) GROUP BY rowid HAVING 2 * count(*) > ?)
       ORDER BY bm25(passages), rowid LIMIT ?`,
    ).all(terms.join(" OR "), ...terms, terms.length, limit);
    return rows.map((row) => ({ ...row }) as unknown as Source);
  }
}

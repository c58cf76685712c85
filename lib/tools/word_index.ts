/** Finds passages by their words, with SQLite's full-text search. */
import { DatabaseSync } from "node:sqlite";
import { headingsOf, type Passage } from "./passages.ts";
import { UNSPACED_LETTER, usualWidth } from "./words.ts";

/** Korean has spaces, but joins its particles to the word before. */
const LETTER_TO_INDEX = new RegExp(String.raw`[${UNSPACED_LETTER}\p{sc=Hangul}]`, "gv");

/**
 * FTS5 splits only at spaces and punctuation. So such letters are indexed one by one, and a word
 * is looked up as a phrase, which finds it however the text around it would be split.
 */
const indexed = (text: string) => usualWidth(text).replace(LETTER_TO_INDEX, " $& ");
/** Quoted, a word such as NEAR or OR is text and not FTS5 syntax. */
const termOf = (word: string) => `"${indexed(word)}"`;

export class WordIndex {
  readonly #db: DatabaseSync;

  /** `db` is one that `of` has filled. */
  constructor(db: DatabaseSync) {
    this.#db = db;
  }

  static of(passages: Passage[], db: DatabaseSync = new DatabaseSync(":memory:")): WordIndex {
    db.exec(`CREATE VIRTUAL TABLE words USING fts5(
      title, snippet, content = '', tokenize = 'porter unicode61 remove_diacritics 2'); BEGIN`);
    const insert = db.prepare("INSERT INTO words (rowid, title, snippet) VALUES (?, ?, ?)");
    passages.forEach((one, at) => insert.run(at, indexed(headingsOf(one)), indexed(one.snippet)));
    db.exec("COMMIT");
    return new WordIndex(db);
  }

  /** The places of the passages that hold a word, in any of its forms. */
  holders(word: string): number[] {
    return this.#db.prepare("SELECT rowid FROM words(?)").all(termOf(word))
      .map(({ rowid }) => Number(rowid));
  }

  /** The BM25 scores of the best passages that hold any of the words, by their places. */
  best(words: string[], limit: number): Map<number, number> {
    const rows = this.#db
      .prepare("SELECT rowid, -bm25(words) AS score FROM words(?) ORDER BY 2 DESC, 1 LIMIT ?")
      .all(words.map(termOf).join(" OR ") || '""', limit);
    return new Map(rows.map(({ rowid, score }) => [Number(rowid), Number(score)]));
  }

  [Symbol.dispose](): void {
    this.#db.close();
  }
}

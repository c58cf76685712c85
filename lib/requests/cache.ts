import { existsSync, mkdirSync } from "node:fs";
import { dirname } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { parseExact } from "../base/big_integer.ts";
import { sha256 } from "../base/digest.ts";
import { messageOf, TooltutorError } from "../base/errors.ts";
import { ServiceError } from "./retry.ts";

const FORMAT = 1;
const LOCK_WAIT_MS = 30_000;

/** `search_cache` is tool-trainer's table, unchanged, so that both programs can use one file. */
const TABLES = `
  CREATE TABLE IF NOT EXISTS search_cache (
    key TEXT PRIMARY KEY, query TEXT NOT NULL, params TEXT NOT NULL, results TEXT NOT NULL,
    created_at INTEGER NOT NULL);
  CREATE TABLE IF NOT EXISTS replies (
    key TEXT PRIMARY KEY, kind TEXT NOT NULL, version TEXT NOT NULL, reply TEXT NOT NULL,
    created_at INTEGER NOT NULL);
  CREATE INDEX IF NOT EXISTS replies_by_kind ON replies (kind);
  PRAGMA user_version = ${FORMAT};`;

type Params = Record<string, unknown>;

/** Identifies a request, so that its reply can be looked up. */
export type Entry =
  | { kind: "search"; query: string; params: Params }
  | {
    kind: "model" | "tool" | "failure";
    key: string;
    /** A digest of the corpus or tool module. A reply stored under another digest is not used. */
    version?: string;
  };

const sorted = (params: Params) =>
  Object.fromEntries(Object.entries(params).sort(([a], [b]) => a < b ? -1 : 1));

/** A search's key matches tool-trainer's: the hash of compact ASCII JSON with sorted keys. */
export function keyOf(entry: Entry): string {
  if (entry.kind !== "search") return entry.key;
  const json = JSON.stringify({ params: sorted(entry.params), query: entry.query });
  const escape = (unit: string) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return sha256(json.replace(/[\x7f-\uffff]/g, escape));
}

/** Replies that have been paid for, in SQLite. Each is committed as it comes. */
export class Cache implements Disposable {
  readonly #db: DatabaseSync;
  readonly #hasReplies: boolean;

  constructor(readonly path: string, { readOnly = false } = {}) {
    if (readOnly && !existsSync(path)) {
      throw new TooltutorError(`There is no cache at ${path}. Check the path.`);
    }
    this.#db = this.#guarded(() => {
      if (!readOnly) mkdirSync(dirname(path), { recursive: true });
      return new DatabaseSync(path, { readOnly });
    });
    try {
      this.#hasReplies = this.#guarded(() => this.#prepare(readOnly));
    } catch (error) {
      this.#db.close();
      throw error;
    }
  }

  #prepare(readOnly: boolean): boolean {
    this.#db.exec(`PRAGMA busy_timeout = ${LOCK_WAIT_MS}`);
    const format = Number(this.#db.prepare("PRAGMA user_version").get()!.user_version);
    if (format > FORMAT) throw new Error(`its format is ${format}, from a newer Tooltutor`);
    const tables = this.#db.prepare("SELECT name FROM sqlite_master WHERE type = 'table'").all();
    if ((readOnly || tables.length) && !tables.some(({ name }) => name === "search_cache")) {
      throw new Error("it has no search_cache table");
    }
    // With a write-ahead log, a commit survives a kill without waiting for the disk.
    if (!readOnly) this.#db.exec(`PRAGMA journal_mode = WAL; PRAGMA synchronous = 1; ${TABLES}`);
    return !readOnly || format === FORMAT;
  }

  /** A database error ends the run, which would otherwise pay for replies that it can't save. */
  #guarded<T>(work: () => T): T {
    try {
      return work();
    } catch (error) {
      const cure = "Check the path and its permissions; if the file is damaged, move it away.";
      const message = `The cache ${this.path} can't be used: ${messageOf(error)}. ${cure}`;
      throw new ServiceError(message, "account");
    }
  }

  /** False for a cache that only tool-trainer has written. */
  holdsModelReplies(): boolean {
    const query = "SELECT 1 FROM replies WHERE kind IN ('model', 'failure') LIMIT 1";
    return this.#hasReplies && this.#guarded(() => Boolean(this.#db.prepare(query).get()));
  }

  /** An entry with no version matches any. */
  get(entry: Entry): unknown {
    if (entry.kind !== "search" && !this.#hasReplies) return undefined;
    return this.#guarded(() => {
      const row = entry.kind === "search"
        ? this.#db.prepare("SELECT results AS reply FROM search_cache WHERE key = ?")
          .get(keyOf(entry))
        : this.#db.prepare(
          "SELECT reply FROM replies WHERE key = ? AND version = coalesce(?, version)",
        ).get(entry.key, entry.version ?? null);
      return row && parseExact(String(row.reply));
    });
  }

  put(entry: Entry, reply: unknown): void {
    const [table, ...columns] = entry.kind === "search"
      ? ["search_cache", entry.query, JSON.stringify(sorted(entry.params))]
      : ["replies", entry.kind, entry.version ?? ""];
    this.#guarded(() =>
      this.#db.prepare(`INSERT OR REPLACE INTO ${table} VALUES (?, ?, ?, ?, unixepoch())`)
        .run(keyOf(entry), ...columns, JSON.stringify(reply))
    );
  }

  /** The queries that were searched with these parameters. */
  queries(params: Params): string[] {
    const rows = this.#guarded(() => this.#db.prepare("SELECT key, query FROM search_cache").all());
    return rows.filter(({ key, query }) =>
      key === keyOf({ kind: "search", query: String(query), params })
    ).map(({ query }) => String(query));
  }

  [Symbol.dispose](): void {
    this.#db.close();
  }
}

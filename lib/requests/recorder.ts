import { sha256 } from "../base/digest.ts";
import { TooltutorError } from "../base/errors.ts";
import { type Cache, type Entry, keyOf } from "./cache.ts";
import { type FaultScope, ServiceError } from "./retry.ts";

/** Replay asked for something that was never recorded. */
export class CacheMiss extends TooltutorError {}

/** A user's tool failed on one row, which says nothing of how it will do on the next. */
export class ToolFailure extends ServiceError {
  constructor(message: string) {
    super(message, "attempt");
  }
}

type Test<T> = (reply: T) => boolean;

/** Decides whether a reply comes from the cache or is fetched. */
export interface Recorder {
  readonly cache: Cache;
  /** How many replies came from a cache. */
  readonly reused: number;
  /**
   * The reply to `entry`, from the cache or from `fetch`. `what` describes it in errors. A cached
   * reply that `isBad` is fetched again, where this recorder may fetch.
   */
  through<T>(entry: Entry, what: string, fetch: () => Promise<T>, isBad?: Test<T>): Promise<T>;
  /** Runs one row. A service's failure is cached too, so that replay leaves out the same rows. */
  row<T>(identity: unknown, work: () => Promise<T>): Promise<T>;
}

interface Failure {
  message: string;
  /** The scope, under the name that stored caches have. */
  reach: FaultScope;
}

const failureEntry = (identity: unknown): Entry => ({
  kind: "failure",
  key: sha256(JSON.stringify(["failure", identity])),
});

/** Fetches what the cache lacks, and adds it. */
export class Recording implements Recorder {
  reused = 0;
  readonly #inFlight = new Map<string, Promise<unknown>>();

  constructor(readonly cache: Cache) {}

  through<T>(entry: Entry, _what: string, fetch: () => Promise<T>, isBad?: Test<T>): Promise<T> {
    const key = keyOf(entry);
    // Identical requests in flight share one reply, since the cache can keep only one.
    const known = this.#inFlight.get(key) ?? this.cache.get(entry);
    if (known !== undefined && (this.#inFlight.has(key) || !isBad?.(known as T))) {
      this.reused++;
      return Promise.resolve(known as T);
    }
    const fetching = fetch().then((reply) => (this.cache.put(entry, reply), reply))
      .finally(() => this.#inFlight.delete(key));
    this.#inFlight.set(key, fetching);
    return fetching;
  }

  async row<T>(identity: unknown, work: () => Promise<T>): Promise<T> {
    const entry = failureEntry(identity);
    if (this.cache.get(entry)) this.cache.put(entry, null);
    try {
      return await work();
    } catch (error) {
      if (error instanceof ServiceError && error.scope !== "account") {
        this.cache.put(entry, { message: error.message, reach: error.scope } satisfies Failure);
      }
      throw error;
    }
  }
}

/** Reads only from the cache. With `liveTeacher`, all but searches are fetched through that. */
export class Replaying implements Recorder {
  /** False to pass over what another version of a module gave, as a real run would. */
  anyVersion = true;
  #found = 0;

  constructor(readonly cache: Cache, readonly liveTeacher?: Recording) {}

  get reused(): number {
    return this.#found + (this.liveTeacher?.reused ?? 0);
  }

  async through<T>(entry: Entry, what: string, fetch: () => Promise<T>): Promise<T> {
    // A search has no version here, while the tools that a live teacher calls have one.
    if (this.liveTeacher && entry.kind !== "search" && (entry.kind === "model" || entry.version)) {
      return await this.liveTeacher.through(entry, what, fetch);
    }
    const known = this.cache.get(
      entry.kind === "search" || !this.anyVersion ? entry : { ...entry, version: undefined },
    );
    if (known === undefined) throw new CacheMiss(`${this.cache.path} holds no ${what}`);
    this.#found++;
    return known as T;
  }

  async row<T>(identity: unknown, work: () => Promise<T>): Promise<T> {
    const failure = this.cache.get(failureEntry(identity)) as Failure | null | undefined;
    if (failure) throw new RecordedFailure(failure.message, failure.reach);
    return await work();
  }
}

export class RecordedFailure extends ServiceError {}

/** What an evaluation has done so far, so that a killed one goes on without paying again. */
import { mkdir, rm, rmdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { sha256 } from "../base/digest.ts";
import { messageOf, TooltutorError } from "../base/errors.ts";
import { announce } from "../display/output.ts";
import { Cache } from "../requests/cache.ts";
import { Recording } from "../requests/recorder.ts";

const FINISHED = { kind: "tool", key: "finished" } as const;

/** Only SQLite's own files are removed, and their folder if that leaves it empty. */
async function removeCache(path: string): Promise<void> {
  for (const end of ["", "-wal", "-shm"]) await rm(path + end, { force: true });
  await rmdir(dirname(path)).catch(() => {});
}

export class Journal implements Disposable {
  readonly recording: Recording;

  private constructor(readonly cache: Cache, readonly lock: Deno.FsFile) {
    this.recording = new Recording(cache);
  }

  /** An unfinished run's replies are always used. A finished run's are, only with `resume`. */
  static async open(output: string, resume: boolean): Promise<Journal> {
    const lock = await mkdir(output, { recursive: true }).then(() => Deno.open(output))
      .catch((error) => {
        throw new TooltutorError(
          `${output} can't be written: ${messageOf(error)}. Choose another.`,
        );
      });
    try {
      if (!await lock.tryLock(true)) {
        throw new TooltutorError(
          `Another evaluation is writing ${output}. Wait, or choose another.`,
        );
      }
      const path = join(output, ".progress", "cache.sqlite");
      let cache = new Cache(path);
      const finished = cache.get(FINISHED);
      if (finished === false && cache.holdsModelReplies()) {
        await announce("Going on with the unfinished evaluation.");
      }
      if (finished && !resume) {
        cache[Symbol.dispose]();
        await removeCache(path);
        cache = new Cache(path);
      }
      cache.put(FINISHED, false);
      return new Journal(cache, lock);
    } catch (error) {
      lock.close();
      throw error;
    }
  }

  /** `identity` is all that the result depends on. One that is not `final` is made again. */
  async once<T>(identity: unknown, work: () => Promise<T>, final = (_: T) => true): Promise<T> {
    const entry = { kind: "model", key: sha256(JSON.stringify(identity)) } as const;
    const known = this.cache.get(entry);
    if (known !== undefined) return known as T;
    const result = await work();
    if (final(result)) this.cache.put(entry, result);
    return result;
  }

  holdsReplies(): boolean {
    return this.cache.holdsModelReplies();
  }

  /** The replies to a secret benchmark are not left behind. */
  async finish(secret = false): Promise<void> {
    this.cache.put(FINISHED, true);
    if (secret) await removeCache(this.cache.path);
  }

  [Symbol.dispose](): void {
    this.cache[Symbol.dispose]();
    this.lock.close();
  }
}

import { existsSync, statSync } from "node:fs";
import { mkdir, rename, rm } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { announce } from "../display/output.ts";

/** A download's bytes so far, in a hidden file that outlasts a kill and is locked while in use. */
export class PartialFile implements AsyncDisposable {
  /** Holds the server's ETag or date for these bytes. */
  readonly #versionPath: string;
  #isRenamed = false;

  private constructor(readonly path: string, readonly target: string, readonly file: Deno.FsFile) {
    this.#versionPath = `${path}-version`;
  }

  /** Waits for any other process that is downloading `target`. */
  static async lock(target: string): Promise<PartialFile> {
    const path = join(dirname(target), `.${basename(target)}.partial`);
    while (true) {
      await mkdir(dirname(path), { recursive: true });
      const file = await Deno.open(path, { create: true, append: true });
      if (!await file.tryLock(true)) {
        await announce(`Waiting for another download of ${basename(target)}.`);
        await file.lock(true);
      }
      // Whoever had the lock may have renamed or removed the file.
      if (file.statSync().ino === statSync(path, { throwIfNoEntry: false })?.ino) {
        return new PartialFile(path, target, file);
      }
      file.close();
    }
  }

  get size(): number {
    return this.file.statSync().size;
  }

  get version(): string {
    return existsSync(this.#versionPath) ? Deno.readTextFileSync(this.#versionPath) : "";
  }

  async restart(version = ""): Promise<void> {
    await this.file.truncate(0);
    await Deno.writeTextFile(this.#versionPath, version);
  }

  async append(bytes: Uint8Array): Promise<void> {
    for (let at = 0; at < bytes.length;) at += await this.file.write(bytes.subarray(at));
  }

  async finish(): Promise<void> {
    await this.file.sync();
    await rm(this.#versionPath, { force: true });
    await rename(this.path, this.target);
    this.#isRenamed = true;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    using _closing = this.file;
    if (this.#isRenamed || this.size > 0 && !existsSync(this.target)) return;
    for (const path of [this.#versionPath, this.path]) await rm(path, { force: true });
  }
}

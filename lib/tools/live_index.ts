import PQueue from "p-queue";
import type { Source } from "../traces/view.ts";
import { announceSkipped, listCorpus, passagesOfFile } from "./corpus.ts";
import { SearchIndex } from "./search_index.ts";

/** A large corpus is checked less often than it is searched: after a second for so many files. */
const FILES_A_SECOND = 2000;

/** The index of a corpus that may change while a chat or a server runs. */
export class LiveIndex {
  #index = new SearchIndex([]);
  #passages = new Map<string, Source[]>();
  readonly #oneAtATime = new PQueue({ concurrency: 1 });
  #stamps = new Map<string, string>();
  #skipped = new Set<string>();
  #nextCheck = 0;

  constructor(readonly folder: string) {}

  async search(query: string, limit: number): Promise<Source[]> {
    await this.refresh();
    return this.#index.search(query, limit);
  }

  /** Reads only the files that have changed. If one can't be read, it throws until that is mended. */
  refresh(): Promise<void> {
    return this.#oneAtATime.add(async () => {
      if (performance.now() < this.#nextCheck) return;
      const { files, skipped } = listCorpus(this.folder);
      const stamps = new Map(files.map(({ name, stamp }) => [name, stamp]));
      const changes = new Map<string, Source[]>();
      for (const name of this.#stamps.keys()) if (!stamps.has(name)) changes.set(name, []);
      for (const file of files.filter(({ name, stamp }) => stamp !== this.#stamps.get(name))) {
        changes.set(file.name, await passagesOfFile(file));
      }
      if (changes.size) {
        this.#passages = new Map([...this.#passages, ...changes]);
        this.#index = new SearchIndex(files.flatMap(({ name }) => this.#passages.get(name)!));
      }
      await announceSkipped(this.folder, skipped.filter((name) => !this.#skipped.has(name)));
      [this.#stamps, this.#skipped] = [stamps, new Set(skipped)];
      this.#nextCheck = performance.now() + 1000 * Math.floor(files.length / FILES_A_SECOND);
    });
  }
}

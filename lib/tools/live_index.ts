import PQueue from "p-queue";
import type { Source } from "../traces/view.ts";
import { listCorpus } from "./corpus.ts";
import { openIndex } from "./kept_index.ts";
import type { SearchIndex } from "./search_index.ts";

/** A large corpus is checked less often than it is searched: after a second for so many files. */
const FILES_A_SECOND = 2000;

/** The index of a corpus that may change while a chat or a server runs. */
export class LiveIndex {
  readonly #oneAtATime = new PQueue({ concurrency: 1 });
  readonly #said = new Set<string>();
  #index!: SearchIndex;
  #stamps?: string;
  #nextCheck = 0;

  constructor(readonly folder: string) {}

  async search(query: string, limit: number): Promise<Source[]> {
    await this.refresh();
    return await this.#index.search(query, limit);
  }

  async covers(question: string): Promise<boolean> {
    await this.refresh();
    return await this.#index.covers(question);
  }

  /** Reads only the files that have changed. If one can't be read, it throws until that is mended. */
  refresh(): Promise<void> {
    return this.#oneAtATime.add(async () => {
      if (performance.now() < this.#nextCheck) return;
      const files = listCorpus(this.folder);
      const stamps = files.map(({ stamp }) => stamp).join();
      if (stamps !== this.#stamps) this.#index = await openIndex(this.folder, files, this.#said);
      this.#stamps = stamps;
      this.#nextCheck = performance.now() + 1000 * Math.floor(files.length / FILES_A_SECOND);
    });
  }
}

/** A corpus's passages and the index of their words, kept in a file between runs. */
import { existsSync, globSync, rmSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { digest } from "../base/digest.ts";
import { messageOf, TooltutorError } from "../base/errors.ts";
import { writeWhole } from "../base/files.ts";
import { announce } from "../display/output.ts";
import { Progress } from "../display/progress.ts";
import { homePath } from "../runtime/home.ts";
import { type CorpusFile, type FileContent, noticesOf, readCorpusFile } from "./corpus.ts";
import { INDEX_VERSION, SearchIndex } from "./search_index.ts";
import { WordIndex } from "./word_index.ts";

/** Else the index of a corpus that has been deleted would stay for ever. */
const KEPT_DAYS = 30;

interface Kept {
  db: DatabaseSync;
  /** By the files' stamps, in order. */
  contents: Map<string, FileContent>;
}

function readKept(path: string): Kept {
  try {
    const db = new DatabaseSync(path, { readOnly: true });
    const rows = db.prepare("SELECT stamp, content FROM files ORDER BY rowid").all();
    return { db, contents: new Map(rows.map((r) => [`${r.stamp}`, JSON.parse(`${r.content}`)])) };
  } catch (error) {
    throw new TooltutorError(
      `The search index ${path} can't be read (${messageOf(error)}). Remove it: it is made again.`,
    );
  }
}

async function readChanged(files: CorpusFile[], kept?: Kept): Promise<Kept["contents"]> {
  const contents = new Map<string, FileContent>();
  await using bar = new Progress("Reading documents", files.length, { quietSeconds: 3 });
  for (const file of files) {
    contents.set(file.stamp, kept?.contents.get(file.stamp) ?? await readCorpusFile(file));
    bar.update(contents.size);
  }
  return contents;
}

/** The file is replaced whole and never edited, so a process that has it open keeps its view. */
async function writeKept(path: string, contents: Kept["contents"]): Promise<Kept> {
  let written!: DatabaseSync;
  await writeWhole(path, (draft) => {
    using db = new DatabaseSync(draft);
    db.exec("CREATE TABLE files (stamp TEXT, content TEXT); BEGIN");
    const insert = db.prepare("INSERT INTO files VALUES (?, ?)");
    for (const [stamp, content] of contents) insert.run(stamp, JSON.stringify(content));
    db.exec("COMMIT");
    WordIndex.of([...contents.values()].flatMap(({ passages }) => passages), db);
    written = new DatabaseSync(draft, { readOnly: true });
    return Promise.resolve();
  });
  return { db: written, contents };
}

function removeOldIndexes(): void {
  const cwd = homePath("search");
  for (const path of globSync("index-*.sqlite", { cwd }).map((name) => resolve(cwd, name))) {
    const written = statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
    if (Date.now() - written > KEPT_DAYS * 86_400_000) rmSync(path, { force: true });
  }
}

/** The index of these files of a corpus. Only those that changed since the last time are read. */
export async function openIndex(
  folder: string,
  files: CorpusFile[],
  said = new Set<string>(),
): Promise<SearchIndex> {
  const path = homePath("search", `index-${digest([INDEX_VERSION, resolve(folder)])}.sqlite`);
  let kept = existsSync(path) ? readKept(path) : undefined;
  if (!kept || [...kept.contents.keys()].join() !== files.map(({ stamp }) => stamp).join()) {
    kept?.db.close();
    kept = await writeKept(path, await readChanged(files, kept));
    removeOldIndexes();
  }
  const contents = [...kept.contents.values()];
  const index = new SearchIndex(
    contents.flatMap(({ passages }) => passages),
    new WordIndex(kept.db),
  );
  for (const notice of [...noticesOf(folder, contents), ...index.notices]) {
    if (!said.has(notice)) await announce(notice);
    said.add(notice);
  }
  return index;
}

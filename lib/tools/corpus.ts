import { readdirSync, realpathSync } from "node:fs";
import { basename, join, parse } from "node:path";
import pMap from "p-map";
import { TooltutorError } from "../base/errors.ts";
import { readText, unreadable } from "../base/files.ts";
import { isText } from "../base/json.ts";
import { isTaken } from "../config/outputs.ts";
import { announce } from "../display/output.ts";
import { readRows } from "../traces/read_rows.ts";
import type { Source } from "../traces/view.ts";
import { sentencesOf } from "./words.ts";

const MAX_FILE_BYTES = 50e6;
/** About as much as the embedding model was trained to read. */
const PASSAGE_LENGTH = 1000;
/** Text of at most that length, which ends at a space if it can. */
const PIECE = /.{1,999}(?: |$)|.{1000}/gsu;

const READABLE = /\.(md|markdown|txt|jsonl)$/i;
const TEXT_KEYS = ["text", "content", "contents", "body", "passage", "snippet"];

/** A paragraph, in several parts if it is long. Each is whole sentences, if they fit. */
function partsOf(paragraph: string): string[] {
  if (paragraph.length <= PASSAGE_LENGTH) return paragraph ? [paragraph] : [];
  const parts = [""];
  for (const piece of sentencesOf(paragraph).flatMap((sentence) => sentence.match(PIECE)!)) {
    const fits = parts.at(-1)!.length + piece.length <= PASSAGE_LENGTH;
    parts.push(fits ? parts.pop() + piece : piece);
  }
  return parts.map((part) => part.trim()).filter(Boolean);
}

/** Each paragraph is a passage, titled by the heading above it or else by its file. */
export function passagesOf(text: string, url: string, title = parse(url).name): Source[] {
  const passages: Source[] = [];
  const spaced = text.replace(/\r\n?/g, "\n").replace(/^#{1,6} .*$/gm, "\n$&\n");
  for (const block of spaced.split(/\n\s*\n/)) {
    const paragraph = block.trim().replace(/\s+/g, " ");
    const heading = paragraph.match(/^#{1,6} (.*)/);
    if (heading) {
      title = heading[1];
      continue;
    }
    for (const snippet of partsOf(paragraph)) passages.push({ title, url, snippet });
  }
  return passages;
}

/** A document a line: its text, and a title and an address if it has them. */
async function passagesOfRows(path: string, name: string): Promise<Source[]> {
  const documents = await readRows(path, (raw, log, { row }) => {
    const byName = new Map(Object.entries(raw).map(([key, value]) => [key.toLowerCase(), value]));
    const field = (keys: string[]) => keys.map((key) => byName.get(key)).find(isText);
    const text = field(TEXT_KEYS);
    if (!text) return log.fault(`it has no text; put that under ${TEXT_KEYS.join(", ")}`);
    const id = byName.get("id") ?? row.place.replace(/^\D+/, "");
    const url = field(["url", "source"]) ?? `${name}#${id}`;
    return passagesOf(text, url, field(["title"]) ?? parse(name).name);
  });
  return documents.flat();
}

export interface CorpusFile {
  path: string;
  /** Its path inside the corpus. */
  name: string;
  /** Changes whenever the file does. */
  stamp: string;
}

export async function passagesOfFile({ path, name }: CorpusFile): Promise<Source[]> {
  if (/\.jsonl$/i.test(name)) return await passagesOfRows(path, name);
  return passagesOf(await readText(path, MAX_FILE_BYTES), name);
}

/** Follows links. `above` are the real paths of the folders that led here. */
function filesAt(path: string, name: string, above: string[]): CorpusFile[] {
  try {
    const { isDirectory, ino, size, mtime, ctime } = Deno.statSync(path);
    const stamp = [ino, size, mtime?.getTime(), ctime?.getTime()].join();
    if (!isDirectory) return [{ path, name: name || basename(path), stamp }];
    const real = realpathSync(path);
    if (above.includes(real)) {
      throw new TooltutorError(`${path} is a link to a folder that holds it. Remove the link.`);
    }
    return readdirSync(path).filter((child) => !child.startsWith("."))
      .flatMap((child) => filesAt(join(path, child), join(name, child), [...above, real]));
  } catch (error) {
    throw unreadable(path, error);
  }
}

/** One file, or the Markdown, text and JSONL files under a folder, and the names of the others. */
export function listCorpus(folder: string): { files: CorpusFile[]; skipped: string[] } {
  if (!isTaken(folder)) {
    throw new TooltutorError(`There is no folder ${folder} to search. Check tool.corpus.`);
  }
  const all = filesAt(folder, "", []).sort((a, b) => a.name < b.name ? -1 : 1);
  const files = all.filter(({ name }) => READABLE.test(name));
  if (!files.length) {
    throw new TooltutorError(
      `${folder} has no .md, .txt or .jsonl files. Add some, or set tool.corpus.`,
    );
  }
  return { files, skipped: all.map(({ name }) => name).filter((name) => !READABLE.test(name)) };
}

export async function announceSkipped(folder: string, skipped: string[]): Promise<void> {
  if (!skipped.length) return;
  await announce(
    `Search reads only .md, .txt and .jsonl files. It skips ${skipped.length} in ${folder}, ` +
      `such as ${skipped[0]}.`,
  );
}

/** The corpus's passages as they are now. */
export async function readCorpus(folder: string): Promise<Source[]> {
  const { files, skipped } = listCorpus(folder);
  await announceSkipped(folder, skipped);
  return (await pMap(files, passagesOfFile, { concurrency: 1 })).flat();
}

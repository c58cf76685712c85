import { readdirSync, realpathSync } from "node:fs";
import { basename, join, parse } from "node:path";
import { greatest, sum } from "d3-array";
import { TooltutorError } from "../base/errors.ts";
import { readBytes, readText, unreadable } from "../base/files.ts";
import { isText } from "../base/json.ts";
import { isTaken } from "../config/outputs.ts";
import { readRows } from "../traces/read_rows.ts";
import type { Source } from "../traces/view.ts";
import { textOfDocx, textOfHtml } from "./documents.ts";
import { passagesOf } from "./passages.ts";
import { pagesOfPdf } from "./pdf.ts";

/** The passages are held in memory. */
const MAX_CORPUS_BYTES = 100e6;

const READABLE = /\.(md|markdown|txt|jsonl|pdf|docx|html?)$/i;
const KINDS = ".md, .txt, .jsonl, .pdf, .docx and .html";
const TEXT_KEYS = ["text", "content", "contents", "body", "passage", "snippet"];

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
  size: number;
  /** Changes whenever the file or its name does. */
  stamp: string;
}

export interface FileContent {
  passages: Source[];
  /** What of the file can't be searched, and the cure. */
  fault?: string;
  /** Its name, if it is of a kind that search doesn't read. */
  skipped?: string;
}

/** A passage names its page, and a heading holds until the next one. */
async function readPdf(bytes: Uint8Array, { path, name }: CorpusFile): Promise<FileContent> {
  const pages = await pagesOfPdf(bytes, path);
  let title = parse(name).name;
  const passages = pages.flatMap((text, at) => {
    const found = passagesOf(text, `${name}#page=${at + 1}`, title);
    title = text.match(/(?<=^# ).*/gm)?.at(-1) ?? title;
    return found;
  });
  const blank = pages.flatMap((text, at) => text ? [] : [at + 1]);
  if (!blank.length) return { passages };
  const fault =
    `${path} has no text on ${blank.length} of its ${pages.length} pages, such as page ` +
    `${blank[0]}. If they are scans, add their text with OCR, as ocrmypdf --skip-text does.`;
  return { passages, fault };
}

/** A folder of documents often has a few that can't be read, so those don't stop the search. */
async function readDocument(file: CorpusFile): Promise<FileContent> {
  const { path, name } = file;
  const bytes = await readBytes(path, MAX_CORPUS_BYTES);
  try {
    if (/\.pdf$/i.test(name)) return await readPdf(bytes, file);
    const text = await (/\.docx$/i.test(name) ? textOfDocx : textOfHtml)(bytes, path);
    return { passages: passagesOf(text, name) };
  } catch (error) {
    if (error instanceof TooltutorError) return { passages: [], fault: error.message };
    throw error;
  }
}

export async function readCorpusFile(file: CorpusFile): Promise<FileContent> {
  const { path, name } = file;
  if (!READABLE.test(name)) return { passages: [], skipped: name };
  if (/\.jsonl$/i.test(name)) return { passages: await passagesOfRows(path, name) };
  const content = /\.(md|markdown|txt)$/i.test(name)
    ? { passages: passagesOf(await readText(path, MAX_CORPUS_BYTES), name) }
    : await readDocument(file);
  if (content.passages.length) return content;
  return { fault: `${path} has no text to search. Add some, or remove it.`, ...content };
}

/** Follows links. `above` are the real paths of the folders that led here. */
function filesAt(path: string, name: string, above: string[]): CorpusFile[] {
  try {
    const { isDirectory, ino, size, mtime, ctime } = Deno.statSync(path);
    const stamp = [name, ino, size, mtime?.getTime(), ctime?.getTime()].join();
    if (!isDirectory) return [{ path, name: name || basename(path), size, stamp }];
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

/** One file, or all under a folder. */
export function listCorpus(folder: string): CorpusFile[] {
  if (!isTaken(folder)) {
    throw new TooltutorError(`There is no folder ${folder} to search. Check tool.corpus.`);
  }
  const files = filesAt(folder, "", []).sort((a, b) => a.name < b.name ? -1 : 1);
  const readable = files.filter(({ name }) => READABLE.test(name));
  if (!readable.length) {
    throw new TooltutorError(
      `${folder} has no files that search reads (${KINDS}). Add some, or set tool.corpus.`,
    );
  }
  const bytes = sum(readable, ({ size }) => size);
  if (bytes > MAX_CORPUS_BYTES) {
    throw new TooltutorError(
      `${folder} has ${Math.ceil(bytes / 1e6)} MB of documents, over the limit of ` +
        `${MAX_CORPUS_BYTES / 1e6} MB. The largest is ${
          greatest(readable, (f) => f.size)!.name
        }. ` +
        "Move some out, or set tool.corpus to a smaller folder.",
    );
  }
  return files;
}

/** What the user should know that search leaves out. If that is everything, it throws. */
export function noticesOf(folder: string, contents: FileContent[]): string[] {
  const faults = contents.flatMap(({ fault }) => fault ?? []);
  if (!contents.some(({ passages }) => passages.length)) {
    const heading = `${folder} has no text to search. Add documents, or set tool.corpus.`;
    throw new TooltutorError([heading, ...faults].join("\n  "));
  }
  const skipped = contents.flatMap(({ skipped }) => skipped ?? []);
  const others = `Search reads only ${KINDS} files. It skips ${skipped.length} in ${folder}, ` +
    `such as ${skipped[0]}.`;
  return [...faults.map((fault) => `Not searched: ${fault}`), ...skipped.length ? [others] : []];
}

import { readdir } from "node:fs/promises";
import { basename, join, parse } from "node:path";
import { TooltutorError } from "../base/errors.ts";
import { readText } from "../base/files.ts";
import { isText } from "../base/json.ts";
import { announce } from "../display/output.ts";
import { readRows } from "../traces/read_rows.ts";
import type { Source } from "../traces/view.ts";

const MAX_FILE_BYTES = 50e6;
/** Longer paragraphs become several passages, so that one result can't fill the prompt. */
const PASSAGE = /\S.{0,499}(?=\s|$)|\S{500}/gsu;

const READABLE = /\.(md|markdown|txt|jsonl)$/i;
const TEXT_KEYS = ["text", "content", "contents", "body", "passage", "snippet"];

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
    for (const [snippet] of paragraph.matchAll(PASSAGE)) passages.push({ title, url, snippet });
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

async function passagesOfFile(path: string, name: string): Promise<Source[]> {
  if (/\.jsonl$/i.test(name)) return await passagesOfRows(path, name);
  return passagesOf(await readText(path, MAX_FILE_BYTES), name);
}

/** The passages of one file, or of every Markdown, text and JSONL file under a folder. */
export async function readCorpus(folder: string): Promise<Source[]> {
  const names = await readdir(folder, { recursive: true }).catch(() => undefined);
  if (!names && READABLE.test(folder)) return passagesOfFile(folder, basename(folder));
  if (!names) {
    throw new TooltutorError(`There is no folder ${folder} to search. Check tool.corpus.`);
  }
  const passages: Source[][] = [];
  const skipped: string[] = [];
  for (const name of names.sort()) {
    const path = join(folder, name);
    if (/(^|\/)\./.test(name) || !(await Deno.stat(path)).isFile) continue;
    if (!READABLE.test(name)) skipped.push(name);
    else passages.push(await passagesOfFile(path, name));
  }
  if (!passages.length) {
    throw new TooltutorError(
      `${folder} has no .md, .txt or .jsonl files. Add some, or set tool.corpus.`,
    );
  }
  if (skipped.length) {
    await announce(
      `Search reads only .md, .txt and .jsonl files. It skips ${skipped.length} in ${folder}, ` +
        `such as ${skipped[0]}.`,
    );
  }
  return passages.flat();
}

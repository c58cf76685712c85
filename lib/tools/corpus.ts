import { readdir } from "node:fs/promises";
import { join, parse } from "node:path";
import { TooltutorError } from "../config/errors.ts";
import { readText } from "../config/files.ts";
import { announce } from "../display/output.ts";
import type { Source } from "../traces/view.ts";

const MAX_FILE_BYTES = 50e6;
/** Longer paragraphs become several passages, so that one result can't fill the prompt. */
const PASSAGE = /\S.{0,499}(?=\s|$)|\S{500}/gsu;

/** Each paragraph is a passage, titled by the heading above it or else by its file. */
export function passagesOf(text: string, url: string): Source[] {
  const passages: Source[] = [];
  let title = parse(url).name;
  const spaced = text.replace(/\r\n?/g, "\n").replace(/^#{1,6} .*$/gm, "\n$&\n");
  for (const block of spaced.split(/\n\s*\n/)) {
    const paragraph = block.trim().replace(/\s+/g, " ");
    const heading = paragraph.match(/^#{1,6} (.*)/);
    if (heading) title = heading[1];
    else {for (const [snippet] of paragraph.matchAll(PASSAGE)) {
        passages.push({ title, url, snippet });
      }}
  }
  return passages;
}

/** The passages of every Markdown and text file under a folder. */
export async function readCorpus(folder: string): Promise<Source[]> {
  const names = await readdir(folder, { recursive: true }).catch(() => {
    throw new TooltutorError(`There is no folder ${folder} to search. Check tool.corpus.`);
  });
  const passages: Source[][] = [];
  const skipped: string[] = [];
  for (const name of names.sort()) {
    const path = join(folder, name);
    if (/(^|\/)\./.test(name) || !(await Deno.stat(path)).isFile) continue;
    if (!/\.(md|markdown|txt)$/i.test(name)) skipped.push(name);
    else passages.push(passagesOf(await readText(path, MAX_FILE_BYTES), name));
  }
  if (!passages.length) {
    throw new TooltutorError(`${folder} has no .md or .txt files. Add some, or set tool.corpus.`);
  }
  if (skipped.length) {
    await announce(
      `Search reads only .md and .txt files. It skips ${skipped.length} in ${folder}, ` +
        `such as ${skipped[0]}.`,
    );
  }
  return passages.flat();
}

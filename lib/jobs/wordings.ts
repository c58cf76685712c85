/** The form in which a job records its questions, so that evaluation can tell their twins. */
import { createReadStream, existsSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { digest } from "../base/digest.ts";
import { wordingOf } from "../data/duplicates.ts";
import type { Example } from "../tokenize/examples.ts";
import { readTokenizer } from "../tokenize/files.ts";
import { FILES } from "./folder.ts";
import { type Origin, questionDigest } from "./records.ts";

const MARKER_OR_LINE_END = /<[^<>\s]+>|\[\/?INST\]|\n/;

export const wordingDigests = (question: string): string[] => wordingOf(question).map(digest);

/**
 * An older job recorded only exact digests. Its examples still have the words: they are the lines
 * that have one of those digests. `folder` is the job's, if that is still there.
 */
export async function withWordings(origin: Origin, folder: string): Promise<Origin> {
  const path = join(folder, FILES.examples);
  if (origin.wordings || !existsSync(path)) return origin;
  const tokenizer = await readTokenizer(join(folder, FILES.tokenizer));
  const lines = new Set<string>();
  for await (const json of createInterface({ input: createReadStream(path) })) {
    const { ids }: Example = JSON.parse(json);
    for (const line of tokenizer.decode(ids).split(MARKER_OR_LINE_END)) lines.add(line);
  }
  const digests = new Set(origin.questions);
  const asked = [...lines]
    .filter((content) => digests.has(questionDigest([{ role: "user", content }])));
  return { ...origin, wordings: asked.map((question) => wordingDigests(question).join(" ")) };
}

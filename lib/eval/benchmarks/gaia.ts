import { existsSync, statSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { TooltutorError } from "../../base/errors.ts";
import { hubUrl } from "../../runtime/hub.ts";
import type { Benchmark, BenchmarkRow } from "./benchmark.ts";
import { cacheOf, NotPublished, withDownloads } from "./download.ts";
import { checkGaiaAnswer } from "./gaia_match.ts";
import { readRecords, textCell } from "./records.ts";

const PARQUET = "metadata.parquet";
const OLDER_JSONL = "metadata.jsonl";
const SPLIT = "2023/validation";
/** What the test split has in place of an answer. */
const WITHHELD = "?";

const ANSWER_FORMAT =
  'End your final reply with a line that starts "FINAL ANSWER:" and holds only a number, a few ' +
  "words, or a list of those with commas between. Unless the question says otherwise, write " +
  "numbers with no separators or units, and text with no articles, abbreviations or digits.";

async function readGaia(path: string): Promise<Benchmark> {
  const tasks = await readRecords(path, {
    columns: {
      task_id: textCell,
      Question: textCell,
      Level: textCell,
      "Final answer": z.union([z.string().trim(), z.number().transform(String)]).nullish(),
      file_name: z.string().trim().nullish(),
    },
    secret: true,
    rowOf: (task) => ({ ...task, id: task.task_id, gold: task["Final answer"] || WITHHELD }),
  });
  const answered = tasks.filter(({ gold }) => gold !== WITHHELD);
  const rows = answered.filter((task) => !task.file_name)
    .map(({ id, Question, Level, gold }): BenchmarkRow => ({
      id,
      context: [{ role: "system", content: ANSWER_FORMAT }, { role: "user", content: Question }],
      tools: [],
      gold,
      category: `level_${Level}`,
      checkAnswer: (answer) => checkGaiaAnswer(answer, gold),
    }));
  const leftOut = Object.entries({
    'no public "Final answer"': tasks.length - answered.length,
    "an attachment, which the model can't open": answered.length - rows.length,
  }).filter(([, count]) => count)
    .map(([cause, count]) => `Left out: ${count} of GAIA's ${tasks.length} rows, with ${cause}.`);
  if (!rows.length) {
    throw new TooltutorError(
      `${path} has no row that can be scored. ${leftOut.join(" ")} Use the validation split.`,
    );
  }
  return { name: "gaia", kind: "answers", rows, available: rows.length, secret: true, leftOut };
}

/** `path` is the file, its folder, or a copy of the whole data set. */
export async function loadGaia(path?: string): Promise<Benchmark> {
  if (path) {
    const inside = ["", SPLIT].flatMap((at) =>
      [PARQUET, OLDER_JSONL].map((f) => join(path, at, f))
    );
    const file = inside.find((file) => existsSync(file));
    if (file || !existsSync(path) || !statSync(path).isDirectory()) return readGaia(file ?? path);
    throw new TooltutorError(
      `${path} has no ${PARQUET} or ${OLDER_JSONL}, nor has ${SPLIT} inside it. Give GAIA's ` +
        "folder, or the file itself.",
    );
  }
  const terms = `${hubUrl()}/datasets/gaia-benchmark/GAIA`;
  const publisher = { benchmark: "gaia", url: `${terms}/resolve/main/${SPLIT}`, terms };
  const published = (file: string): Promise<Benchmark> =>
    withDownloads(publisher, [file], (folder) => readGaia(join(folder, file)));
  if (existsSync(join(cacheOf(publisher), OLDER_JSONL))) return published(OLDER_JSONL);
  try {
    return await published(PARQUET);
  } catch (error) {
    if (!(error instanceof NotPublished)) throw error;
    return published(OLDER_JSONL);
  }
}

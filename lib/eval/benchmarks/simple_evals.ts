/** SimpleQA and BrowseComp, which OpenAI publishes side by side. */
import { createHash } from "node:crypto";
import { join } from "node:path";
import { z } from "zod";
import { TooltutorError } from "../../base/errors.ts";
import { literalIn } from "../../traces/literal.ts";
import type { Benchmark, BenchmarkRow } from "./benchmark.ts";
import { withDownloads } from "./download.ts";
import { readRecords, textCell } from "./records.ts";

const FOLDER_URL = "https://openaipublic.blob.core.windows.net/simple-evals";

const BROWSECOMP_FORMAT = [
  "Give your final reply as these three lines.",
  "Explanation: how you reached the answer",
  "Exact Answer: the answer alone, as short as it can be",
  "Confidence: how sure you are, from 0% to 100%",
].join("\n");

const numbered = (name: string, index: number): string =>
  `${name}_${String(index).padStart(5, "0")}`;

function topicIn(metadata: unknown): string | undefined {
  const { topic } = Object(typeof metadata === "string" ? literalIn(metadata) : metadata);
  return typeof topic === "string" ? topic : undefined;
}

function simpleQaRows(path: string): Promise<BenchmarkRow[]> {
  return readRecords(path, {
    columns: { problem: textCell, answer: textCell, metadata: z.unknown().optional() },
    rowOf: ({ problem, answer, metadata }, index): BenchmarkRow => ({
      id: numbered("simpleqa", index),
      context: [{ role: "user", content: problem }],
      tools: [],
      gold: answer,
      category: topicIn(metadata),
    }),
  });
}

/** Base64 of the text XORed with the repeated SHA-256 of its row's canary. */
export function decrypt(cipher: string, canary: string): string {
  const key = createHash("sha256").update(canary).digest();
  try {
    const bytes = Uint8Array.from(atob(cipher), (c, at) => c.charCodeAt(0) ^ key[at % key.length]);
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new TooltutorError("it does not decrypt with its canary; keep the cells as published");
  }
}

function browseCompRows(path: string): Promise<BenchmarkRow[]> {
  return readRecords(path, {
    columns: {
      problem: textCell,
      answer: textCell,
      canary: textCell,
      problem_topic: z.string().nullish(),
    },
    secret: true,
    rowOf: ({ problem, answer, canary, problem_topic }, index): BenchmarkRow => ({
      id: numbered("browsecomp", index),
      context: [
        { role: "system", content: BROWSECOMP_FORMAT },
        { role: "user", content: decrypt(problem, canary) },
      ],
      tools: [],
      expected: "web_search",
      gold: decrypt(answer, canary),
      category: problem_topic || undefined,
    }),
  });
}

function published(
  benchmark: string,
  file: string,
  read: (path: string) => Promise<BenchmarkRow[]>,
): Promise<BenchmarkRow[]> {
  return withDownloads({ benchmark, url: FOLDER_URL }, [file], (at) => read(join(at, file)));
}

export async function loadSimpleQa(path?: string): Promise<Benchmark> {
  const rows = path
    ? await simpleQaRows(path)
    : await published("simpleqa", "simple_qa_test_set.csv", simpleQaRows);
  return { name: "simpleqa", kind: "answers", rows, available: rows.length };
}

export async function loadBrowseComp(path?: string): Promise<Benchmark> {
  const rows = path
    ? await browseCompRows(path)
    : await published("browsecomp", "browse_comp_test_set.csv", browseCompRows);
  return { name: "browsecomp", kind: "answers", rows, available: rows.length, secret: true };
}

/** The files of a report's folder. */
import { join } from "node:path";
import { z } from "zod";
import { TooltutorError } from "../../base/errors.ts";
import { writeJson, writeJsonLines, writeText } from "../../base/files.ts";
import { checkOutput, isUncheckedOutput, writeOutput } from "../../config/outputs.ts";
import { searchedRightly } from "../metrics.ts";
import { failuresOf, measureOf, MEASURES, type ScoredRow } from "../scored_row.ts";
import { reportMarkdown } from "./markdown.ts";
import { reportPage } from "./page.ts";
import type { Report } from "./report.ts";

const FILES = ["rows.jsonl", "failures.jsonl", "report.md", "report.html", "summary.json"] as const;
const ourSummary = z.object({ format: z.literal(1), benchmark: z.string() });

/** Call this before any work. Other files in the folder are left alone, so they may be inputs. */
export async function checkReportFolder(folder: string, inputs: string[]): Promise<void> {
  if (!folder.trim()) throw new TooltutorError("The output's path is empty. Name a folder.");
  const keepsCopy = await isUncheckedOutput(join(folder, "summary.json"), ourSummary, "eval");
  for (const name of FILES) await checkOutput(join(folder, name), "eval", { inputs, keepsCopy });
}

/** A line in tool-trainer's shape. `correct` is true only for a task that was done. */
function failureLine(row: ScoredRow, correct?: boolean): object {
  const { id, question, gold_answer, judgment, searches, judge_usage: judge } = row;
  const replies = row.trajectory ?? [{ role: "assistant", content: row.reply }];
  return {
    id,
    question,
    gold_answer,
    verdict: row.verdict,
    trajectory: {
      id,
      messages: [{ role: "user", content: question }, ...replies],
      labels: {
        search_used: Boolean(searches),
        search_reason: row.search_reason,
        num_search_steps: searches ?? 0,
      },
    },
    scores: {
      correct,
      answer_correct: judgment && row.right,
      answer_judgment: judgment,
      answer_judge_reason: row.reason,
      search_decision_correct: searchedRightly(row),
      num_searches: searches ?? 0,
    },
    problem: row.why ?? row.problem ?? row.fault,
    latency_ms: row.latency_ms,
    tokens_in: (row.tokens_in ?? 0) + (judge?.tokens_in ?? 0),
    tokens_out: (row.tokens_out ?? 0) + (judge?.tokens_out ?? 0),
  };
}

export async function writeOutputs(report: Report, failuresOnly: boolean): Promise<void> {
  const { summary, rows, folder } = report;
  const lines = Object.entries(rows).flatMap(([model, of]) => of.map((row) => ({ model, ...row })));
  const last = rows[summary.model];
  const succeeded = MEASURES[measureOf(last)];
  const listed = (failuresOnly ? failuresOf(last) : last).map((r) => failureLine(r, succeeded(r)));
  const write = (name: typeof FILES[number], into: (draft: string) => Promise<void>) =>
    writeOutput(join(folder, name), "eval", into);
  await write("rows.jsonl", (draft) => writeJsonLines(draft, lines));
  await write("failures.jsonl", (draft) => writeJsonLines(draft, listed));
  await write("report.md", (draft) => writeText(draft, reportMarkdown(report)));
  await write("report.html", async (draft) => writeText(draft, await reportPage(report)));
  await write("summary.json", (draft) => writeJson(draft, summary));
}

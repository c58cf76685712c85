import { printable } from "../../display/view.ts";
import { isFailure } from "../scored_row.ts";
import { modelsOf, titleOf } from "./matrix.ts";
import { notesOn } from "./notes.ts";
import type { Report } from "./report.ts";
import { categoryRows, differenceRows, metricRows, verdictText } from "./tables.ts";

const FAILURES_SHOWN = 20;
const CELL_LENGTH = 200;

/** On one line, and with no mark that Markdown, HTML or a bare link would act on. */
export function plain(value: unknown): string {
  return printable(String(value ?? "")).replace(/\s+/g, " ")
    .replace(/[\\`*_[\]<>|#!&~$]|(?<=www)\.|:(?=\/\/)/gi, "\\$&");
}

export function grid(rows: Record<string, unknown>[]): string {
  const columns = Object.keys(rows[0] ?? {});
  const line = (cells: unknown[]) => `| ${cells.map(plain).join(" | ")} |`;
  const body = rows.map((row) => line(columns.map((name) => row[name])));
  return rows.length
    ? [line(columns), line(columns.map(() => "---")), ...body].join("\n")
    : "None.";
}

export function reportMarkdown({ summary, rows }: Report): string {
  const models = modelsOf(summary);
  const categories = categoryRows(models);
  const failures = rows[summary.model].filter(isFailure);
  const short = (text = "") => text.length > CELL_LENGTH ? `${text.slice(0, CELL_LENGTH)}…` : text;
  const listed = failures.slice(0, FAILURES_SHOWN).map((row) => ({
    id: row.id,
    question: short(row.question),
    right: short(row.gold_answer ?? row.expected),
    reply: short(row.answer || row.reply),
    why: short(row.problem ?? row.fault ?? row.reason ?? `It chose: ${row.decision}`),
  }));
  return [
    `# ${plain(titleOf(summary.model))} on ${plain(summary.benchmark)}`,
    ...notesOn(summary).map(plain),
    "## Metrics, with 95% intervals",
    grid(metricRows(models)),
    ...categories.length ? ["## Accuracy by category", grid(categories)] : [],
    ...summary.differences.flatMap((difference) => [
      `## Against ${plain(titleOf(difference.against))}`,
      plain(verdictText(difference)),
      grid(differenceRows(difference)),
    ]),
    `## Failures: ${listed.length} of ${failures.length}`,
    grid(listed),
    "report.html has them all, and the charts.",
  ].join("\n\n") + "\n";
}

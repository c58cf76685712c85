import { printable } from "../../display/view.ts";
import { failuresOf } from "../scored_row.ts";
import { modelsOf } from "../summary.ts";
import { titleOf } from "./format.ts";
import { notesOn } from "./notes.ts";
import type { Report } from "./report.ts";
import {
  argumentRows,
  categoriesTitle,
  categoryRows,
  differenceLines,
  differenceRows,
  failureRows,
  headline,
  metricRows,
  scoreRows,
} from "./tables.ts";

const FAILURES_SHOWN = 20;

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

export function reportMarkdown({ summary, rows }: Pick<Report, "summary" | "rows">): string {
  const models = modelsOf(summary);
  const section = (title: string, lines: Record<string, unknown>[]) =>
    lines.length ? [`## ${plain(title)}`, grid(lines)] : [];
  const verdicts = models.flatMap(({ model, task }) =>
    task ? { model: titleOf(model), ...task.verdicts } : []
  );
  const failures = failuresOf(rows[summary.model]);
  const listed = failureRows(failures.slice(0, FAILURES_SHOWN))
    .map((row, at) => ({ id: failures[at].id, ...row }));
  return [
    `# ${plain(titleOf(summary.model))} on ${plain(summary.benchmark)}`,
    plain(headline(summary)),
    grid(scoreRows(summary)),
    ...notesOn(summary).map(plain),
    ...section("Verdicts", verdicts),
    ...section(categoriesTitle(models), categoryRows(models)),
    ...section("Mistakes in arguments", argumentRows(summary)),
    ...section("Metrics, with 95% intervals", metricRows(models)),
    ...summary.differences.flatMap((difference) => [
      `## Against ${plain(titleOf(difference.against))}`,
      ...differenceLines(difference).map(plain),
      grid(differenceRows(difference)),
    ]),
    ...section(`Failures: ${listed.length} of ${failures.length}`, listed),
    "report.html has every row, and the charts.",
  ].join("\n\n") + "\n";
}

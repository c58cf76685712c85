/** Finished runs side by side, worked out again from their rows. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { TooltutorError } from "../base/errors.ts";
import { readJson } from "../base/files.ts";
import { announce } from "../display/output.ts";
import { table } from "../display/table.ts";
import { stack, type View, Viewable } from "../display/view.ts";
import { readRows } from "../traces/read_rows.ts";
import { categoriesOf, type Difference, differenceOf, metricsOf } from "./metrics.ts";
import { titleOf } from "./report/format.ts";
import {
  categoriesTitle,
  categoryRows,
  type Column,
  differencesView,
  metricRows,
} from "./report/tables.ts";
import { measureOf, type ScoredRow } from "./scored_row.ts";

const runSchema = z.object({
  format: z.literal(1),
  benchmark: z.string(),
  model: z.string(),
  decisions_only: z.boolean(),
  judge_model: z.string().nullish(),
});
const rowSchema = z.looseObject({
  model: z.string(),
  id: z.string(),
  question: z.string(),
  decision: z.string(),
});

export class Comparison extends Viewable {
  constructor(
    readonly summary: { benchmark: string; models: Column[]; differences: Difference[] },
  ) {
    super();
  }

  view(): View {
    const { benchmark, models, differences } = this.summary;
    const hasParts = models.some(({ categories }) => Object.keys(categories).length);
    return stack([
      table(metricRows(models), {
        title: `The ${differences[0].n} ${benchmark} rows that all share, with 95% intervals`,
      }),
      ...hasParts ? [table(categoryRows(models), { title: categoriesTitle(models) })] : [],
      ...differences.map(differencesView),
    ]);
  }
}

async function readRun(folder: string) {
  const missing = ["summary.json", "rows.jsonl"].find((name) => !existsSync(join(folder, name)));
  if (missing) {
    throw new TooltutorError(`${folder} has no ${missing}. Name a folder that \`tt eval\` wrote.`);
  }
  const run = await readJson(join(folder, "summary.json"), runSchema);
  const lines = await readRows(join(folder, "rows.jsonl"), (raw, log) => {
    const { data } = rowSchema.safeParse(raw);
    if (!data) return log.fault("it is not a row that `tt eval` wrote; run that again");
    return { row: data as unknown as ScoredRow & { model: string } };
  });
  const byModel = [...Map.groupBy(lines.map(({ row }) => row), (row) => row.model)]
    .sort(([a], [b]) => Number(a === run.model) - Number(b === run.model));
  return byModel.map(([model, rows]) => {
    const name = byModel.length > 1 ? `${folder} (${titleOf(model)})` : folder;
    return { ...run, name, rows: rows.filter((row) => !row.failed) };
  });
}

/** Every model in these folders on the rows that they share, and each against the first. */
export async function compareRuns(folders: string[]): Promise<Comparison> {
  const runs = (await Promise.all([...new Set(folders)].map(readRun))).flat();
  if (runs.length < 2) throw new TooltutorError("There is only one model to compare. Add a run.");
  const keyOf = ({ id, question }: ScoredRow) => JSON.stringify([id, question]);
  const shared = runs.map(({ rows }) => new Set(rows.map(keyOf))).reduce((a, b) =>
    a.intersection(b)
  );
  if (!shared.size || runs.some(({ benchmark }) => benchmark !== runs[0].benchmark)) {
    const each = runs.map(({ name, benchmark }) => `${name} is of ${benchmark}`).join(", ");
    throw new TooltutorError(`These runs share no rows: ${each}. Score them on the same ones.`);
  }
  for (const { name, rows } of runs.filter(({ rows }) => rows.length > shared.size)) {
    await announce(
      `${rows.length - shared.size} rows of ${name} are not in every run, and are left out.`,
    );
  }
  const judges = new Set(runs.map((run) => run.judge_model).filter(Boolean));
  if (judges.size > 1) {
    await announce(`The judges differ (${[...judges].join(", ")}), which alone can move a score.`);
  }
  const named = runs.map(({ name, rows }): [string, ScoredRow[]] => [
    name,
    rows.filter((row) => shared.has(keyOf(row))),
  ]);
  const measure = measureOf(...named.map(([, rows]) => rows));
  return new Comparison({
    benchmark: runs[0].benchmark,
    models: named.map(([model, rows], at) => ({
      model,
      metrics: metricsOf(rows, runs[at].decisions_only),
      categories: categoriesOf(rows, measure),
    })),
    differences: named.slice(1).map((run) => differenceOf(named[0], run)),
  });
}

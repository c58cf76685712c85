import { TooltutorError } from "../../base/errors.ts";
import type { Project } from "../../config/project.ts";
import type { Dataset } from "../../data/dataset.ts";
import { proportionalSample } from "../../data/decisions.ts";
import { loadData } from "../../data/load.ts";
import { tracesIfAny } from "../../data/pairs.ts";
import { toolSetOf } from "../../tools/project.ts";
import { holdsTraces, readTraces } from "../../traces/read.ts";
import { scorablePart, type Trace } from "../../traces/trace.ts";
import { type Exposure, withoutSeen } from "../seen.ts";
import type { Benchmark, BenchmarkRow } from "./benchmark.ts";
import { isPublicBenchmark, loadPublicBenchmark } from "./public.ts";
import { questionRows } from "./questions.ts";
import { traceRows } from "./traces.ts";

type Rows = Pick<Benchmark, "rows" | "leftOut" | "excluded">;

export const isSplit = (name: string): name is "test" | "validation" =>
  name === "test" || name === "validation";

/** A shell leaves the `~` of `local:~/test.csv` as it is. Other paths start where the user is. */
export function withHomeExpanded(project: Project, spec: string): string {
  return spec.replace(/(?<=^[^:]+:)~(\/.*)?$/s, (path) => project.absolute(path));
}

function rowsOfTraces(traces: Trace[], source: string): Required<Omit<Rows, "leftOut">> {
  const ids = traces.filter((trace) => !scorablePart(trace)).map(({ id }) => id);
  const why = "they are plain text, or begin with a reply that is not to be learned";
  return { rows: traceRows(traces, source), excluded: [{ why, ids }] };
}

function splitRows(data: Dataset, split: "test" | "validation"): Rows {
  if (!data[split].length) {
    throw new TooltutorError(
      `The ${split} split is empty. Add topics, or raise data.${split}_share.`,
    );
  }
  const { rows, excluded } = rowsOfTraces(data[split], `The ${split} split`);
  const ids = data.leftOut.filter((row) => row.split === split).map(({ trace }) => trace.id);
  return { rows, excluded: [...excluded, { why: "another split asks the same", ids }] };
}

async function readFileRows(project: Project, path: string): Promise<Rows> {
  if (!await holdsTraces(path)) return await questionRows(project, path);
  return rowsOfTraces(await readTraces(path, (await toolSetOf(project)).specs), path);
}

/** The rows of a file of traces, of questions, or of requests with their calls. */
export async function fileRows(project: Project, path: string): Promise<BenchmarkRow[]> {
  return (await readFileRows(project, path)).rows;
}

async function wholeBenchmark(project: Project, spec: string, data?: Dataset): Promise<Benchmark> {
  if (isSplit(spec) || spec.startsWith("local:")) {
    const [name, read] = isSplit(spec)
      ? [spec, splitRows(data!, spec)]
      : ["local", await readFileRows(project, spec.slice("local:".length))];
    return { name, kind: "answers", ...read, available: read.rows.length };
  }
  if (!isPublicBenchmark(spec)) {
    throw new TooltutorError(
      `There is no benchmark "${spec}". Use test, validation, local:FILE, simpleqa, browsecomp, ` +
        "gaia, bfcl or when2call.",
    );
  }
  const benchmark = await loadPublicBenchmark(spec);
  if (benchmark.kind !== "answers") return benchmark;
  const { specs: tools } = await toolSetOf(project);
  return { ...benchmark, rows: benchmark.rows.map((row) => ({ ...row, tools })) };
}

/**
 * `limit` takes the first questions of a file, as tool-trainer does. Any other sample keeps the mix
 * of right decisions or categories. Rows that are in `exposure` are left out first.
 */
export async function loadBenchmark(
  project: Project,
  spec: string,
  { limit, exposure }: { limit?: number; exposure?: Exposure } = {},
): Promise<Benchmark> {
  if (limit !== undefined && !(Number.isInteger(limit) && limit >= 1)) {
    throw new TooltutorError(`The limit is ${limit}. Use a whole number from 1 up.`);
  }
  const split = isSplit(spec) ? await loadData(project) : undefined;
  const whole = await wholeBenchmark(project, withHomeExpanded(project, spec), split);
  const { rows: all, ...benchmark } = exposure?.origins.length
    ? withoutSeen(whole, exposure, split ?? await tracesIfAny(project), isSplit(spec))
    : whole;
  const { max_examples, held_out_rows } = project.config.evaluation;
  const most = limit ?? max_examples ?? (split ? held_out_rows : null) ?? Infinity;
  if (most >= all.length) return { ...benchmark, rows: all };
  const hasAnswers = benchmark.kind === "answers";
  if (hasAnswers && limit && !split) {
    return { ...benchmark, rows: all.slice(0, limit), sampling: "first" };
  }
  const rows = proportionalSample(all, most, hasAnswers ? undefined : (row) => row.category);
  return { ...benchmark, rows, sampling: "proportional" };
}

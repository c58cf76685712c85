import { TooltutorError } from "../../base/errors.ts";
import type { Project } from "../../config/project.ts";
import { evenSample } from "../../data/decisions.ts";
import { loadData } from "../../data/load.ts";
import { toolSetOf } from "../../tools/project.ts";
import { holdsTraces, readTraces } from "../../traces/read.ts";
import type { Benchmark, BenchmarkRow } from "./benchmark.ts";
import { isPublicBenchmark, loadPublicBenchmark } from "./public.ts";
import { questionRows } from "./questions.ts";
import { traceRows } from "./traces.ts";

export const isSplit = (name: string): name is "test" | "validation" =>
  name === "test" || name === "validation";

async function splitRows(project: Project, split: "test" | "validation"): Promise<BenchmarkRow[]> {
  const traces = (await loadData(project))[split];
  if (traces.length) return traceRows(traces, `The ${split} split`);
  throw new TooltutorError(
    `The ${split} split is empty. Add topics, or raise data.${split}_share.`,
  );
}

/** The rows of a file of traces, of questions, or of requests with their calls. */
export async function fileRows(project: Project, path: string): Promise<BenchmarkRow[]> {
  if (!await holdsTraces(path)) return await questionRows(project, path);
  return traceRows(await readTraces(path, (await toolSetOf(project)).specs), path);
}

async function wholeBenchmark(project: Project, spec: string): Promise<Benchmark> {
  if (isSplit(spec) || spec.startsWith("local:")) {
    const [name, rows] = isSplit(spec)
      ? [spec, await splitRows(project, spec)]
      : ["local", await fileRows(project, spec.slice("local:".length))];
    return { name, kind: "answers", rows, available: rows.length };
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

/** `limit` takes the first questions, as tool-trainer does, or else as many from each class. */
export async function loadBenchmark(
  project: Project,
  spec: string,
  limit?: number,
): Promise<Benchmark> {
  if (limit !== undefined && !(Number.isInteger(limit) && limit >= 1)) {
    throw new TooltutorError(`The limit is ${limit}. Use a whole number from 1 up.`);
  }
  const { rows: all, ...benchmark } = await wholeBenchmark(project, spec);
  const { max_examples, held_out_rows } = project.config.evaluation;
  const most = limit ?? max_examples ?? (isSplit(spec) ? held_out_rows : null) ?? Infinity;
  const rows = benchmark.kind !== "answers"
    ? evenSample(all, most, (row) => row.category)
    : limit && !isSplit(spec)
    ? all.slice(0, limit)
    : evenSample(all, most);
  return { ...benchmark, rows };
}

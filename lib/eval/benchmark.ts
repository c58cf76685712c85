import { isDeepStrictEqual } from "node:util";
import { TooltutorError } from "../base/errors.ts";
import type { Project } from "../config/project.ts";
import { decisionRows, evenSample } from "../data/decisions.ts";
import { loadData } from "../data/load.ts";
import { builtInSpecs, toolSetOf } from "../tools/project.ts";
import { SEARCH_TOOL } from "../tools/web_search.ts";
import { readQuestions as readQuestionRows } from "../traces/questions.ts";
import { callsOf, isConversation, type ToolCall, type Trace } from "../traces/trace.ts";
import type { Benchmark, BenchmarkRow } from "./benchmarks/benchmark.ts";
import { isPublicBenchmark, loadPublicBenchmark } from "./benchmarks/load.ts";

/** The label of a row that says only that it needs no search: any other decision is right. */
export const NO_SEARCH = "no search";

export async function readQuestions(
  source: string,
  tools = builtInSpecs(),
): Promise<BenchmarkRow[]> {
  const questions = await readQuestionRows(source);
  return questions.map((
    { id, question, answer, requiresSearch, metadata: { system, category } },
  ) => ({
    id,
    context: [
      ...typeof system === "string" && system ? [{ role: "system" as const, content: system }] : [],
      { role: "user", content: question },
    ],
    tools,
    expected: requiresSearch === undefined ? undefined : requiresSearch ? SEARCH_TOOL : NO_SEARCH,
    gold: answer,
    category: typeof category === "string" && category ? category : undefined,
  }));
}

/** In any order, and with no regard to spaces or letter case. */
function sameCalls(some: ToolCall[], others: ToolCall[]): boolean {
  const plain = (calls: ToolCall[]) =>
    calls.map(({ function: { name, arguments: given } }) =>
      JSON.stringify([name, Object.entries(given).sort()]).replace(/\s/g, "").toLowerCase()
    ).sort();
  return isDeepStrictEqual(plain(some), plain(others));
}

function heldOutRow(trace: Trace): BenchmarkRow {
  const [row] = decisionRows([trace]);
  const calls = callsOf(trace.messages[row.context.length]);
  const { kind } = trace.metadata;
  const sorted = { ...row, category: typeof kind === "string" ? kind : undefined };
  // A search has no one right wording.
  if (!calls.length || calls.some((call) => call.function.name === SEARCH_TOOL)) return sorted;
  const gold = calls.map((call) => JSON.stringify(call.function)).join("\n");
  const checkCalls: BenchmarkRow["checkCalls"] = (reply) => {
    const right = sameCalls(reply.calls, calls);
    return { right, reason: `The calls ${right ? "are" : "differ from"} the trace's.` };
  };
  return { ...sorted, gold, checkCalls };
}

async function heldOutRows(project: Project, split: "test" | "validation") {
  const traces = (await loadData(project))[split];
  const rows = traces.filter(isConversation).map(heldOutRow);
  if (rows.length) return rows;
  if (traces.length) {
    throw new TooltutorError(
      `The ${split} split has no conversation, and plain text holds no decision to score. ` +
        "Add conversations, or use local:FILE.",
    );
  }
  throw new TooltutorError(
    `The ${split} split is empty. Add topics, or raise data.${split}_share.`,
  );
}

async function wholeBenchmark(project: Project, spec: string): Promise<Benchmark> {
  if (spec === "test" || spec === "validation") {
    const rows = await heldOutRows(project, spec);
    return { name: spec, kind: "decisions", rows, available: rows.length };
  }
  const { specs: tools } = await toolSetOf(project);
  if (spec.startsWith("local:")) {
    const rows = await readQuestions(spec.slice("local:".length), tools);
    return { name: "local", kind: "answers", rows, available: rows.length };
  }
  if (!isPublicBenchmark(spec)) {
    throw new TooltutorError(
      `There is no benchmark "${spec}". Use test, validation, local:FILE, simpleqa, browsecomp, ` +
        "gaia, bfcl or when2call.",
    );
  }
  const benchmark = await loadPublicBenchmark(spec);
  if (benchmark.kind !== "answers") return benchmark;
  return { ...benchmark, rows: benchmark.rows.map((row) => ({ ...row, tools })) };
}

function sample({ kind, rows }: Benchmark, limit: number): BenchmarkRow[] {
  const byCategory = kind === "calls" || kind === "choices";
  return evenSample(rows, limit, byCategory ? (row) => row.category : undefined);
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
  const benchmark = await wholeBenchmark(project, spec);
  const { max_examples, held_out_rows } = project.config.evaluation;
  const most = limit ?? max_examples ?? (benchmark.kind === "decisions" ? held_out_rows : null);
  const rows = limit && benchmark.kind === "answers"
    ? benchmark.rows.slice(0, limit)
    : sample(benchmark, most ?? Infinity);
  return { ...benchmark, rows };
}

import { TooltutorError } from "../config/errors.ts";
import type { Project } from "../config/project.ts";
import { builtInSpecs, loadData, toolSetOf } from "../tools/project.ts";
import { SEARCH_TOOL } from "../tools/web_search.ts";
import { type DecisionRow, decisionRows, evenSample } from "../traces/decisions.ts";
import { readQuestions as readQuestionRows } from "../traces/questions.ts";

/** The label of a row that says only that it needs no search: any other decision is right. */
export const NO_SEARCH = "no search";

export interface Benchmark {
  name: string;
  rows: DecisionRow[];
  /** The rows that there were before `evaluation.max_examples`. */
  available: number;
}

export async function readQuestions(
  source: string,
  tools = builtInSpecs(),
): Promise<DecisionRow[]> {
  return (await readQuestionRows(source)).map(({ id, question, requiresSearch }) => ({
    id,
    context: [{ role: "user", content: question }],
    tools,
    expected: requiresSearch === undefined ? undefined : requiresSearch ? SEARCH_TOOL : NO_SEARCH,
  }));
}

/** `test` or `validation` for a split of the project's traces, or `local:FILE` for questions. */
export async function loadBenchmark(project: Project, spec: string): Promise<Benchmark> {
  const sampled = (name: string, rows: DecisionRow[], limit: number | null): Benchmark => ({
    name,
    rows: evenSample(rows, limit ?? Infinity),
    available: rows.length,
  });
  const { max_examples, held_out_rows } = project.config.evaluation;
  if (spec.startsWith("local:")) {
    const { specs } = await toolSetOf(project);
    return sampled("local", await readQuestions(spec.slice("local:".length), specs), max_examples);
  }
  if (spec !== "test" && spec !== "validation") {
    throw new TooltutorError(
      `There is no benchmark "${spec}". Use test, validation or local:FILE.`,
    );
  }
  const traces = (await loadData(project))[spec];
  const rows = decisionRows(traces);
  if (rows.length) return sampled(spec, rows, max_examples ?? held_out_rows);
  if (traces.length) {
    throw new TooltutorError(
      `The ${spec} split has no conversation, and plain text holds no decision to score. ` +
        "Add conversations, or use local:FILE.",
    );
  }
  throw new TooltutorError(`The ${spec} split is empty. Add topics, or raise data.${spec}_share.`);
}

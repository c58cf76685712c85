import { z } from "zod";
import { TooltutorError } from "../config/errors.ts";
import type { Project } from "../config/project.ts";
import { builtInSpecs, loadData } from "../tools/project.ts";
import { SEARCH_TOOL } from "../tools/web_search.ts";
import { type DecisionRow, decisionRows, evenSample } from "../traces/decisions.ts";
import { issuesOf, readRows } from "../traces/jsonl.ts";
import { idSchema } from "../traces/trace.ts";

/** The label of a row that says only that it needs no search: any other decision is right. */
export const NO_SEARCH = "no search";

export interface Benchmark {
  name: string;
  rows: DecisionRow[];
  /** The rows that there were before `evaluation.max_examples`. */
  available: number;
}

const label = z.union(
  [z.boolean(), z.string().trim().pipe(z.stringbool()), z.literal([0, 1]).transform(Boolean)],
  { error: "expected true or false" },
).nullish();

const questionSchema = z.object({
  id: idSchema,
  question: z.string().regex(/\S/, "it is empty; write the question"),
  should_search: label,
  requires_search: label,
  metadata: z.preprocess(lowerCaseKeys, z.object({ requires_search: label, should_search: label }))
    .nullish(),
});

/** A label under "Should_Search" would otherwise make an unlabelled row without a word. */
function lowerCaseKeys(raw: unknown): unknown {
  if (typeof raw !== "object" || raw === null) return raw;
  return Object.fromEntries(Object.entries(raw).map(([k, v]) => [k.trim().toLowerCase(), v]));
}

export function readQuestions(path: string): Promise<DecisionRow[]> {
  const tools = builtInSpecs();
  return readRows(path, (raw, faults): DecisionRow | undefined => {
    const { data, error } = questionSchema.safeParse(lowerCaseKeys(raw));
    if (!data) return void faults.push(...issuesOf(error));
    const labels = [data, data.metadata].flatMap((at) => [at?.should_search, at?.requires_search])
      .filter((value) => value != null);
    if (new Set(labels).size > 1) faults.push("should_search and requires_search differ; keep one");
    return {
      id: data.id,
      context: [{ role: "user", content: data.question }],
      tools,
      expected: labels.length ? (labels[0] ? SEARCH_TOOL : NO_SEARCH) : undefined,
    };
  });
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
    return sampled("local", await readQuestions(spec.slice("local:".length)), max_examples);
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

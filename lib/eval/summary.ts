/** The contents of summary.json. */
// @ts-types="npm:@types/d3-array@3.2.2"
import { mean, sum } from "d3-array";
import { toolNamesIn } from "../data/decisions.ts";
import { SEARCH_TOOL } from "../tools/web_search.ts";
import { ANSWER } from "../traces/trace.ts";
import type { Benchmark } from "./benchmarks/benchmark.ts";
import { scoreCoarsely } from "./classes.ts";
import { type Bin, type Curve, curveOf, reliabilityOf } from "./curve.ts";
import {
  categoriesOf,
  type CategoryScore,
  type Difference,
  type Metrics,
  metricsOf,
} from "./metrics.ts";
import { type Decided, type DecisionScores, scoreDecisions, validCallRate } from "./score.ts";
import type { ScoredRow, Usage } from "./scored_row.ts";
import type { Rate } from "./statistics.ts";
import type { Loop, Subject } from "./subject.ts";

/** tool-trainer's keys, and the counts that it lacks. */
interface Totals {
  teacher_model: string;
  n_correct: number;
  n_incorrect: number;
  n_not_attempted: number;
  n_ungraded: number;
  n_judge_failures: number;
  n_failed: number;
  /** Rows with no whole answer: empty, cut off, malformed or refused. */
  n_problems: number;
  answer_accuracy: number | null;
  search_decision_accuracy: number | null;
  avg_searches_per_example: number;
  avg_latency_ms: number;
  total_tokens_in: number;
  total_tokens_out: number;
  /** Of the model and the judge. Null if a price is unknown. */
  total_dollars: number | null;
}

export interface ModelSummary extends Totals {
  model: string;
  base_model: string;
  job: string | null;
  loop: Loop;
  /** Null where the model writes prose before its calls, so that no threshold applies. */
  threshold: number | null;
  n_seen_in_training: number;
  decision: DecisionScores;
  greedy: DecisionScores;
  valid_call_rate: Rate | null;
  metrics: Metrics;
  categories: Record<string, CategoryScore>;
  curve: Curve | null;
  reliability: Bin[];
}

export interface Summary extends ModelSummary {
  format: 1;
  benchmark: string;
  /** The first decision, the final answer, the first calls, or a ranking of replies. */
  scored: Benchmark["kind"];
  /** A spec, "match" for string match, or null where no answer was judged. */
  judge_model: string | null;
  shots: number;
  /** What the benchmark has that could not be scored. */
  left_out: string[];
  n: number;
  n_labelled: number;
  n_available: number;
  decisions_only: boolean;
  /** True if the replies are those that a job brought back. */
  carried?: boolean;
  compared_with: ModelSummary[];
  differences: Difference[];
  baselines: { never_call: DecisionScores; always_call: DecisionScores };
}

function decisionScores({ kind, rows }: Benchmark, decided: Decided[]): DecisionScores {
  if (kind === "calls") return scoreCoarsely(decided);
  const classes = kind === "choices" && Object.keys(rows[0].choices!);
  return scoreDecisions(decided, classes || toolNamesIn(rows), Boolean(classes));
}

export function baselinesOf(benchmark: Benchmark): Summary["baselines"] {
  const { kind, rows } = benchmark;
  const tools = toolNamesIn(rows);
  const favourite = tools.includes(SEARCH_TOOL) ? SEARCH_TOOL : tools[0] ?? ANSWER;
  const always = (calls: boolean) =>
    decisionScores(
      benchmark,
      rows.map(({ expected, gold, tools: [first] }) => {
        if (kind === "choices") return { expected: gold, decision: calls ? "tool_call" : "direct" };
        const tool = kind === "calls" ? first?.function.name ?? ANSWER : favourite;
        return { expected, decision: calls ? tool : ANSWER };
      }),
    );
  return { never_call: always(false), always_call: always(true) };
}

function totalsOf(name: string, all: ScoredRow[], metrics: Metrics): Totals {
  const rows = all.filter((row) => !row.failed);
  const judged = (as?: string) => rows.filter(({ judgment }) => judgment === as).length;
  const used = rows.flatMap((row): Partial<Usage>[] => [row, row.judge_usage ?? {}]);
  return {
    teacher_model: name,
    n_correct: judged("correct"),
    n_incorrect: judged("incorrect"),
    n_not_attempted: judged("not_attempted"),
    n_ungraded: judged(undefined),
    n_judge_failures: judged("judge_failed"),
    n_failed: all.length - rows.length,
    n_problems: rows.filter((row) => row.problem || row.fault).length,
    answer_accuracy: metrics.answer_accuracy?.value ?? null,
    search_decision_accuracy: metrics.search_decision_accuracy?.value ?? null,
    avg_searches_per_example: mean(rows, (row) => row.searches) ?? 0,
    avg_latency_ms: mean(rows, (row) => row.latency_ms) ?? 0,
    total_tokens_in: sum(used, (usage) => usage.tokens_in),
    total_tokens_out: sum(used, (usage) => usage.tokens_out),
    total_dollars: used.some(({ dollars }) => dollars === null)
      ? null
      : sum(used, (u) => u.dollars),
  };
}

export function summariseModel(
  { name, baseModel, local, loop, threshold }: Subject,
  benchmark: Benchmark,
  all: ScoredRow[],
  facts: { seen: number; decisionsOnly: boolean; answerCurve: boolean },
): ModelSummary {
  const rows = all.filter((row) => !row.failed);
  const metrics = metricsOf(rows, facts.decisionsOnly);
  return {
    model: name,
    base_model: baseModel,
    job: local?.tuning?.job ?? null,
    loop,
    threshold: rows[0].call_probability === undefined ? null : threshold,
    n_seen_in_training: facts.seen,
    ...totalsOf(name, all, metrics),
    decision: decisionScores(benchmark, rows),
    greedy: decisionScores(benchmark, rows.map((row) => ({ ...row, ...row.greedy }))),
    valid_call_rate: facts.decisionsOnly || benchmark.kind === "choices"
      ? null
      : validCallRate(rows),
    metrics,
    categories: categoriesOf(rows),
    curve: curveOf(rows, facts.answerCurve ? "answer" : "decision", threshold),
    reliability: reliabilityOf(rows),
  };
}

/** The contents of summary.json. */
import { mean, sum } from "d3-array";
import { SEARCH_TOOL } from "../tools/web_search.ts";
import { ANSWER } from "../traces/trace.ts";
import type { ArgumentMistake } from "./arguments.ts";
import type { Benchmark, Excluded } from "./benchmarks/benchmark.ts";
import { columnsOf, type DecisionScores, scoreDecisions } from "./confusion.ts";
import { type Bin, type Curve, curveOf, reliabilityOf } from "./curve.ts";
import {
  categoriesOf,
  type CategoryScore,
  countVerdicts,
  type Difference,
  type Metrics,
  metricsOf,
  type VerdictCounts,
} from "./metrics.ts";
import type { ScoredRow, Usage } from "./scored_row.ts";
import type { Loop } from "./staged.ts";
import type { Rate } from "./statistics.ts";
import type { Subject } from "./subject.ts";

/** What a report names rows for, as `ScoredRow` marks them. */
export const FLAGS = ["cut_off", "over_chat_limit", "tool_not_run", "tool_failed"] as const;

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
  /** The headline. Null where only decisions were scored. */
  task: { done: Rate; verdicts: VerdictCounts } | null;
  /** Rows that count as done though there was nothing to check their answer against. */
  n_done_unchecked: number;
  /** Rows with no verdict, since they give neither a right decision nor a right answer. */
  n_nothing_to_check: number;
  /** The commonest first. */
  argument_mistakes: (ArgumentMistake & { count: number })[];
  /** The ids of the rows that have each flag. */
  flagged: Record<typeof FLAGS[number], string[]>;
  max_new_tokens: number;
  model: string;
  base_model: string;
  job: string | null;
  loop: Loop;
  /** Null where the model writes prose before its calls, so that no threshold applies. */
  threshold: number | null;
  /** Absent if its calls were not constrained. */
  constrain?: Subject["constrain"];
  /** Scored rows that it was trained on, which only `keepSeen` allows. */
  n_seen_in_training: number;
  /** Scored rows on which its saved threshold was chosen. */
  n_chose_threshold?: number;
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
  scored: "decisions" | Benchmark["kind"];
  /** A spec, "match" for string match, or null where no answer was judged. */
  judge_model: string | null;
  shots: number;
  /** What the benchmark has that could not be scored. */
  left_out: string[];
  /** The rows that are in no score. Like `sampling`, it is absent from older summaries. */
  excluded?: Excluded[];
  sampling?: Benchmark["sampling"];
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

export const modelsOf = (summary: Summary): ModelSummary[] => [...summary.compared_with, summary];

/** A summary that was stored before rows had verdicts scored no task, and flagged no row. */
export function withTaskFields<Stored extends ModelSummary>(stored: Stored): Stored {
  const flagged = Object.fromEntries(FLAGS.map((flag) => [flag, []]));
  return Object.assign({ task: null, flagged }, stored);
}

export function baselinesOf(benchmark: Benchmark): Summary["baselines"] {
  const always = (calls: boolean) =>
    benchmark.rows.map(({ expected, gold, tools, choices }) => {
      if (choices) return { expected: gold, decision: calls ? "tool_call" : "direct" };
      const names = tools.map((tool) => tool.function.name);
      const tool = names.includes(SEARCH_TOOL) ? SEARCH_TOOL : names[0] ?? ANSWER;
      return { expected, decision: calls ? tool : ANSWER };
    });
  const scores = (calls: boolean) => scoreDecisions(always(calls), columnsOf(benchmark));
  return { never_call: scores(false), always_call: scores(true) };
}

function countMistakes(rows: ScoredRow[]): ModelSummary["argument_mistakes"] {
  const mistakes = rows.flatMap((row) => row.argument_mistakes ?? []);
  return [...Map.groupBy(mistakes, (mistake) => JSON.stringify(mistake)).values()]
    .map((same) => ({ ...same[0], count: same.length })).sort((a, b) => b.count - a.count);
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
  { name, baseModel, job, local, loop, threshold, constrain, model }: Subject,
  benchmark: Benchmark,
  all: ScoredRow[],
  facts: { seen: number; choseThreshold: number; decisionsOnly: boolean; answerCurve: boolean },
): ModelSummary {
  const rows = all.filter((row) => !row.failed);
  const metrics = metricsOf(rows, facts.decisionsOnly);
  const columns = columnsOf(benchmark);
  const idsWith = (flag: typeof FLAGS[number]) => rows.filter((row) => row[flag]).map((r) => r.id);
  const unchecked = rows.filter((row) => row.right === undefined && !row.ranking);
  return {
    task: metrics.task_done ? { done: metrics.task_done, verdicts: countVerdicts(rows) } : null,
    n_done_unchecked: unchecked.filter((row) => row.verdict === "done").length,
    n_nothing_to_check: rows.filter((row) => !row.expected && !row.verdict && !row.judgment).length,
    argument_mistakes: countMistakes(rows),
    flagged: Object.fromEntries(
      FLAGS.map((flag) => [flag, idsWith(flag)]),
    ) as ModelSummary["flagged"],
    max_new_tokens: model.settings.maxNewTokens,
    model: name,
    base_model: baseModel,
    job: job ?? local?.tuning?.job ?? null,
    loop,
    threshold: rows[0].call_probability === undefined ? null : threshold,
    constrain,
    n_seen_in_training: facts.seen,
    n_chose_threshold: facts.choseThreshold,
    ...totalsOf(name, all, metrics),
    decision: scoreDecisions(rows, columns),
    greedy: scoreDecisions(rows.map((row) => ({ ...row, ...row.greedy })), columns),
    valid_call_rate: metrics.valid_calls ?? null,
    metrics,
    categories: categoriesOf(rows),
    curve: curveOf(rows, facts.answerCurve ? "answer" : "decision", threshold),
    reliability: reliabilityOf(rows),
  };
}

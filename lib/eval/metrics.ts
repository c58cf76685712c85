/** Each metric is a value for each row that it applies to, so any two runs can be paired. */
import { needsCall } from "../data/decisions.ts";
import { SEARCH_TOOL } from "../tools/web_search.ts";
import { when2callMetrics } from "./benchmarks/when2call.ts";
import { MALFORMED } from "./decision.ts";
import { type Measure, measureOf, MEASURES, type ScoredRow } from "./scored_row.ts";
import { average, bootstrap, pairedDifference, type Rate, rate, signTest } from "./statistics.ts";
import { type Verdict, VERDICTS } from "./verdict.ts";

type Value = boolean | number | undefined;
type OfRow = (row: ScoredRow) => Value;

const where = (applies: unknown, value: Value): Value => applies ? value : undefined;
const isGraded = ({ judgment }: ScoredRow) => judgment && judgment !== "judge_failed";

/** Whether it searched, on a row that says if it should have. */
export function searchedRightly({ expected, searches }: ScoredRow): boolean | undefined {
  return expected && searches !== undefined
    ? searches > 0 === (expected === SEARCH_TOOL)
    : undefined;
}

const OF_ROW = {
  task_done: MEASURES.task,
  decision_accuracy: MEASURES.decision,
  answer_accuracy: (row) => where(isGraded(row), row.right),
  not_attempted: (row) => where(isGraded(row), row.judgment === "not_attempted"),
  accuracy_if_attempted: (row) =>
    where(isGraded(row) && row.judgment !== "not_attempted", row.right),
  direct_answer_accuracy: (row) => row.from_memory?.right,
  token_f1: (row) => row.token_f1,
  call_accuracy: (row) => where(!row.judgment, row.right),
  normalised_accuracy: (row) => where(row.ranking, row.ranking?.normalised === row.expected),
  tool_hallucination: (row) =>
    where(
      row.ranking?.has_tools === false && row.expected === "cannot_answer",
      row.decision === "tool_call",
    ),
  search_decision_accuracy: searchedRightly,
  needless_searches: (row) => where(row.expected !== SEARCH_TOOL, flip(searchedRightly(row))),
  missed_searches: (row) => where(row.expected === SEARCH_TOOL, flip(searchedRightly(row))),
  valid_calls: (row) => where(needsCall(row.decision) && !row.ranking, row.decision !== MALFORMED),
  right_arguments: (row) => row.arguments_right,
  searches_per_question: (row) => row.searches,
  groundedness: (row) => row.grounded,
  query_quality: (row) => row.results_hold_answer,
  latency_ms: (row) => row.latency_ms,
  tokens_in: (row) => row.tokens_in,
  tokens_out: (row) => row.tokens_out,
  dollars: (row) => row.dollars ?? undefined,
} satisfies Record<string, OfRow>;

export type MetricName = keyof typeof OF_ROW | "f_score" | "macro_f1";
export type Metrics = Partial<Record<MetricName, Rate>>;

const flip = (value?: boolean) => value === undefined ? undefined : !value;
const isFlag = (value: Value) => typeof value === "boolean";

function estimate(values: Value[]): Rate | undefined {
  const known = values.filter((value) => value !== undefined);
  if (!known.length) return undefined;
  return known.every(isFlag)
    ? rate(known.filter(Boolean).length, known.length)
    : average(known.map(Number));
}

/**
 * The harmonic mean of accuracy and accuracy if attempted, as SimpleQA defines it. That is the share
 * correct if a row that is not attempted counts as half a row, so it has a share's interval.
 */
export function fScore(rows: Pick<ScoredRow, "judgment">[]): Rate {
  const tally = (name: string) => rows.filter(({ judgment }) => judgment === name).length;
  return { ...rate(tally("correct"), rows.length - tally("not_attempted") / 2), n: rows.length };
}

function macroF1(rows: ScoredRow[]): number {
  return when2callMetrics(rows.map(({ expected, decision, ranking }) => ({
    gold: expected!,
    chosen: decision,
    chosenNormalised: ranking!.normalised,
    hasTools: ranking!.has_tools,
  }))).macroF1;
}

export function metricsOf(all: ScoredRow[], decisionsOnly = false): Metrics {
  const rows = all.filter((row) => !row.failed);
  const [graded, ranked] = [rows.filter(isGraded), rows.filter((row) => row.ranking)];
  const ofRows = Object.entries<OfRow>(OF_ROW)
    // A reply that was stopped at the tool's name has not shown whether its call is valid.
    .filter(([name]) => !decisionsOnly || name !== "valid_calls")
    .map(([name, of]) => [name, estimate(rows.map(of))]);
  const overRows = [
    ["f_score", graded.length ? fScore(graded) : undefined],
    ["macro_f1", ranked.length ? bootstrap(ranked, macroF1) : undefined],
  ];
  return Object.fromEntries(
    [...ofRows.slice(0, 3), ...overRows, ...ofRows.slice(3)].filter(([, value]) => value),
  );
}

export type VerdictCounts = Record<Verdict, number>;

export function countVerdicts(rows: ScoredRow[]): VerdictCounts {
  const counts = VERDICTS.map((name) => [name, rows.filter((row) => row.verdict === name).length]);
  return Object.fromEntries(counts);
}

export interface CategoryScore {
  /** The share done, or with no verdicts the share right. */
  accuracy: number;
  interval: [number, number];
  n: number;
  verdicts?: VerdictCounts;
}

export function categoriesOf(
  rows: ScoredRow[],
  measure: Measure = measureOf(rows),
): Record<string, CategoryScore> {
  const succeeded = MEASURES[measure];
  const scored = rows.filter((row) => row.category && succeeded(row) !== undefined);
  return Object.fromEntries(
    [...Map.groupBy(scored, (row) => row.category!)].map(([name, members]) => {
      const { value: accuracy, ...rest } = estimate(members.map(succeeded))!;
      const verdicts = measure === "task" ? countVerdicts(members) : undefined;
      return [name, { accuracy, ...rest, verdicts }];
    }),
  );
}

/** One model less another, on the rows that both were scored on. */
export interface Difference {
  model: string;
  against: string;
  n: number;
  /** What makes a row right here. */
  measure: Measure;
  /** Rows that only `model` gets right, rows that only the other does, and McNemar's test of them. */
  gained: string[];
  lost: string[];
  p_value: number;
  /** Rows that need no tool, which only the other answers rightly from memory, and only `model`. */
  forgotten: string[];
  learned: string[];
  metrics: Metrics;
}

export function differenceOf(
  [against, before]: [string, ScoredRow[]],
  [model, after]: [string, ScoredRow[]],
): Difference {
  const byId = new Map(before.filter((row) => !row.failed).map((row) => [row.id, row]));
  const pairs = after.filter((row) => !row.failed && byId.get(row.id)?.question === row.question)
    .map((row) => [byId.get(row.id)!, row]);
  const measure = measureOf(before, after);
  /** The ids of the rows that go from right to wrong, and of those that go the other way. */
  const changes = (of: OfRow) =>
    [true, false].map((was) =>
      pairs.filter(([a, b]) => of(a) === was && of(b) === !was).map(([a]) => a.id)
    );
  const metrics = Object.entries<OfRow>(OF_ROW).flatMap(([name, of]) => {
    const values = pairs.map((pair) => pair.map(of)).filter((pair) => !pair.includes(undefined));
    if (!values.length) return [];
    const gap = isFlag(values[0][0])
      ? pairedDifference(values as [boolean, boolean][])
      : average(values.map(([a, b]) => Number(b) - Number(a)));
    return [[name, gap]];
  });
  const [lost, gained] = changes(MEASURES[measure]);
  const [forgotten, learned] = changes(OF_ROW.direct_answer_accuracy);
  const p_value = signTest(gained.length, lost.length);
  return {
    model,
    against,
    n: pairs.length,
    measure,
    gained,
    lost,
    p_value,
    forgotten,
    learned,
    metrics: Object.fromEntries(metrics),
  };
}

/** The report's tables as plain rows, which the terminal, the notebook and both files draw. */
import { count, dollars } from "../../display/format.ts";
import { table } from "../../display/table.ts";
import { prose, stack, type View } from "../../display/view.ts";
import { callsOf, type ToolCall } from "../../traces/trace.ts";
import type { DecisionScores } from "../confusion.ts";
import type { CategoryScore, Difference, MetricName, Metrics } from "../metrics.ts";
import type { ScoredRow } from "../scored_row.ts";
import type { Estimate } from "../statistics.ts";
import { modelsOf, type ModelSummary, type Summary } from "../summary.ts";
import { VERDICTS } from "../verdict.ts";
import { balanced, labelOf, titleOf, withInterval } from "./format.ts";

const CELL_LENGTH = 120;
const SIGNIFICANT = 0.05;
const COUNTED = /^(latency|tokens)_/;

type Row = Record<string, string | number>;
export type Column = Pick<ModelSummary, "model" | "metrics" | "categories">;

/** One line on the last model: the share done, with the decision's accuracy beside it. */
export function headline({ model, task, decision: { accuracy } }: ModelSummary): string {
  const decided = accuracy && `first decision is right in ${withInterval(accuracy)}`;
  if (!task) return `${titleOf(model)}: no task was checked.${decided ? ` Its ${decided}.` : ""}`;
  const { done, verdicts } = task;
  return `${titleOf(model)} finishes ${verdicts.done} of ${done.n} tasks: ${withInterval(done)}.` +
    (decided ? ` Its ${decided}.` : "");
}

export function scoreRows(summary: Summary): Row[] {
  const row = (model: string, scores: DecisionScores, more?: ModelSummary) => ({
    "model": model,
    ...summary.task && { "tasks done": withInterval(more?.task?.done) },
    "balanced accuracy": balanced(scores),
    "with greedy decoding": more ? balanced(more.greedy) : "–",
    "valid calls": withInterval(more?.valid_call_rate),
  });
  const { never_call, always_call } = summary.baselines;
  return [
    ...modelsOf(summary).map((model) => row(titleOf(model.model), model.decision, model)),
    row("never call", never_call),
    row("always call", always_call),
  ];
}

function shown(name: string, estimate?: Estimate, signed = false): string {
  if (!estimate) return "–";
  const plain = (value: number) =>
    name === "dollars" ? dollars(value) : COUNTED.test(name) ? count(value) : value.toFixed(2);
  const sign = (value: number) => !signed ? "" : value < 0 ? "-" : "+";
  const [value, low, high] = [estimate.value, ...estimate.interval]
    .map((number) => sign(number) + plain(Math.abs(number)));
  return `${value} (${low}${signed ? " to " : "–"}${high})`;
}

/** A local model costs nothing, which is not worth a line. */
const isTelling = (name: string, all: Metrics[]) =>
  name !== "dollars" || all.some((metrics) => metrics.dollars?.value);

export function metricRows(models: Pick<Column, "model" | "metrics">[]): Row[] {
  const all = models.map(({ metrics }) => metrics);
  const names = [...new Set(all.toReversed().flatMap(Object.keys))] as MetricName[];
  return names.filter((name) => isTelling(name, all)).map((name) => ({
    metric: labelOf(name),
    ...Object.fromEntries(models.map((of) => [titleOf(of.model), shown(name, of.metrics[name])])),
    rows: [...new Set(all.map((metrics) => count(metrics[name]?.n ?? 0)))].join(", "),
  }));
}

/** Each model's score, and then how the last one lost its rows. */
export function categoryRows(models: Column[]): Row[] {
  const names = [...new Set(models.flatMap(({ categories }) => Object.keys(categories)))].sort();
  const cell = (score?: CategoryScore) =>
    withInterval(score && { ...score, value: score.accuracy });
  return names.map((name) => {
    const verdicts = models.at(-1)!.categories[name]?.verdicts;
    const losses = verdicts ? VERDICTS.slice(0, -1).map((v) => [labelOf(v), verdicts[v]]) : [];
    return {
      category: name,
      rows: Math.max(...models.map(({ categories }) => categories[name]?.n ?? 0)),
      ...Object.fromEntries(models.map((of) => [titleOf(of.model), cell(of.categories[name])])),
      ...Object.fromEntries(losses),
    };
  });
}

export function categoriesTitle(models: Column[]): string {
  const { model, categories } = models.at(-1)!;
  return Object.values(categories).some(({ verdicts }) => verdicts)
    ? `Share done by category, and how ${titleOf(model)} lost the rest`
    : "Accuracy by category";
}

export function argumentRows({ argument_mistakes }: ModelSummary): Row[] {
  const groups = Map.groupBy(argument_mistakes, (m) => JSON.stringify([m.tool, m.argument]));
  return [...groups.values()].map((same) => {
    const times = (kind: string) => same.find((mistake) => mistake.kind === kind)?.count ?? 0;
    const { tool, argument } = same[0];
    return {
      tool,
      argument,
      missing: times("missing"),
      added: times("added"),
      wrong: times("wrong"),
    };
  });
}

/** On one line, and marked where it is cut. The report's page has every text whole. */
function brief(text = ""): string {
  const line = text.replace(/\s+/g, " ").trim();
  return line.length > CELL_LENGTH ? `${line.slice(0, CELL_LENGTH)}…` : line;
}

export const callsText = (calls: ToolCall["function"][] = []): string =>
  calls.map((call) => `${call.name}(${JSON.stringify(call.arguments)})`).join(" ");

/** What was right and what the model gave, at the point where the row was lost. */
function sidesOf(row: ScoredRow): [right?: string, given?: string] {
  const made = callsText(row.trajectory?.flatMap(callsOf).slice(0, 1).map((call) => call.function));
  if (row.verdict === "wrong_answer") return [row.gold_answer, row.answer || row.reply];
  const right = row.verdict === "wrong_arguments" && (callsText(row.gold_calls) || row.gold_answer);
  return [right || (row.expected ?? row.gold_answer), made || row.reply];
}

export function failureRows(failures: ScoredRow[]): Row[] {
  return failures.map((row) => {
    const [right, given] = sidesOf(row).map(brief);
    const verdict = row.verdict ?? (row.failed || row.judgment ? "not scored" : "wrong_decision");
    const why = row.why ?? row.problem ?? row.fault ?? row.reason ?? `It chose ${row.decision}.`;
    return {
      question: brief(row.question),
      verdict: labelOf(verdict),
      right,
      given,
      why: brief(why),
    };
  });
}

/** Whether the difference could be luck, and what was forgotten. */
export function differenceLines(difference: Difference): string[] {
  const { n, measure, gained, lost, p_value, forgotten, learned, metrics } = difference;
  const [model, against] = [difference.model, difference.against].map(titleOf);
  const way = gained.length > lost.length ? "better" : "worse";
  const p = p_value < 0.001 ? "p < 0.001" : `p = ${p_value.toFixed(3)}`;
  const reading = p_value < SIGNIFICANT ? `It is ${way}` : "Luck could explain that";
  const counted = { task: "tasks done", answer: "right answers", decision: "right decisions" };
  const asked = metrics.direct_answer_accuracy?.n;
  return [
    `On the same ${count(n)} rows, ${model} gains ${count(gained.length)} and loses ` +
    `${count(lost.length)} against ${against}, in ${counted[measure]}. ${reading} (${p}).`,
    ...asked
      ? [
        `Of ${count(asked)} questions answered from memory, ${model} gets ${forgotten.length} ` +
        `wrong that ${against} knows, and ${learned.length} right that it does not.`,
      ]
      : [],
  ];
}

export function differenceRows({ metrics }: Difference): Row[] {
  return Object.entries(metrics).filter(([name]) => isTelling(name, [metrics])).map((
    [name, gap],
  ) => ({ metric: labelOf(name), difference: shown(name, gap, true), rows: gap.n }));
}

export function differencesView(difference: Difference): View {
  return stack([prose(differenceLines(difference)), table(differenceRows(difference))]);
}

/** The answers that `model` has lost, beside those of the model that it is compared with. */
export function forgottenRows(
  { model, against, forgotten }: Difference,
  rows: Record<string, ScoredRow[]>,
): Row[] {
  const [before, after] = [against, model].map((name) => new Map(rows[name].map((r) => [r.id, r])));
  return forgotten.map((id) => ({
    question: brief(after.get(id)!.question),
    right: brief(after.get(id)!.gold_answer),
    [titleOf(against)]: brief(before.get(id)!.from_memory!.answer),
    [titleOf(model)]: brief(after.get(id)!.from_memory!.answer),
  }));
}

import { count, dollars } from "../../display/format.ts";
import { table } from "../../display/table.ts";
import { prose, stack, type View } from "../../display/view.ts";
import type { CategoryScore, Difference, MetricName, Metrics } from "../metrics.ts";
import type { Estimate } from "../statistics.ts";
import { titleOf, withInterval } from "./matrix.ts";

const SIGNIFICANT = 0.05;
const COUNTED = /^(latency|tokens)_/;

type Row = Record<string, string | number>;

function shown(name: string, estimate?: Estimate, signed = false): string {
  if (!estimate) return "–";
  const plain = (value: number) =>
    name === "dollars" ? dollars(value) : COUNTED.test(name) ? count(value) : value.toFixed(2);
  const sign = (value: number) => !signed ? "" : value < 0 ? "-" : "+";
  const [value, low, high] = [estimate.value, ...estimate.interval]
    .map((number) => sign(number) + plain(Math.abs(number)));
  return `${value} (${low}${signed ? " to " : "–"}${high})`;
}

/** A local model's cost of nothing is not worth a line. */
const isTelling = (name: string, all: Metrics[]) =>
  name !== "dollars" || all.some((metrics) => metrics.dollars?.value);

const labelOf = (name: string) => name.replaceAll("_", " ");

export function metricRows(models: { model: string; metrics: Metrics }[]): Row[] {
  const all = models.map(({ metrics }) => metrics);
  const names = [...new Set(all.toReversed().flatMap(Object.keys))] as MetricName[];
  return names.filter((name) => isTelling(name, all)).map((name) => ({
    metric: labelOf(name),
    ...Object.fromEntries(models.map((of) => [titleOf(of.model), shown(name, of.metrics[name])])),
    rows: [...new Set(all.map((metrics) => count(metrics[name]?.n ?? 0)))].join(", "),
  }));
}

export function metricsView(models: Parameters<typeof metricRows>[0], title: string): View {
  return table(metricRows(models), { title });
}

type Categorised = { model: string; categories: Record<string, CategoryScore> };

export function categoryRows(models: Categorised[]): Row[] {
  const names = [...new Set(models.flatMap(({ categories }) => Object.keys(categories)))].sort();
  const cell = (score?: CategoryScore) =>
    withInterval(score && { ...score, value: score.accuracy });
  return names.map((name) => ({
    category: name,
    ...Object.fromEntries(models.map((of) => [titleOf(of.model), cell(of.categories[name])])),
    rows: Math.max(...models.map(({ categories }) => categories[name]?.n ?? 0)),
  }));
}

export function categoriesView(models: Categorised[]): View {
  return table(categoryRows(models), { title: "Accuracy by category" });
}

export function verdictText({ model, against, n, gained, lost, p_value }: Difference): string {
  const way = gained.length > lost.length ? "better" : "worse";
  const p = p_value < 0.001 ? "p < 0.001" : `p = ${p_value.toFixed(3)}`;
  const reading = p_value < SIGNIFICANT ? `It is ${way}` : "Luck could explain that";
  return `On the same ${count(n)} rows, ${titleOf(model)} gains ${
    count(gained.length)
  } and loses ` +
    `${count(lost.length)} against ${titleOf(against)}. ${reading} (${p}).`;
}

export function differenceRows({ metrics }: Difference): Row[] {
  return Object.entries(metrics).filter(([name]) => isTelling(name, [metrics])).map((
    [name, gap],
  ) => ({ metric: labelOf(name), difference: shown(name, gap, true), rows: gap.n }));
}

export function differencesView(difference: Difference): View {
  return stack([prose([verdictText(difference)]), table(differenceRows(difference))]);
}

/** What each threshold would have done, from each row's chance of a call and its two branches. */
import { mean, sum } from "d3-array";
import { needsCall } from "../data/decisions.ts";
import type { ScoredRow } from "./scored_row.ts";
import { type Rate, rate } from "./statistics.ts";

const BINS = 10;
/** More points than this can't be told apart on a chart. */
const MOST_POINTS = 200;

export interface CurvePoint {
  threshold: number;
  accuracy: Rate;
  searches_per_question: number;
}

export interface Curve {
  /** What `accuracy` is of. */
  measure: "decision" | "answer";
  /** From never calling to always calling. */
  points: CurvePoint[];
  /** Where the threshold in force falls. */
  in_force: CurvePoint;
}

export interface Bin {
  /** The mean chance of a call, and the share of these rows that did need one. */
  chance: number;
  needed: Rate;
}

const isTraceable = ({ branches }: ScoredRow) =>
  branches?.call.right !== undefined && branches.answer.right !== undefined;

/** A point for each gap between two rows' chances, in one pass from the likeliest row down. */
export function curvePoints(all: ScoredRow[]): CurvePoint[] {
  const rows = all.filter(isTraceable).sort((a, b) => b.call_probability! - a.call_probability!);
  if (!rows.length) return [];
  let right = sum(rows, ({ branches }) => Number(branches!.answer.right));
  let searches = sum(rows, ({ branches }) => branches!.answer.searches);
  // As in the report's own figure, a row with no search tool is no question to search for.
  const searchable = rows.filter((row) => row.searches !== undefined).length;
  const pointAt = (threshold: number) => ({
    threshold,
    accuracy: rate(right, rows.length),
    searches_per_question: searchable && searches / searchable,
  });
  const points = [pointAt(1)];
  for (const [at, { branches, call_probability: chance }] of rows.entries()) {
    right += Number(branches!.call.right) - Number(branches!.answer.right);
    searches += branches!.call.searches - branches!.answer.searches;
    const next = rows[at + 1]?.call_probability;
    if (next !== chance) points.push(pointAt(next === undefined ? 0 : (chance! + next) / 2));
  }
  return points;
}

export function curveOf(
  rows: ScoredRow[],
  measure: Curve["measure"],
  threshold: number,
): Curve | null {
  const points = curvePoints(rows);
  if (!points.length) return null;
  const calling = rows.filter((row) => isTraceable(row) && row.call_probability! > threshold);
  const in_force = {
    ...points[new Set(calling.map((row) => row.call_probability)).size],
    threshold,
  };
  const every = Math.ceil(points.length / MOST_POINTS);
  const kept = points.filter((_, at) => at % every === 0 || at === points.length - 1);
  return { measure, points: kept, in_force };
}

/** With other tools on offer, a model that must call does not always search. */
export const alwaysLabel = (last: CurvePoint): string =>
  last.searches_per_question >= 1 ? "always search" : "always call";

/** The most accurate point within the budget. Of equals, the one that searches least. */
export function bestWithin(points: CurvePoint[], budget: number): CurvePoint {
  return points.filter((point) => point.searches_per_question <= budget)
    .reduce((best, point) => point.accuracy.value > best.accuracy.value ? point : best, points[0]);
}

export function reliabilityOf(all: ScoredRow[]): Bin[] {
  const rows = all.filter((row) => row.expected && row.call_probability !== undefined);
  const binOf = (row: ScoredRow) => Math.min(BINS - 1, Math.floor(row.call_probability! * BINS));
  return [...Map.groupBy(rows, binOf).values()].map((members) => ({
    chance: mean(members, (row) => row.call_probability)!,
    needed: rate(members.filter((row) => needsCall(row.expected)).length, members.length),
  })).sort((a, b) => a.chance - b.chance);
}

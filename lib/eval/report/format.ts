import type { DecisionScores } from "../confusion.ts";
import type { Estimate } from "../statistics.ts";

export function withInterval(estimate: Estimate | null | undefined): string {
  if (!estimate) return "–";
  const [low, high] = estimate.interval.map((bound) => bound.toFixed(2));
  return `${estimate.value.toFixed(2)} (${low}–${high})`;
}

export function balanced({ balanced_accuracy: value, interval }: DecisionScores): string {
  return withInterval(value === null || !interval ? null : { value, interval });
}

export const titleOf = (model: string): string => model === "base" ? "untuned" : model;
export const labelOf = (name: string): string => name.replaceAll("_", " ");

// @ts-types="npm:@types/d3-array@3.2.2"
import { sum } from "d3-array";
import { table } from "../../display/table.ts";
import { sideBySide, type View } from "../../display/view.ts";
import { coarsely } from "../classes.ts";
import { type DecisionScores, isRight, UNLABELLED } from "../score.ts";
import type { ScoredRow } from "../scored_row.ts";
import type { Estimate } from "../statistics.ts";
import type { ModelSummary, Summary } from "../summary.ts";

export function withInterval(estimate: Estimate | null | undefined): string {
  if (!estimate) return "–";
  const [low, high] = estimate.interval.map((bound) => bound.toFixed(2));
  return `${estimate.value.toFixed(2)} (${low}–${high})`;
}

export function balanced({ balanced_accuracy: value, interval }: DecisionScores): string {
  return withInterval(value === null || !interval ? null : { value, interval });
}

export const titleOf = (model: string) => model === "base" ? "untuned" : model;
export const modelsOf = (summary: Summary): ModelSummary[] => [...summary.compared_with, summary];

function matrix(model: string, scores: DecisionScores): View {
  const lines = Object.entries(scores.confusion);
  const rows = lines.map(([expected, counts]) => ({
    "right ↓ chosen →": expected,
    ...counts,
    "recall": withInterval(scores.recall[expected]),
  }));
  return table(rows, {
    title: `${titleOf(model)}: balanced accuracy ${balanced(scores)}`,
    limit: Infinity,
    compact: true,
    tint(line, decision) {
      const [expected, counts] = lines[line];
      if (!counts[decision] || expected === UNLABELLED) return;
      const strength = 0.12 + 0.5 * counts[decision] / sum(Object.values(counts));
      const colour = isRight({ expected, decision }) ? "40,170,90" : "220,60,60";
      return `rgba(${colour},${strength.toFixed(2)})`;
    },
  });
}

export function confusionView(summary: Summary, rows: Record<string, ScoredRow[]>): View {
  return sideBySide(
    modelsOf(summary).map((of) => matrix(of.model, coarsely(of.decision, rows[of.model]).scores)),
  );
}

export function scoreRows(summary: Summary): Record<string, string>[] {
  const row = (model: string, scores: DecisionScores, more?: ModelSummary) => ({
    "model": model,
    "balanced accuracy": balanced(scores),
    "with greedy decoding": more ? balanced(more.greedy) : "–",
    "valid calls": withInterval(more?.valid_call_rate),
  });
  const { baselines } = summary;
  return [
    row("never call", baselines.never_call),
    row("always call", baselines.always_call),
    ...modelsOf(summary).map((model) => row(titleOf(model.model), model.decision, model)),
  ];
}

export function scoresView(summary: Summary): View {
  const { n, n_available, benchmark } = summary;
  const title = `${n} of ${n_available} ${benchmark} rows, with 95% intervals`;
  return table(scoreRows(summary), { title });
}

export function mistakesView(model: string, wrong: ScoredRow[], limit: number): View {
  const rows = wrong.map((row) => ({
    "question": row.question,
    "right": row.judgment || row.right !== undefined ? row.gold_answer : row.expected,
    "chosen": row.decision,
    "chance of a call": row.call_probability?.toFixed(2),
    "reply": (row.answer || row.reply).replace(/\s+/g, " ") + (row.fault ? ` [${row.fault}]` : ""),
  }));
  return table(rows, { title: `${titleOf(model)}: ${wrong.length} wrong`, limit });
}

import type { JobStatus } from "./events.ts";
import type { Plan } from "./plan.ts";

export interface MetricRow {
  step: number;
  metrics: Record<string, number | undefined>;
}

/**
 * One row a step, from step `first` on. A tracker takes each step once, so a step that still awaits
 * its validation loss is held back.
 */
export function metricRows(
  { training, validation }: JobStatus,
  plan: Plan,
  first: number,
): MetricRow[] {
  const validated = new Map(validation.map(({ step, loss }) => [step, loss]));
  const rows: MetricRow[] = training.filter(({ step }) => step >= first).map((event) => ({
    step: event.step,
    metrics: {
      "train/loss": event.loss,
      "train/learning_rate": plan.steps[event.step - 1].learning_rate,
      "train/tokens_per_second": event.tokens / event.seconds,
      "train/step_seconds": event.seconds,
      "eval/loss": validated.get(event.step),
    },
  }));
  const last = rows.at(-1)?.step;
  if (last && plan.validation.length && plan.steps[last - 1].validate && !validated.has(last)) {
    rows.pop();
  }
  if (first === 0 && validated.has(0)) {
    rows.unshift({ step: 0, metrics: { "eval/loss": validated.get(0) } });
  }
  return rows;
}

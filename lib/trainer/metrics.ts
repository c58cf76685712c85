import type { JobStatus } from "../jobs/events.ts";
import type { Plan } from "../jobs/records.ts";

export interface MetricRow {
  step: number;
  metrics: Record<string, number | undefined>;
}

/**
 * One row a step, from step `first` on. wandb accepts each step only once, so a step that
 * still awaits its validation loss is held back.
 */
export function metricRows(
  { training, validation }: JobStatus,
  plan: Plan,
  first: number,
): MetricRow[] {
  const validated = new Map(validation.map((event) => [event.step, event]));
  const ofValidation = (step: number) => {
    const { type: _type, step: _step, ...measured } = validated.get(step) ?? {};
    return Object.fromEntries(
      Object.entries<number>(measured).map(([name, value]) => [`eval/${name}`, value]),
    );
  };
  const rows: MetricRow[] = training.filter(({ step }) => step >= first).map((event) => ({
    step: event.step,
    metrics: {
      "train/loss": event.loss,
      "train/learning_rate": plan.steps[event.step - 1].learning_rate,
      "train/tokens_per_second": event.tokens / event.seconds,
      "train/step_seconds": event.seconds,
      "train/overflows": event.overflows,
      "train/ranked_right": event.ranked_right,
      ...ofValidation(event.step),
    },
  }));
  const last = rows.at(-1)?.step;
  if (last && plan.validation.length && plan.steps[last - 1].validate && !validated.has(last)) {
    rows.pop();
  }
  if (first === 0 && validated.has(0)) {
    rows.unshift({ step: 0, metrics: ofValidation(0) });
  }
  return rows;
}

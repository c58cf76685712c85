import { range } from "d3-array";
import { digest } from "../base/digest.ts";
import type { Config } from "../config/schema.ts";
import { shuffled } from "../data/split.ts";
import type { Plan } from "../jobs/records.ts";
import type { Trace } from "../traces/trace.ts";

const WARMUP_SHARE = 0.05;
const VALIDATIONS = 6;
/** Steps times learning rate: 60 steps at 8e-4 teach a sheet, and a lower rate needs more. */
const ENOUGH_LEARNING = 0.048;
const MOST_EPOCHS = 10;

export function tracesPerStep(training: Config["training"]): number {
  return training.per_device_batch_size * training.gradient_accumulation_steps;
}

/** `training.epochs`, or else as many as give a small data set enough steps. */
export function epochsOf(training: Config["training"], traces: number): number {
  const steps = Math.ceil(traces / tracesPerStep(training));
  const enough = Math.round(ENOUGH_LEARNING / (steps * training.learning_rate));
  return training.epochs ?? Math.max(1, Math.min(enough, MOST_EPOCHS));
}

function isValidated(step: number, total: number): boolean {
  return step % Math.ceil(total / VALIDATIONS) === 0 || step === total;
}

/** How often a job of this many steps is validated, counting once before its first step. */
export function validationsIn(total: number): number {
  return range(total + 1).filter((step) => isValidated(step, total)).length;
}

/** Every step of training. The learning rate has a linear warm-up, then a linear decay. */
export function makePlan(
  train: string[],
  validation: string[],
  training: Config["training"],
): Plan {
  const size = tracesPerStep(training);
  const batches: string[][] = [];
  for (let epoch = 0; epoch < epochsOf(training, train.length); epoch++) {
    const order = shuffled(train, String, [training.seed, epoch]);
    for (let at = 0; at < order.length; at += size) batches.push(order.slice(at, at + size));
  }
  const total = batches.length;
  const warmup = Math.ceil(total * WARMUP_SHARE);
  const steps = batches.map((traces, index) => ({
    traces,
    learning_rate: training.learning_rate *
      Math.min((index + 1) / warmup, (total - index) / (total - warmup + 1)),
    seed: parseInt(digest([training.seed, index]), 16),
    validate: isValidated(index + 1, total),
  }));
  return { steps, validation };
}

/**
 * Moves traces with the same tools into the same step, where the list is computed once. The lists
 * and then the steps are put in a random order, so every trace is as likely as before in any step.
 */
export function groupedByTools(plan: Plan, traces: Pick<Trace, "id" | "tools">[]): Plan {
  const listOf = new Map(traces.map(({ id, tools }) => [id, digest(tools)]));
  const size = plan.steps[0].traces.length;
  const stepsAnEpoch = Math.ceil(traces.length / size);
  const steps = plan.steps.map((step) => ({ ...step }));
  // An epoch's short last step is left alone, or rare lists would be likelier there.
  for (let first = 0; first < steps.length; first += stepsAnEpoch) {
    const epoch = steps.slice(first, first + stepsAnEpoch).filter((s) => s.traces.length === size);
    const groups = Map.groupBy(epoch.flatMap((step) => step.traces), (id) => listOf.get(id)!);
    if (epoch.length < 2 || groups.size === 1) continue;
    const { seed } = epoch[0];
    const order = shuffled([...groups], ([list]) => list, seed).flatMap(([, ids]) => ids);
    shuffled(epoch, (step) => `${step.seed}`, seed).forEach((step, at) => {
      step.traces = order.slice(at * size, (at + 1) * size);
    });
  }
  return { ...plan, steps };
}

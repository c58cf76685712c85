import { digest } from "../config/digest.ts";
import type { Config } from "../config/schema.ts";
import { shuffled } from "../traces/split.ts";

export interface PlannedStep {
  traces: string[];
  learning_rate: number;
  /** For dropout. Each step has its own, so that a resumed job needs no generator state. */
  seed: number;
  validate: boolean;
}

export interface Plan {
  steps: PlannedStep[];
  validation: string[];
}

const WARMUP_SHARE = 0.05;
const VALIDATIONS = 6;

export function tracesPerStep(training: Config["training"]): number {
  return training.per_device_batch_size * training.gradient_accumulation_steps;
}

/** The whole order of training. The rate climbs for a moment, then falls in a line towards zero. */
export function makePlan(
  train: string[],
  validation: string[],
  training: Config["training"],
): Plan {
  const size = tracesPerStep(training);
  const batches: string[][] = [];
  for (let epoch = 0; epoch < training.epochs; epoch++) {
    const order = shuffled(train, String, [training.seed, epoch]);
    for (let at = 0; at < order.length; at += size) batches.push(order.slice(at, at + size));
  }
  const total = batches.length;
  const warmup = Math.ceil(total * WARMUP_SHARE);
  const validateEvery = Math.ceil(total / VALIDATIONS);
  const steps = batches.map((traces, index) => ({
    traces,
    learning_rate: training.learning_rate *
      Math.min((index + 1) / warmup, (total - index) / (total - warmup + 1)),
    seed: parseInt(digest([training.seed, index]), 16),
    validate: (index + 1) % validateEvery === 0 || index + 1 === total,
  }));
  return { steps, validation };
}

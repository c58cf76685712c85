/** How much memory and time training takes. */
import { createReadStream } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { z } from "zod";
import { TooltutorError } from "../base/errors.ts";
import { readJson } from "../base/files.ts";
import type { Project } from "../config/project.ts";
import type { Config } from "../config/schema.ts";
import { FILES } from "../jobs/folder.ts";
import { baseModelOf, readPlan, type StoredJob } from "../jobs/records.ts";
import type { Example } from "../tokenize/examples.ts";
import { epochsOf, tracesPerStep } from "./plan.ts";
import { treeSize } from "./tree.ts";

/** The part of a model's config.json that sets its size. */
export const shapeSchema = z.object({
  hidden_size: z.int(),
  intermediate_size: z.int(),
  num_hidden_layers: z.int(),
  num_attention_heads: z.int(),
  num_key_value_heads: z.int().optional(),
  head_dim: z.int().nullish(),
  vocab_size: z.int(),
  tie_word_embeddings: z.boolean().default(true),
});
export type Shape = z.output<typeof shapeSchema>;

export const machineSchema = z.object({
  device: z.enum(["cuda", "mps", "cpu"]),
  name: z.string(),
  precision: z.enum(["float32", "bfloat16", "float16"]),
  /** Whether training can multiply by the frozen layers in int8. */
  int8: z.boolean().optional(),
  /** Bytes that the device has. */
  memory: z.number(),
  /** Measured on a square matrix product. */
  flops: z.number(),
});
export type Machine = z.output<typeof machineSchema>;

/** Assumed, not measured: 40% of the card's published fp16 peak. */
export const T4: Machine = {
  device: "cuda",
  name: "T4",
  precision: "float16",
  memory: 15e9,
  flops: 26e12,
};

// A typical starter trace: tokens that all traces share (the tool list), and tokens of its own.
const SHARED_TOKENS = 220;
const OWN_TOKENS = 120;

const RUNTIME_BYTES = 1e9;
const NF4_BYTES = 0.52;
/** An fp32 weight, its gradient and Adam's two moments. */
const ADAPTER_BYTES = 16;
/** Merging holds the adapter, and a few blocks of rows. */
const MERGE_BLOCK_BYTES = 0.2e9;
/** Measured on a CPU: the allocator holds on to freed activations. */
const ALLOCATOR_SLACK = 1.35;
/** The worker holds this many rows of logits at once. */
const LOGIT_ROWS = 128;
/** Assumed: on a GPU, a small layer takes longer to launch than to compute. */
const LEAST_SECONDS_A_LAYER = 0.01;
/** The share of the matrix-product rate that a whole step reaches. float16's is assumed. */
const EFFICIENCY = { float32: 0.55, bfloat16: 0.38, float16: 0.22 };
const INT8_GAIN = 1.4;

export interface Needs {
  parameters: number;
  training_memory: number;
  merge_memory: number;
  seconds: number;
}

function sizesOf(shape: Shape) {
  const { hidden_size: hidden, intermediate_size: inner, num_hidden_layers: layers } = shape;
  const head = shape.head_dim ?? hidden / shape.num_attention_heads;
  const queries = shape.num_attention_heads * head;
  const keys = (shape.num_key_value_heads ?? shape.num_attention_heads) * head;
  const linear = layers * hidden * (2 * queries + 2 * keys + 3 * inner);
  return { hidden, inner, layers, queries, keys, linear };
}

function trainingSeconds(
  training: Config["training"],
  shape: Shape,
  machine: Machine,
  { steps, tokens }: { steps: number; tokens: number },
): number {
  const { linear, layers } = sizesOf(shape);
  // Forward and backward cost two operations a weight each, and checkpointing may repeat forward.
  const operations = tokens * linear * (training.gradient_checkpointing ? 6 : 4);
  const rounds = machine.int8 && training.bf16 && !training.load_in_4bit;
  return Math.max(
    operations / (machine.flops * EFFICIENCY[machine.precision] * (rounds ? INT8_GAIN : 1)),
    steps * layers * LEAST_SECONDS_A_LAYER,
  );
}

/** A rough guide, for traces as long as the starter data's. */
export function estimate(config: Config, shape: Shape, machine: Machine, available: number): Needs {
  const { training } = config;
  const { hidden, inner, layers, queries, keys, linear } = sizesOf(shape);
  const embedding = shape.vocab_size * hidden * (shape.tie_word_embeddings ? 1 : 2);
  const adapter = layers * training.lora_r * (7 * hidden + 2 * queries + 2 * keys + 3 * inner);

  const bytes = machine.precision === "float32" ? 4 : 2;
  const stepTokens = SHARED_TOKENS + OWN_TOKENS * tracesPerStep(training);
  const tokens = Math.min(training.micro_batch_tokens, 1.3 * stepTokens);
  const perLayer = 2 * (hidden + queries + keys + inner);
  const logits = LOGIT_ROWS * shape.vocab_size * 16;
  const weights = linear * (training.load_in_4bit ? NF4_BYTES : bytes) + embedding * bytes;
  const memoryFor = (numbers: number) =>
    RUNTIME_BYTES + weights + adapter * ADAPTER_BYTES + logits +
    ALLOCATOR_SLACK * tokens * numbers * bytes;
  const recomputes = training.gradient_checkpointing &&
    memoryFor(layers * perLayer) > machine.memory;

  const traces = Math.min(available, training.max_traces ?? Infinity);
  const steps = epochsOf(training, traces) * Math.ceil(traces / tracesPerStep(training));
  return {
    parameters: linear + embedding,
    training_memory: memoryFor(
      recomputes ? layers * (hidden + 2 * keys) + 2 * perLayer : layers * perLayer,
    ),
    merge_memory: RUNTIME_BYTES + MERGE_BLOCK_BYTES + adapter * 8,
    seconds: trainingSeconds({ ...training, gradient_checkpointing: recomputes }, shape, machine, {
      steps,
      tokens: steps * stepTokens,
    }),
  };
}

/** Estimates from the job's own tokens, since its traces may be far longer than the starter's. */
export async function secondsOnT4(project: Project, job: StoredJob): Promise<number> {
  const { folder } = await baseModelOf(job, false);
  const shape = await readJson(join(folder, "config.json"), shapeSchema).catch(() => {
    const cure = "Set launcher.time_limit_minutes.";
    throw new TooltutorError(`There is no estimate for a model like ${job.spec.model.id}. ${cure}`);
  });
  const byTrace = new Map<string, number[][]>();
  for await (const line of createInterface(createReadStream(join(job.folder, FILES.examples)))) {
    const { trace, ids }: Example = JSON.parse(line);
    byTrace.set(trace, [...byTrace.get(trace) ?? [], ids]);
  }
  const { steps } = await readPlan(job.folder);
  const tokens = steps.reduce(
    (sum, { traces }) => sum + treeSize(traces.flatMap((trace) => byTrace.get(trace)!)),
    0,
  );
  // DPO adds the reference model's forward pass, which is half the work of a training pass.
  const work = { steps: steps.length, tokens: job.spec.settings.dpo ? 1.5 * tokens : tokens };
  return trainingSeconds(project.config.training, shape, T4, work);
}

/** The JSON files that describe a job, and how to read them. */
import { existsSync } from "node:fs";
import { isAbsolute, join, resolve, sep } from "node:path";
import { z } from "zod";
import { digest } from "../base/digest.ts";
import { TooltutorError } from "../base/errors.ts";
import { readJson } from "../base/files.ts";
import { fetchModel, type ModelFiles } from "../runtime/hub.ts";
import { type Message, questionKey, toolSpecSchema } from "../traces/trace.ts";
import { FILES } from "./folder.ts";

/** job.json: what the worker trains. */
export const jobSpecSchema = z.object({
  format: z.literal(1),
  model: z.object({ id: z.string(), revision: z.string() }),
  settings: z.object({
    load_in_4bit: z.boolean(),
    bf16: z.boolean(),
    lora_r: z.int(),
    lora_alpha: z.number(),
    lora_dropout: z.number(),
    seed: z.int(),
    /** The SHA-256 of start.safetensors, the adapter that the job goes on from. */
    start: z.string().optional(),
    /** For DPO, each id in the plan has two examples: the chosen reply, then the rejected one. */
    dpo: z.object({ beta: z.number(), sft_weight: z.number() }).optional(),
    keep_best: z.boolean().optional(),
    muon: z.boolean().optional(),
  }),
  steps: z.int(),
  /** The end token and those that begin a call. The worker checks that the model can write them. */
  control_tokens: z.record(z.string(), z.int()),
  /** Texts with our ids, for the worker to compare with the Rust tokenizer's. */
  samples: z.array(z.object({ text: z.string(), ids: z.array(z.int()) })),
});
export type JobSpec = z.output<typeof jobSpecSchema>;

/** A job as it is on disk. The class `Job` adds watching and cancelling. */
export interface StoredJob {
  id: string;
  folder: string;
  /** The folder in which the PEFT adapter appears when the job is done. */
  adapter: string;
  spec: JobSpec;
}

/** plan.json: the traces of every step, by id, and those kept for validation. */
const planSchema = z.object({
  steps: z.array(z.object({
    traces: z.array(z.string()),
    learning_rate: z.number(),
    /** For dropout. Each step has its own, so that a checkpoint needs no random-number state. */
    seed: z.number(),
    validate: z.boolean(),
  })),
  validation: z.array(z.string()),
});
export type Plan = z.output<typeof planSchema>;

export function readPlan(folder: string): Promise<Plan> {
  return readJson(join(folder, FILES.plan), planSchema);
}

/** origin.json: what the job was made from. It is copied into merged and exported models. */
export const originSchema = z.object({
  /** The two formats differ only in how `inputs` was computed. */
  format: z.literal([1, 2]),
  /** A digest of the settings and data with which the job was last asked for. */
  inputs: z.string(),
  /** The share of training calls that have prose before them. */
  prose_before_calls: z.number(),
  /** A `questionDigest` for each question trained on, so that evaluation can leave them out. */
  questions: z.array(z.string()),
  /** To do the same for their twins: the digests of each question's `Wording`, with spaces. */
  wordings: z.array(z.string()).optional(),
  /** A digest of each topic trained on. */
  topics: z.array(z.string()).optional(),
  /** A `questionDigest` for each validation question by which `keep_best` chose the adapter. */
  chosen_on: z.array(z.string()).optional(),
  /** True if it went on from an adapter whose training data is unknown. */
  unknown_start: z.boolean().optional(),
  /** The commonest tools that its traces offered. Older jobs lack it. */
  tools: z.array(toolSpecSchema).optional(),
});
export type Origin = z.output<typeof originSchema>;

export function questionDigest(messages: Message[]): string {
  return digest(questionKey(messages));
}

/** request.json: the job's settings in full, for messages and reports. Keys are tool-trainer's. */
export const requestSchema = z.object({
  format: z.literal(1),
  data_path: z.string(),
  training_config: z.record(z.string(), z.unknown()),
  n_trajectories: z.int(),
  n_sft_rows: z.int(),
});
export type JobRequest = z.output<typeof requestSchema>;

export function readRequest(folder: string): Promise<JobRequest> {
  return readJson(join(folder, FILES.request), requestSchema);
}

/** Where a tuned model came from: its job, its base model and its data. */
export const tuningSchema = z.object({
  job: z.string(),
  model: jobSpecSchema.shape.model,
  origin: originSchema,
});
export type Tuning = z.output<typeof tuningSchema>;

export async function tuningOf(job: StoredJob): Promise<Tuning> {
  const origin = await readJson(join(job.folder, FILES.origin), originSchema);
  return { job: job.id, model: job.spec.model, origin };
}

/**
 * A local model is recorded by its full path, which is part of the job's name. If it moved with the
 * project, an end of that path leads from a folder above the job to files of the same revision.
 */
async function movedModel({ folder, spec: { model } }: StoredJob): Promise<string | undefined> {
  if (!isAbsolute(model.id) || existsSync(model.id)) return;
  const [above, parts] = [resolve(folder).split(sep), model.id.split(sep)];
  const ends = parts.map((_, at) => parts.slice(at));
  const places = above.flatMap((_, up) =>
    ends.map((end) => resolve(folder, "../".repeat(up), ...end))
  );
  for (const place of places.filter((place) => existsSync(place))) {
    const found = await fetchModel(place, { revision: model.revision, weights: false })
      .catch(() => undefined);
    if (found?.revision === model.revision) return place;
  }
  throw new TooltutorError(
    `The job's base model, ${model.id}, is gone. Put it back, or train again.`,
  );
}

/** A job's base model, at the revision it trained on. `weights: false` fetches only small files. */
export async function baseModelOf(
  job: StoredJob,
  weights = true,
): Promise<ModelFiles> {
  const { id, spec: { model } } = job;
  const base = await fetchModel(await movedModel(job) ?? model.id, {
    revision: model.revision,
    weights,
  });
  if (base.revision === model.revision) return base;
  throw new TooltutorError(`${model.id} has changed since job ${id}. Train again.`);
}

import { existsSync } from "node:fs";
import { copyFile } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { digest } from "../base/digest.ts";
import { withLock, writeJson, writeJsonLines, writeText, writeWhole } from "../base/files.ts";
import type { Project } from "../config/project.ts";
import type { Config } from "../config/schema.ts";
import type { ModelFiles } from "../runtime/hub.ts";
import { type Message, questionKey, subjectOf } from "../traces/trace.ts";
import { inputsDigest } from "./inputs.ts";
import { groupedByTools, type Plan } from "./plan.ts";
import type { Prepared } from "./prepare.ts";
import { writeRequest } from "./request.ts";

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
    /** With this, each name in the plan has two examples: the chosen, then the rejected. */
    dpo: z.object({ beta: z.number(), sft_weight: z.number() }).optional(),
    keep_best: z.boolean().optional(),
  }),
  steps: z.int(),
  /** Tokens that the model must be able to write, for the worker to check. */
  control_tokens: z.record(z.string(), z.int()),
  /** Texts with our ids, for the worker to compare with the Rust tokenizer's. */
  samples: z.array(z.object({ text: z.string(), ids: z.array(z.int()) })),
});
export type JobSpec = z.output<typeof jobSpecSchema>;

/** What a job came from. The worker never reads it. */
export const originSchema = z.object({
  format: z.literal(1),
  /** `inputsDigest` when the job was last asked for. */
  inputs: z.string(),
  /** The share of training calls that have prose before them. */
  prose_before_calls: z.number(),
  /** A `questionDigest` for each question trained on, so that evaluation can spot them. */
  questions: z.array(z.string()),
});
export type Origin = z.output<typeof originSchema>;

/** Text that JavaScript's and Rust's regular expressions have been known to split differently. */
export const AWKWARD_TEXTS = ["שלום", "2023", "I'LL", "a\r\nb", "a\u00a0b", "👩‍👩‍👧"];
const SAMPLED_QUESTIONS = 8;

export function questionDigest(messages: Message[]): string {
  return digest(questionKey(messages));
}

function originOf({ traces, start, proseShare }: Prepared, inputs: string): Origin {
  const asked = traces.flatMap(({ messages }) =>
    messages.flatMap(({ role }, at) => role === "user" ? [messages.slice(0, at + 1)] : [])
  );
  const questions = [...start?.origin?.questions ?? [], ...asked.map(questionDigest)];
  return { format: 1, inputs, prose_before_calls: proseShare, questions };
}

/** What is not in use is left out, so that a job has the name which earlier releases gave it. */
function settingsFor(training: Config["training"], { start }: Prepared): JobSpec["settings"] {
  const { method, keep_best, dpo_beta: beta, dpo_sft_weight: sft_weight, ...rest } = training;
  return {
    ...rest,
    ...start && { lora_r: start.lora_r, lora_alpha: start.lora_alpha, start: start.sha256 },
    // With dropout, the model would differ from the reference before it had learned anything.
    ...method === "dpo" && { lora_dropout: 0, dpo: { beta, sft_weight } },
    ...keep_best && { keep_best },
  };
}

/** Writes the job's folder unless it exists, and returns it. Its name is what it computes. */
export async function createJobFolder(
  project: Project,
  prepared: Prepared,
  { id, revision }: ModelFiles,
): Promise<string> {
  const { tokenizer, examples, traces, start, decisions } = prepared;
  const texts = [...AWKWARD_TEXTS, ...traces.slice(0, SAMPLED_QUESTIONS).map(subjectOf)];
  const spec = jobSpecSchema.parse({
    format: 1,
    model: { id, revision },
    settings: settingsFor(project.config.training, prepared),
    steps: prepared.plan.steps.length,
    control_tokens: tokenizer.addedTokens([tokenizer.endToken.id, ...tokenizer.opener]),
    samples: texts.map((text) => ({ text, ids: tokenizer.encode(text) })),
  });
  const digests = examples.map(digest);
  // Only where they choose the adapter are the decision points part of what a job computes.
  if (spec.settings.keep_best && decisions) digests.push(digest(decisions));
  const folderFor = (plan: Plan) =>
    project.output("jobs", digest([spec.model, spec.settings, plan, digests]));
  // A job that an earlier release began, with no grouping, is still this job.
  const plan = existsSync(folderFor(prepared.plan))
    ? prepared.plan
    : groupedByTools(prepared.plan, traces);
  const folder = folderFor(plan);
  await withLock(project.output("jobs", ".lock"), async () => {
    const origin = originOf(prepared, await inputsDigest(project));
    if (existsSync(folder)) return writeJson(join(folder, "origin.json"), origin);
    await writeWhole(folder, async (draft) => {
      await writeJson(join(draft, "job.json"), spec);
      await writeJson(join(draft, "origin.json"), origin);
      await writeText(join(draft, "plan.json"), JSON.stringify(plan));
      await writeText(join(draft, "events.jsonl"), "");
      await writeJsonLines(join(draft, "examples.jsonl"), examples);
      if (decisions) await writeText(join(draft, "decisions.json"), JSON.stringify(decisions));
      if (start) await copyFile(start.weights, join(draft, "start.safetensors"));
      await tokenizer.save(join(draft, "tokenizer"));
    });
  });
  await writeRequest(folder, project, prepared);
  return folder;
}

import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { digest } from "../config/digest.ts";
import {
  readText,
  withLock,
  writeJson,
  writeJsonLines,
  writeText,
  writeWhole,
} from "../config/files.ts";
import type { Project } from "../config/project.ts";
import type { ModelFiles } from "../runtime/hub.ts";
import { toolSetOf } from "../tools/project.ts";
import { MAX_FILE_BYTES } from "../traces/jsonl.ts";
import { isHubSource, isParquet } from "../traces/source.ts";
import { callsOf, type Message, questionKey, subjectOf } from "../traces/trace.ts";
import { groupedByTools, type Plan } from "./plan.ts";
import type { Prepared } from "./prepare.ts";
import { HOW_IT_RUNS, writeRequest } from "./request.ts";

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

/** A Hub data set stands for itself by its name. */
async function rowsAt(path: string): Promise<string | null> {
  if (!existsSync(path)) return isHubSource(path) ? path : null;
  if (isParquet(path)) return (await readFile(path)).toString("base64");
  return await readText(path, MAX_FILE_BYTES);
}

/** Stored digests lack these settings, so they count only once they leave their defaults. */
const LATER_DEFAULTS: Record<string, unknown> = {
  more_traces: null,
  mask_names: 0,
  pairs: "./data/pairs.jsonl",
  start_from: null,
  dpo_beta: 0.1,
  dpo_sft_weight: 0,
  keep_best: false,
};

function lessLaterDefaults(section: object): object {
  return Object.fromEntries(
    Object.entries(section).filter(([key, value]) => LATER_DEFAULTS[key] !== value),
  );
}

/** Tells whether the settings or data have changed, without tokenizing them again. */
export async function inputsDigest(project: Project): Promise<string> {
  const { training, data: { traces, ...split }, project: { today } } = project.config;
  // Stored digests include report_to, so it is held at its default and not left out.
  const settings = Object.entries(lessLaterDefaults({ ...training, report_to: "none" }))
    .filter(([key]) => !HOW_IT_RUNS.includes(key));
  const rows = await Promise.all(
    [traces, ...split.more_traces ?? []].map((file) => rowsAt(project.path(file))),
  );
  const { specs } = await toolSetOf(project);
  return digest([settings, lessLaterDefaults(split), today, specs, ...rows]);
}

async function originOf(project: Project, { traces }: Prepared): Promise<Origin> {
  const calling = traces.flatMap((trace) => trace.messages).filter((m) => callsOf(m).length);
  const withProse = calling.filter((message) => message.content.trim());
  const asked = traces.flatMap(({ messages }) =>
    messages.flatMap(({ role }, at) => role === "user" ? [messages.slice(0, at + 1)] : [])
  );
  return {
    format: 1,
    inputs: await inputsDigest(project),
    prose_before_calls: withProse.length / (calling.length || 1),
    questions: asked.map(questionDigest),
  };
}

/** Writes the job's folder unless it exists, and returns it. Its name is what it computes. */
export async function createJobFolder(
  project: Project,
  prepared: Prepared,
  { id, revision }: ModelFiles,
): Promise<string> {
  const { tokenizer, examples, traces } = prepared;
  const texts = [...AWKWARD_TEXTS, ...traces.slice(0, SAMPLED_QUESTIONS).map(subjectOf)];
  const spec = jobSpecSchema.parse({
    format: 1,
    model: { id, revision },
    settings: project.config.training,
    steps: prepared.plan.steps.length,
    control_tokens: tokenizer.addedTokens([tokenizer.endToken.id, ...tokenizer.opener]),
    samples: texts.map((text) => ({ text, ids: tokenizer.encode(text) })),
  });
  const digests = examples.map(digest);
  const folderFor = (plan: Plan) =>
    project.output("jobs", digest([spec.model, spec.settings, plan, digests]));
  // A job that an earlier release began, with no grouping, is still this job.
  const plan = existsSync(folderFor(prepared.plan))
    ? prepared.plan
    : groupedByTools(prepared.plan, traces);
  const folder = folderFor(plan);
  await withLock(project.output("jobs", ".lock"), async () => {
    const origin = await originOf(project, prepared);
    if (existsSync(folder)) return writeJson(join(folder, "origin.json"), origin);
    await writeWhole(folder, async (draft) => {
      await writeJson(join(draft, "job.json"), spec);
      await writeJson(join(draft, "origin.json"), origin);
      await writeText(join(draft, "plan.json"), JSON.stringify(plan));
      await writeText(join(draft, "events.jsonl"), "");
      await writeJsonLines(join(draft, "examples.jsonl"), examples);
      await tokenizer.save(join(draft, "tokenizer"));
    });
  });
  await writeRequest(folder, project, prepared);
  return folder;
}

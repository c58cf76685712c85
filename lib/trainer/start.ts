/** The adapter that `training.start_from` names. */
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { basename, join, resolve } from "node:path";
import { z } from "zod";
import { sha256Of } from "../base/digest.ts";
import { messageOf, TooltutorError } from "../base/errors.ts";
import { readJson } from "../base/files.ts";
import type { Project } from "../config/project.ts";
import { readMetadata } from "../jobs/adapter_folder.ts";
import { ADAPTER_CONFIG, ADAPTER_WEIGHTS, FILES } from "../jobs/folder.ts";
import { isJobId } from "../jobs/identity.ts";
import { type Origin, tuningOf, tuningSchema } from "../jobs/records.ts";
import { loraLayers } from "../jobs/safetensors.ts";
import { fetchBaseModel } from "../runtime/hub.ts";
import type { ChatTokenizer } from "../tokenize/tokenizer.ts";
import { type Job, listJobs, openJob } from "./job.ts";
import { newestSftJob } from "./tuned.ts";

export interface Start {
  /** For messages. */
  name: string;
  weights: string;
  sha256: string;
  lora_r: number;
  lora_alpha: number;
  /** Known only for an adapter that Tooltutor trained. */
  origin?: Origin;
  warnings: string[];
}

const adapterSchema = z.looseObject({
  peft_type: z.string(),
  base_model_name_or_path: z.string().nullish(),
  r: z.int().default(8),
  lora_alpha: z.number().default(8),
  use_rslora: z.boolean().nullish(),
});
/** Variants of LoRA that change what an adapter computes, and that the worker can't train. */
const VARIANTS = [
  "use_dora",
  "rank_pattern",
  "alpha_pattern",
  "modules_to_save",
  "layer_replication",
  "alora_invocation_tokens",
];

const isSet = (value: unknown) => value === true || Object.keys(value ?? {}).length > 0;

async function jobNamed(project: Project, name: string): Promise<Job | undefined> {
  if (name !== "tuned" && !isJobId(name)) return;
  const job = name === "tuned" ? await newestSftJob(project) : await openJob(project, name);
  if (job && existsSync(job.adapter)) return job;
  const cause = job ? "that job has not finished" : "no SFT job has finished";
  throw new TooltutorError(
    `training.start_from is ${name}, but ${cause}. Train one to its end first, or set it to null.`,
  );
}

/** The job whose own adapter folder this is, or which `--output` saved here. */
async function jobBehind(project: Project, folder: string, hash: string): Promise<Job | undefined> {
  const saved = await readMetadata(folder);
  const isSaved = saved && saved.files[ADAPTER_WEIGHTS] === hash;
  return (await listJobs(project))
    .find((job) => isSaved ? job.id === saved.job : resolve(job.adapter) === resolve(folder));
}

async function readAdapter(folder: string): Promise<z.output<typeof adapterSchema>> {
  const missing = [ADAPTER_CONFIG, ADAPTER_WEIGHTS]
    .filter((name) => !existsSync(join(folder, name)));
  try {
    if (missing.length) throw new Error(`it has no ${missing.join(" and no ")}`);
    const config = await readJson(join(folder, ADAPTER_CONFIG), adapterSchema);
    if (config.peft_type !== "LORA") throw new Error(`it is ${config.peft_type}`);
    const variant = VARIANTS.find((key) => isSet(config[key]));
    if (variant) throw new Error(`it sets ${variant}`);
    await loraLayers(join(folder, ADAPTER_WEIGHTS), config.r);
    return config;
  } catch (error) {
    throw new TooltutorError(
      `Training can't start from ${folder}: ${messageOf(error)}. Set training.start_from to ` +
        "tuned, a job's id, or the folder of a plain LoRA adapter.",
    );
  }
}

export async function openStart(
  project: Project,
  tokenizer: ChatTokenizer,
): Promise<Start | undefined> {
  const { start_from, ...training } = project.config.training;
  if (start_from === null) return;
  const named = await jobNamed(project, start_from);
  const folder = named?.adapter ?? project.path(start_from);
  const { r, lora_alpha, use_rslora, base_model_name_or_path: madeFor } = await readAdapter(folder);
  const weights = join(folder, ADAPTER_WEIGHTS);
  const sha256 = await sha256Of(weights);
  const job = named ?? await jobBehind(project, folder, sha256);
  const name = job ? `job ${job.id}` : folder;

  const base = await fetchBaseModel(project, false);
  if (job && job.spec.model.revision !== base.revision) {
    const { id, revision } = job.spec.model;
    throw new TooltutorError(
      `The adapter of ${name} is for ${id} at ${revision}, not ${base.id} at ${base.revision}. ` +
        "Set training.base_model and training.revision to the first.",
    );
  }
  // Rank-stabilised LoRA divides by the root of the rank, where plain LoRA divides by the rank.
  const alpha = use_rslora ? lora_alpha * Math.sqrt(r) : lora_alpha;
  const template = await readFile(join(folder, "chat_template.jinja"), "utf8").catch(() => "");
  const origin = job
    ? (await tuningOf(job)).origin
    : await readJson(join(folder, FILES.origin), tuningSchema.shape.origin).catch(() => undefined);
  const warnings = [
    (r !== training.lora_r || alpha !== training.lora_alpha) &&
    `The rank (${r}) and alpha (${alpha}) are those of ${name}, not training.lora_r and lora_alpha.`,
    job && job.spec.settings.load_in_4bit !== training.load_in_4bit &&
    `training.load_in_4bit was different for ${name}, so the base weights differ slightly.`,
    template && template !== tokenizer.template.source &&
    `The chat template of ${name} is not the one that this job trains with.`,
    !job && madeFor && basename(madeFor) !== basename(base.id) &&
    `${name} says that it is for ${madeFor}, but training.base_model is ${base.id}.`,
    !origin &&
    `What ${name} was trained on is unknown, so evaluation can't leave out its questions.`,
  ].filter((warning) => typeof warning === "string" && warning) as string[];
  return { name, weights, sha256, lora_r: r, lora_alpha: alpha, origin, warnings };
}

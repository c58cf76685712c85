/** A model as a user names it: `base`, `tuned`, `job:ID` or a spec. */
import { existsSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { TooltutorError } from "../base/errors.ts";
import type { Project } from "../config/project.ts";
import { baseModelOf, tuningOf } from "../jobs/records.ts";
import type { SavedThreshold } from "../jobs/threshold_file.ts";
import { openJob } from "../trainer/job.ts";
import { HOSTED_PREFIXES } from "./hosted/hosted.ts";
import { LocalModel, openModel } from "./local/local.ts";
import type { Model } from "./model.ts";
import { MODEL_NAMES, type ModelName } from "./model_files.ts";
import { loadModel } from "./spec.ts";
import { savedThreshold } from "./threshold.ts";

export const MODEL_FORMS =
  "base, tuned, job:ID, or a spec such as openai:MODEL, hf:ID_OR_PATH or onnx:FOLDER";

export const isProjectModel = (name: string): name is ModelName =>
  MODEL_NAMES.includes(name as ModelName);
export const isLocal = (spec: string): boolean => /^(hf|onnx):/.test(spec);
export const isHosted = (spec: string): boolean =>
  HOSTED_PREFIXES.some((prefix) => spec.startsWith(prefix));

export function isModelName(name: string): boolean {
  return isProjectModel(name) || isHosted(name) || /^(hf|onnx|job):./.test(name);
}

export function checkModelName(name: string): void {
  if (isModelName(name)) return;
  throw new TooltutorError(`There is no model "${name}". Use ${MODEL_FORMS}.`);
}

/** The adapter's folder in an `hf:` spec, or else the model's, if it is on this machine. */
export function folderOf(name: string): string | undefined {
  const path = isLocal(name) ? name.replace(/^\w+:/, "").split("+lora:").at(-1)! : "";
  return path && existsSync(path) && statSync(path).isDirectory() ? path : undefined;
}

async function openJobModel(project: Project, name: string): Promise<LocalModel> {
  const job = await openJob(project, name.slice("job:".length));
  if (!existsSync(job.adapter)) {
    throw new TooltutorError(`Job ${job.id} has no adapter yet. Train it to its end first.`);
  }
  const { training: { device, bf16, max_seq_length }, project: { today } } = project.config;
  const [{ folder: weights }, adapter] = [await baseModelOf(job), resolve(job.adapter)];
  const files = { weights, adapter, tokenizerFolder: adapter, tuning: await tuningOf(job) };
  const limit = { tokens: max_seq_length, isSetting: true };
  const four_bit = job.spec.settings.load_in_4bit;
  return await LocalModel.load(name, files, { device, bf16, four_bit, today, limit });
}

export async function openNamed(project: Project, name: string): Promise<Model> {
  checkModelName(name);
  if (isProjectModel(name)) return await openModel(project, name);
  if (name.startsWith("job:")) return await openJobModel(project, name);
  const { device, bf16 } = project.config.training;
  return await loadModel(name, { device, bf16 });
}

/** The threshold that is kept with an open model: by its job, or in the folder that names it. */
export function thresholdSavedWith(
  project: Project,
  { name, tuning }: Pick<Model, "name"> & { tuning?: { job: string } },
): Promise<SavedThreshold | undefined> {
  return savedThreshold(project, { job: tuning?.job, folder: folderOf(name) });
}

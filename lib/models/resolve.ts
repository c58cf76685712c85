/** The one way from a model's name to the model. Every flag, setting and option goes through it. */
import { existsSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { digest, sha256Of } from "../base/digest.ts";
import { TooltutorError } from "../base/errors.ts";
import { readJson } from "../base/files.ts";
import type { Project } from "../config/project.ts";
import { announce } from "../display/output.ts";
import { ADAPTER_WEIGHTS } from "../jobs/folder.ts";
import { baseModelOf } from "../jobs/records.ts";
import type { SavedThreshold } from "../jobs/threshold_file.ts";
import { fetchBaseModel, lastPush } from "../runtime/hub.ts";
import { openJob } from "../trainer/job.ts";
import { RECORD_FILE, recordSchema } from "../trainer/merge.ts";
import { bestJob, failForWantOfAdapter } from "../trainer/tuned.ts";
import type { HostedOptions } from "./hosted/hosted.ts";
import type { LocalModel } from "./local/local.ts";
import { type LocalOptions, openBase, openTrained, openTuned } from "./local/project_models.ts";
import type { Model } from "./model.ts";
import { isSpec, loadModel } from "./spec.ts";
import { savedThreshold } from "./threshold.ts";

export type ModelName = "base" | "tuned" | `job:${string}`;

export const MODEL_FORMS =
  "base, tuned, job:ID, or a spec such as openai:MODEL, hf:ID_OR_PATH or onnx:FOLDER";

/** What a name stands for. Finding that out loads no weights and sends no request. */
export interface ResolvedModel {
  name: string;
  /** Changes whenever the weights do, so that replies can be cached under it. */
  identity: string;
  /** The model that it was tuned from, or else its own id. */
  baseModel: string;
  job?: string;
  /** The folder that a spec names. */
  folder?: string;
  savedThreshold?: SavedThreshold;
  open(options?: HostedOptions & LocalOptions): Promise<Model>;
}

export function isModelName(name: string): boolean {
  return /^(base$|tuned$|job:.)/.test(name) || isSpec(name);
}

export function checkModelName(name: string): void {
  if (isModelName(name)) return;
  throw new TooltutorError(`There is no model "${name}". Use ${MODEL_FORMS}.`);
}

/** The record of the merged model, which can be used even where its job's folder is gone. */
async function mergedRecord(project: Project) {
  const path = project.output("merged", RECORD_FILE);
  return existsSync(path) ? await readJson(path, recordSchema) : undefined;
}

export async function hasTunedModel(project: Project): Promise<boolean> {
  return existsSync(project.output("merged")) || Boolean(await bestJob(project));
}

function identityOf({ config }: Project, weights: string): string {
  return `hf:${weights}${config.evaluation.load_in_4bit ? " in 4 bits" : ""}`;
}

/** The model that the next job would start from. */
export function configuredBase(project: Project): ResolvedModel {
  const { base_model, revision } = project.config.training;
  return {
    name: "base",
    identity: identityOf(project, `${base_model}@${revision}`),
    baseModel: base_model,
    open: (options) => openBase(project, (weights) => fetchBaseModel(project, weights), options),
  };
}

/** The model that "tuned" was tuned from, so that comparing the two shows what tuning did. */
async function resolveBase(project: Project): Promise<ResolvedModel> {
  const { job, stale } = await bestJob(project) ?? {};
  const configured = configuredBase(project);
  if (!job || !stale) return configured;
  const { id, revision } = job.spec.model;
  if (id !== configured.baseModel && project.path(id) !== project.path(configured.baseModel)) {
    await announce(
      `"base" is ${id}, which job ${job.id} was tuned from. For the config's model, name ` +
        `hf:${configured.baseModel}.`,
    );
  }
  const open = (options?: LocalOptions) =>
    openBase(project, (weights) => baseModelOf(job, weights), options);
  return { name: "base", identity: identityOf(project, `${id}@${revision}`), baseModel: id, open };
}

async function resolveJob(
  project: Project,
  { name, job, baseModel, open }: Required<
    Pick<ResolvedModel, "name" | "job" | "baseModel" | "open">
  >,
): Promise<ResolvedModel> {
  const identity = identityOf(project, `${baseModel}+job:${job}`);
  return {
    name,
    identity,
    baseModel,
    job,
    open,
    savedThreshold: await savedThreshold(project, { job }),
  };
}

async function resolveTuned(project: Project): Promise<ResolvedModel> {
  const best = (await bestJob(project))?.job;
  const { job, model } = best
    ? { job: best.id, model: best.spec.model }
    : await mergedRecord(project) ?? await failForWantOfAdapter(project);
  const open = (options?: LocalOptions) => openTuned(project, options);
  return resolveJob(project, { name: "tuned", job, baseModel: model.id, open });
}

async function resolveJobId(project: Project, name: string): Promise<ResolvedModel> {
  const job = await openJob(project, name.slice("job:".length));
  if (!existsSync(job.adapter)) {
    throw new TooltutorError(`Job ${job.id} has no adapter yet. Train it to its end first.`);
  }
  const open = (options?: LocalOptions) => openTrained(project, name, job, options);
  return resolveJob(project, { name, job: job.id, baseModel: job.spec.model.id, open });
}

/** The adapter's folder in a spec, or else the model's, if that is on this machine. */
function folderOf(name: string): string | undefined {
  const path = name.match(/^(?:hf|onnx):(?:.*\+lora:)?(.+)$/s)?.[1];
  return path && existsSync(path) && statSync(path).isDirectory() ? path : undefined;
}

async function versionOf(folder: string): Promise<string> {
  const adapter = join(folder, ADAPTER_WEIGHTS);
  if (existsSync(adapter)) return await sha256Of(adapter);
  return digest(readdirSync(folder).map((file) => [file, statSync(join(folder, file)).mtimeMs]));
}

async function resolveSpec(project: Project, name: string): Promise<ResolvedModel> {
  const [folder, { device, bf16 }] = [folderOf(name), project.config.training];
  const version = folder ? await versionOf(folder) : await lastPush(name.replace(/^hf:/, ""));
  return {
    name,
    identity: version ? `${name}#${version}` : name,
    baseModel: name,
    folder,
    savedThreshold: await savedThreshold(project, { folder }),
    open: (options) => loadModel(name, { ...options, device, bf16 }),
  };
}

async function resolveOpen(project: Project, model: Model): Promise<ResolvedModel> {
  const { name, tuning } = model as Model & Partial<Pick<LocalModel, "tuning">>;
  const place = { job: tuning?.job, folder: folderOf(String(name)) };
  return {
    name,
    identity: name,
    baseModel: tuning?.model.id ?? name,
    ...place,
    savedThreshold: await savedThreshold(project, place),
    open: () => Promise.resolve(model),
  };
}

export function resolveModel(project: Project, model: string | Model): Promise<ResolvedModel> {
  if (typeof model !== "string") return resolveOpen(project, model);
  checkModelName(model);
  if (model === "base") return resolveBase(project);
  if (model === "tuned") return resolveTuned(project);
  return isSpec(model) ? resolveSpec(project, model) : resolveJobId(project, model);
}

/** Opens a model by any name. The tuned one is merged first if need be. */
export function openModel(project: Project, name?: ModelName): Promise<LocalModel>;
export function openModel(project: Project, name: string): Promise<Model>;
export async function openModel(project: Project, name = "tuned"): Promise<Model> {
  return await (await resolveModel(project, name)).open();
}

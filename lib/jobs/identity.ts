/**
 * A job's name is a hash of what it computes, token ids included. Tokenizing is slow, so to ask
 * whether a job still matches the project we compare a digest of the settings and data files.
 */
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join, relative } from "node:path";
import { digest, sha256Of } from "../base/digest.ts";
import { readText } from "../base/files.ts";
import { isRecord } from "../base/json.ts";
import type { Project } from "../config/project.ts";
import { traceFilesOf } from "../data/load.ts";
import { toolSetOf } from "../tools/project.ts";
import { MAX_FILE_BYTES } from "../traces/row.ts";
import { isExcel, isHubSource, isParquet } from "../traces/source.ts";
import { ADAPTER_WEIGHTS } from "./folder.ts";
import { format1Digest } from "./migrate.ts";
import { type JobSpec, type Origin, type Plan, readRequest } from "./records.ts";

/** These change how a job runs or is reported, but not the adapter that it makes. */
const HOW_IT_RUNS = [
  "device",
  "micro_batch_tokens",
  "gradient_checkpointing",
  "checkpoint_every",
  "report_to",
];
/** Left out of the digest at these values, so that a job stored without them still matches. */
const OFF: Record<string, unknown> = { augment: false, optimizer: "adamw" };
const ONLY_FOR_DPO = ["dpo_beta", "dpo_sft_weight"];
/** Their defaults follow `training.method`, so a config that changes it has to set these too. */
const BY_METHOD = ["learning_rate", "optimizer"];

/** `rows` are the examples, and anything else that decides which weights the job ends with. */
export function jobId({ model, settings }: JobSpec, plan: Plan, rows: unknown[]): string {
  return digest([model, settings, plan, rows.map(digest)]);
}

export const isJobId = (name: string): boolean => /^[0-9a-f]{12}$/.test(name);

/** The setting of `data` that names the file which this method trains on. */
export const dataKeyOf = (method: unknown): "pairs" | "traces" =>
  method === "dpo" ? "pairs" : "traces";

/** Relative for a file inside the project, so that a shared adapter doesn't reveal local paths. */
export function dataPathOf(project: Project, method: unknown): string {
  const file = project.config.data[dataKeyOf(method)];
  if (isHubSource(file)) return file;
  const near = relative(project.root, project.absolute(file));
  return near.startsWith("..") ? project.absolute(file) : near;
}

/** The training settings that affect the adapter. */
function settingsThatCount(training: Record<string, unknown>): [string, unknown][] {
  const ignored = [...HOW_IT_RUNS, ...training.method === "dpo" ? [] : ONLY_FOR_DPO];
  return Object.entries(training).filter(([key]) => !ignored.includes(key));
}

/** A data set on the Hub is not downloaded for this: its name stands in for its contents. */
async function contentsOf(path: string): Promise<string | null> {
  if (!existsSync(path)) return isHubSource(path) ? path : null;
  if (isParquet(path) || isExcel(path)) return (await readFile(path)).toString("base64");
  return await readText(path, MAX_FILE_BYTES);
}

/** All that the project's job is made from: training settings, data settings, and then the rest. */
async function inputsOf(project: Project): Promise<Parameters<typeof format1Digest>> {
  const { training, data: { traces: _, pairs, ...data }, project: { today } } = project.config;
  const attempts = [project.config.generation.attempts_path];
  const ofMethod = { sft: [], dpo: [pairs], rft: attempts, grpo: attempts }[training.method];
  const files = [...await traceFilesOf(project), ...ofMethod];
  const contents = await Promise.all(files.map((file) => contentsOf(project.path(file))));
  const { specs } = await toolSetOf(project);
  // If start_from is a folder, the adapter in it may have been replaced under the same name.
  const start = training.start_from && join(project.path(training.start_from), ADAPTER_WEIGHTS);
  if (start && existsSync(start)) contents.push(await sha256Of(start));
  const [ofTraining, ofData] = [settingsThatCount(training), Object.entries(data)]
    .map((settings) => settings.filter(([key, value]) => OFF[key] !== value));
  return [ofTraining, ofData, [today, specs, ...contents]];
}

export async function inputsDigest(project: Project): Promise<string> {
  return digest(await inputsOf(project));
}

/** Gives a test of whether a job was made from the project's present settings and data. */
export async function upToDateTest(project: Project): Promise<(origin: Origin) => boolean> {
  const inputs = await inputsOf(project);
  const digests = { 1: format1Digest(...inputs), 2: digest(inputs) };
  return (origin) => origin.inputs === digests[origin.format];
}

/** The lines that the project's config needs to describe the job, such as `training.epochs: 3`. */
export async function settingsApart(project: Project, folder: string): Promise<string[]> {
  const { data_path, training_config: asked } = await readRequest(folder);
  const training: Record<string, unknown> = project.config.training;
  const unsure = asked.method === training.method ? [] : BY_METHOD;
  // A job stored before this setting existed has no value for it.
  const lines = settingsThatCount({ ...asked, optimizer: asked.optimizer ?? OFF.optimizer })
    .filter(([key, value]) => unsure.includes(key) || digest([value]) !== digest([training[key]]))
    .map(([key, value]) => `training.${key}: ${isRecord(value) ? JSON.stringify(value) : value}`);
  if (data_path === dataPathOf(project, asked.method)) return lines;
  return [`data.${dataKeyOf(asked.method)}: ${data_path}`, ...lines];
}

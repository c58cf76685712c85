/** Loads a project's own models, on this machine or on its SSH host. */
import { resolve } from "node:path";
import type { Project } from "../../config/project.ts";
import { baseModelOf, tuningOf } from "../../jobs/records.ts";
import { ModelHost } from "../../launchers/model_host.ts";
import type { ModelFiles } from "../../runtime/hub.ts";
import type { Job } from "../../trainer/job.ts";
import { merge, mergeOnHost } from "../../trainer/merge.ts";
import { failForWantOfAdapter, finishedJob } from "../../trainer/tuned.ts";
import { contextLimit, loadInWorker, type ModelLocation } from "./checkpoint.ts";
import type { LocalModel } from "./local.ts";

/** With `weights` false, only the config and the tokenizer are downloaded to this machine. */
type FetchModel = (weights: boolean) => Promise<ModelFiles>;

export interface LocalOptions {
  /** Take any prompt that the model can read, and not only those within training.max_seq_length. */
  wholeContext?: boolean;
}

interface Location extends ModelLocation {
  /** A folder on this machine with the model's config.json. */
  configFolder: string;
}

async function load(
  { config }: Project,
  name: string,
  { configFolder, ...location }: Location,
  { wholeContext }: LocalOptions = {},
  trainedIn4Bits = false,
): Promise<LocalModel> {
  const { device, bf16, max_seq_length } = config.training;
  return loadInWorker(name, location, {
    device,
    bf16,
    four_bit: trainedIn4Bits || config.evaluation.load_in_4bit,
    today: config.project.today,
    limit: wholeContext
      ? await contextLimit(configFolder)
      : { tokens: max_seq_length, isSetting: true },
  });
}

async function locate(project: Project, fetchModel: FetchModel): Promise<Location> {
  const here = project.config.launcher.inference === "local";
  const base = await fetchModel(here);
  const host = here ? undefined : await ModelHost.open(project, base);
  const { folder } = base;
  return { host, weights: host?.weights ?? folder, tokenizerFolder: folder, configFolder: folder };
}

async function locateBaseOf(project: Project, job: Job): Promise<Location> {
  const base = await locate(project, (weights) => baseModelOf(job, weights));
  return { ...base, tokenizerFolder: job.adapter, tuning: await tuningOf(job) };
}

export async function openBase(
  project: Project,
  fetchModel: FetchModel,
  options?: LocalOptions,
): Promise<LocalModel> {
  return load(project, "base", await locate(project, fetchModel), options);
}

/** A job's adapter on its base model. A QLoRA adapter gets the 4-bit base that it was fitted to. */
export async function openTrained(
  project: Project,
  name: string,
  job: Job,
  options?: LocalOptions,
): Promise<LocalModel> {
  const base = await locateBaseOf(project, job);
  const adapter = await base.host?.adapter(job.id, job.adapter) ?? resolve(job.adapter);
  return load(project, name, { ...base, adapter }, options, job.spec.settings.load_in_4bit);
}

/**
 * The project's job, merged, which is faster. In 16 bits the merged weights are rounded on loading,
 * which loses part of the tuning. `openTrained` (`job:ID`) keeps the adapter apart.
 */
export async function openTuned(project: Project, options?: LocalOptions): Promise<LocalModel> {
  const { launcher, evaluation } = project.config;
  if (launcher.inference === "local" && !evaluation.load_in_4bit) {
    const { folder, record: tuning } = await merge(project);
    const location = { weights: resolve(folder), tokenizerFolder: folder, configFolder: folder };
    return load(project, "tuned", { ...location, tuning }, options);
  }
  const job = await finishedJob(project) ?? await failForWantOfAdapter(project);
  // Rounding merged weights to 4 bits would erase the tuning, so the adapter then stays apart.
  if (evaluation.load_in_4bit) return openTrained(project, "tuned", job, options);
  const base = await locateBaseOf(project, job);
  const { folder: weights } = await mergeOnHost(project, job, base.host!);
  return load(project, "tuned", { ...base, weights }, options);
}

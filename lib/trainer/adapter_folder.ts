import { existsSync, lstatSync } from "node:fs";
import { copyFile, mkdir, readdir, rename, rm, stat } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { z } from "zod";
import denoConfig from "../../deno.json" with { type: "json" };
import { messageOf, TooltutorError } from "../base/errors.ts";
import { readJson, scratchFolder, writeJson } from "../base/files.ts";
import { announce } from "../display/output.ts";
import { sha256Of } from "./inputs.ts";
import type { Job } from "./job.ts";
import { readRequest } from "./request.ts";
import { copyThreshold } from "./threshold_file.ts";

const METADATA = "metadata.json";
/** Nothing loads a folder without this file, so it is the first to go and the last to come. */
const CONFIG = "adapter_config.json";
/** What we write, and what a loader would read together with it. */
const ADAPTER_FILES = [
  CONFIG,
  "adapter_model.safetensors",
  "adapter_model.bin",
  "tokenizer.json",
  "tokenizer_config.json",
  "chat_template.jinja",
  "special_tokens_map.json",
  "added_tokens.json",
];

export const metadataSchema = z.object({
  format: z.literal(1),
  tooltutor_version: z.string(),
  job: z.string(),
  base_model: z.string(),
  base_revision: z.string(),
  data_path: z.string().nullable(),
  training_config: z.record(z.string(), z.unknown()),
  created_at: z.string(),
  n_trajectories: z.int().nullable(),
  n_sft_rows: z.int().nullable(),
  /** Each file's SHA-256, by which we know that no other program has saved over it. */
  files: z.record(z.string(), z.string()),
});
type Metadata = z.output<typeof metadataSchema>;

/** Unlike `existsSync`, this counts a broken link. */
const isTaken = (path: string) => Boolean(lstatSync(path, { throwIfNoEntry: false }));

/** The metadata of the adapter that we left here, if any. Throws if another's is in the way. */
async function ourAdapterIn(folder: string): Promise<Metadata | undefined> {
  const ours = await readJson(join(folder, METADATA), metadataSchema).catch(() => undefined);
  const foreign = !ours && isTaken(join(folder, METADATA)) ? [METADATA] : [];
  for (const name of ADAPTER_FILES.filter((name) => isTaken(join(folder, name)))) {
    const isOurs = ours?.files[name] &&
      ours.files[name] === await sha256Of(join(folder, name)).catch(() => "");
    if (!isOurs) foreign.push(name);
  }
  if (!foreign.length) return ours;
  throw new TooltutorError(
    `${folder} holds ${foreign.join(", ")}, which this Tooltutor did not write, or which changed ` +
      "since. Nothing was overwritten. Move what is there, or choose another folder.",
  );
}

function unusable(folder: string, error: unknown): TooltutorError {
  if (error instanceof TooltutorError) return error;
  return new TooltutorError(
    `An adapter can't be saved in ${folder}: ${messageOf(error)}. Choose a folder that you can ` +
      "write to.",
  );
}

/** Throws what saving to `folder` would, and leaves nothing behind. */
export async function checkAdapterFolder(folder: string): Promise<void> {
  try {
    let nearest = resolve(folder);
    while (!existsSync(nearest) && !isTaken(nearest)) nearest = dirname(nearest);
    if (!(await stat(nearest)).isDirectory()) throw new Error(`${nearest} is a file`);
    await using _probe = await scratchFolder(nearest);
    await ourAdapterIn(folder);
  } catch (error) {
    throw unusable(folder, error);
  }
}

async function metadataOf(job: Job, files: Metadata["files"]): Promise<Metadata> {
  const request = await readRequest(job.folder);
  return {
    format: 1,
    tooltutor_version: denoConfig.version,
    job: job.id,
    base_model: job.spec.model.id,
    base_revision: job.spec.model.revision,
    data_path: request?.data_path ?? null,
    training_config: request?.training_config ?? job.spec.settings,
    created_at: (await stat(job.adapter)).mtime.toISOString(),
    n_trajectories: request?.n_trajectories ?? null,
    n_sft_rows: request?.n_sft_rows ?? null,
    files,
  };
}

async function replaceAdapter(job: Job, folder: string): Promise<void> {
  await mkdir(folder, { recursive: true });
  // The lock is on the folder itself, so that no lock file is left among the user's.
  using lock = await Deno.open(folder);
  await lock.lock(true);
  const old = await ourAdapterIn(folder);
  await using draft = await scratchFolder(folder);
  const names = (await readdir(job.adapter)).filter((name) => ADAPTER_FILES.includes(name));
  const files: Metadata["files"] = {};
  for (const name of names) {
    await copyFile(join(job.adapter, name), join(draft.path, name));
    files[name] = await sha256Of(join(draft.path, name));
  }
  await writeJson(join(draft.path, METADATA), await metadataOf(job, files));

  // Wherever this is killed, the metadata covers the files, and two jobs' files are never mixed.
  for (const name of ADAPTER_FILES) await rm(join(folder, name), { force: true });
  await copyThreshold(job, folder);
  for (const name of [METADATA, ...names.filter((name) => name !== CONFIG), CONFIG]) {
    await rename(join(draft.path, name), join(folder, name));
  }
  if (old && old.job !== job.id) {
    await announce(`The adapter of job ${job.id} replaced that of job ${old.job} in ${folder}.`);
  }
}

export async function saveAdapter(job: Job, folder: string): Promise<void> {
  if (!existsSync(job.adapter)) {
    const { state } = await job.status();
    throw new TooltutorError(
      `Job ${job.id} has no adapter to save: its state is "${state}". Train it to its end first.`,
    );
  }
  await checkAdapterFolder(folder);
  await replaceAdapter(job, folder).catch((error) => Promise.reject(unusable(folder, error)));
}

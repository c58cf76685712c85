import { existsSync } from "node:fs";
import { copyFile, mkdir, stat } from "node:fs/promises";
import { basename, join } from "node:path";
import { z } from "zod";
import denoConfig from "../../deno.json" with { type: "json" };
import { sha256Of } from "../base/digest.ts";
import { readJson, writeJson } from "../base/files.ts";
import { checkOutput, isUncheckedOutput, removeOutput, writeOutput } from "../config/outputs.ts";
import { announce } from "../display/output.ts";
import { ADAPTER_CONFIG, ADAPTER_WEIGHTS, FILES } from "./folder.ts";
import { readRequest, requestSchema, type StoredJob } from "./records.ts";

const METADATA = "metadata.json";
/** These come from the job's folder. By the origin, evaluation leaves out what was trained on. */
const OF_THE_JOB = [FILES.threshold, FILES.origin];
/**
 * The files that we write, and any that a loader would read along with them. The config is removed
 * first and written last, since nothing loads a half-written folder that lacks it.
 */
const ADAPTER_FILES = [
  ADAPTER_CONFIG,
  ADAPTER_WEIGHTS,
  "adapter_model.bin",
  "tokenizer.json",
  "tokenizer_config.json",
  "chat_template.jinja",
  "special_tokens_map.json",
  "added_tokens.json",
  ...OF_THE_JOB,
];

const metadataSchema = requestSchema.extend({
  tooltutor_version: z.string(),
  job: z.string(),
  base_model: z.string(),
  base_revision: z.string(),
  created_at: z.string(),
  /** Each file's SHA-256, which shows whether another program has saved over it. */
  files: z.record(z.string(), z.string()),
});
type Metadata = z.output<typeof metadataSchema>;

/** Undefined unless `saveAdapter` wrote to this folder. */
export function readMetadata(folder: string): Promise<Metadata | undefined> {
  return readJson(join(folder, METADATA), metadataSchema).catch(() => undefined);
}

/** Throws the error that saving to `folder` would. `inputs` are what the training reads. */
export async function checkAdapterFolder(folder: string, inputs: string[] = []): Promise<void> {
  const keepsCopy = await isUncheckedOutput(join(folder, METADATA), metadataSchema, "train");
  for (const name of [METADATA, ...ADAPTER_FILES]) {
    await checkOutput(join(folder, name), "train", { inputs, keepsCopy });
  }
}

async function metadataOf(job: StoredJob, files: Metadata["files"]): Promise<Metadata> {
  return {
    ...await readRequest(job.folder),
    tooltutor_version: denoConfig.version,
    job: job.id,
    base_model: job.spec.model.id,
    base_revision: job.spec.model.revision,
    created_at: (await stat(job.adapter)).mtime.toISOString(),
    files,
  };
}

export async function saveAdapter(job: StoredJob, folder: string): Promise<void> {
  await checkAdapterFolder(folder, [job.folder]);
  await mkdir(folder, { recursive: true });
  // The lock is on the folder itself, so that no lock file is left among the user's.
  using lock = await Deno.open(folder);
  await lock.lock(true);
  const old = await readMetadata(folder);
  const sources = ADAPTER_FILES
    .map((name) => join(OF_THE_JOB.includes(name) ? job.folder : job.adapter, name))
    .filter(existsSync);
  const files: Metadata["files"] = {};
  for (const source of sources) files[basename(source)] = await sha256Of(source);
  const metadata = await metadataOf(job, files);

  // All the old files go first, so that a kill never leaves two jobs' files mixed.
  for (const name of ADAPTER_FILES) await removeOutput(join(folder, name), "train");
  await writeOutput(join(folder, METADATA), "train", (draft) => writeJson(draft, metadata));
  for (const source of sources.toReversed()) {
    await writeOutput(join(folder, basename(source)), "train", (draft) => copyFile(source, draft));
  }
  if (old && old.job !== job.id) {
    await announce(`The adapter of job ${job.id} replaced that of job ${old.job} in ${folder}.`);
  }
}

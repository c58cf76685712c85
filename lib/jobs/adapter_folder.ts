import { existsSync, lstatSync } from "node:fs";
import { copyFile, mkdir, readdir, rename, rm, stat } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { z } from "zod";
import denoConfig from "../../deno.json" with { type: "json" };
import { sha256Of } from "../base/digest.ts";
import { messageOf, TooltutorError } from "../base/errors.ts";
import { readJson, scratchFolder, writeJson } from "../base/files.ts";
import { announce } from "../display/output.ts";
import { ADAPTER_CONFIG, ADAPTER_WEIGHTS } from "./folder.ts";
import { readRequest, requestSchema, type StoredJob } from "./records.ts";
import { copyThreshold } from "./threshold_file.ts";

const METADATA = "metadata.json";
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

/** Unlike `existsSync`, this counts a broken link. */
const isTaken = (path: string) => Boolean(lstatSync(path, { throwIfNoEntry: false }));

/** The metadata of an adapter that we saved here. Throws if saving would overwrite other files. */
async function ourAdapterIn(folder: string): Promise<Metadata | undefined> {
  const ours = await readMetadata(folder);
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

/** Throws the error that saving to `folder` would, without changing anything. */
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

async function replaceAdapter(job: StoredJob, folder: string): Promise<void> {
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

  // The order matters. If this is killed at any point, the metadata still lists every file that
  // is there, and two jobs' files are never mixed.
  for (const name of ADAPTER_FILES) await rm(join(folder, name), { force: true });
  await copyThreshold(job, folder);
  for (
    const name of [
      METADATA,
      ...names.filter((name) => name !== ADAPTER_CONFIG),
      ADAPTER_CONFIG,
    ]
  ) {
    await rename(join(draft.path, name), join(folder, name));
  }
  if (old && old.job !== job.id) {
    await announce(`The adapter of job ${job.id} replaced that of job ${old.job} in ${folder}.`);
  }
}

export async function saveAdapter(job: StoredJob, folder: string): Promise<void> {
  await checkAdapterFolder(folder);
  await replaceAdapter(job, folder).catch((error) => Promise.reject(unusable(folder, error)));
}

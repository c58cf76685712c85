import { createWriteStream, existsSync } from "node:fs";
import { appendFile, cp, mkdir, readFile, rename, rm } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { crc32 } from "node:zlib";
import { z } from "zod";
import { messageOf, TooltutorError } from "../base/errors.ts";
import { readJson, writeJson, writeWhole } from "../base/files.ts";
import { scratchFolder } from "../base/scratch.ts";
import {
  ADAPTER_CONFIG,
  ADAPTER_WEIGHTS,
  BEST_FILE,
  checkpointsOf,
  checkpointStep,
  FILES,
} from "../jobs/folder.ts";
import { isJobId } from "../jobs/identity.ts";
import { jobSpecSchema } from "../jobs/records.ts";
import { loraLayers, tensorShapes } from "../jobs/safetensors.ts";
import { type Entry, openArchive } from "./archive.ts";

/** Only tensors and logs: a config or a template from another machine could name code to run. */
const ALLOWED = [
  /^(result\.json|events\.jsonl|replies\.json|worker\.log)$/,
  /^adapter\/adapter_model\.safetensors$/,
  /^checkpoints\/step-\d{7}\/((adapter|best|optimizer)\.safetensors|state\.json)$/,
];
const DESKTOP_FILES = /(^|\/)(__MACOSX\/|\.DS_Store$|\._|Thumbs\.db$|desktop\.ini$)/;
const ADAPTER = `${FILES.adapter}/${ADAPTER_WEIGHTS}`;
const MAX_FILES = 100;
const MAX_TEXT_BYTES = 100e6;
/** Tensors hardly compress, so an archive that grows more than this is not ours. */
const MAX_GROWTH = 10;
const KEPT_CHECKPOINTS = 2;

export const resultSchema = z.object({
  format: z.literal(1),
  job: z.string().refine(isJobId),
});

/** An archive from another machine, checked and unpacked into a temporary folder. */
export interface Result extends AsyncDisposable {
  source: string;
  path: string;
  job: string;
}

function refusal(source: string, error: unknown): TooltutorError {
  return new TooltutorError(
    `${source} was not imported: ${messageOf(error)}. Nothing was changed. Import the archive ` +
      "that the job wrote, and download it again if it may be damaged.",
  );
}

/** If a browser unpacked the archive and the user zipped it again, it has extra entries. */
function checkedEntries(all: Entry[], archiveSize: number): Entry[] {
  if (all.length > MAX_FILES) throw new Error(`it holds over ${MAX_FILES} files`);
  const kept = all.filter(({ name }) => !DESKTOP_FILES.test(name));
  if (kept.some(({ name }) => basename(name) === "bundle.json")) {
    throw new Error("it is the bundle that goes out, not the result that comes back");
  }
  const top = kept.find(({ name }) => basename(name) === "result.json")?.name.slice(0, -11);
  if (top === undefined) throw new Error("it has no result.json");
  const entries = kept.map((entry) => {
    const name = entry.name.startsWith(top) ? entry.name.slice(top.length) : "";
    if (!entry.isFile || !ALLOWED.some((pattern) => pattern.test(name))) {
      throw new Error(`it holds ${JSON.stringify(entry.name)}, which no job writes`);
    }
    if (!name.endsWith(".safetensors") && entry.size > MAX_TEXT_BYTES) {
      throw new Error(`${name} is over the limit of ${MAX_TEXT_BYTES / 1e6} MB`);
    }
    return { ...entry, name };
  });
  const unpacked = entries.reduce((sum, { size }) => sum + size, 0);
  if (unpacked > MAX_TEXT_BYTES + MAX_GROWTH * archiveSize) {
    throw new Error(`it would unpack to over ${MAX_GROWTH} times its size`);
  }
  return entries;
}

async function unpack(entry: Entry, folder: string): Promise<void> {
  const target = join(folder, entry.name);
  await mkdir(dirname(target), { recursive: true });
  let checksum = 0;
  await pipeline(await entry.open(), async function* (chunks) {
    for await (const chunk of chunks) {
      checksum = crc32(chunk, checksum);
      yield chunk;
    }
  }, createWriteStream(target, { flags: "wx" }));
  if (checksum !== (entry.checksum ?? checksum)) throw new Error(`${entry.name} is damaged`);
}

export async function openResult(source: string, scratchParent: string): Promise<Result> {
  if (!existsSync(source)) throw new TooltutorError(`There is no ${source}. Check the path.`);
  const scratch = await scratchFolder(scratchParent);
  try {
    using archive = await openArchive(source, MAX_FILES);
    for (const entry of checkedEntries(archive.entries, archive.size)) {
      await unpack(entry, scratch.path);
    }
    const text = await readFile(join(scratch.path, "result.json"), "utf8");
    const { data } = resultSchema.safeParse(JSON.parse(text));
    if (!data) throw new Error("its result.json is damaged, or from a newer Tooltutor");
    if (!existsSync(join(scratch.path, FILES.events))) throw new Error("it has no events.jsonl");
    return { ...scratch, source, job: data.job };
  } catch (error) {
    await scratch[Symbol.asyncDispose]();
    throw refusal(source, error);
  }
}

async function takeAdapter(result: Result, folder: string): Promise<void> {
  const { model, settings } = await readJson(join(folder, FILES.spec), jobSpecSchema);
  const layers = await loraLayers(join(result.path, ADAPTER), settings.lora_r);
  await writeWhole(join(folder, FILES.adapter), async (draft) => {
    await cp(join(folder, FILES.tokenizer), draft, { recursive: true });
    await rename(join(result.path, ADAPTER), join(draft, basename(ADAPTER)));
    await writeJson(join(draft, ADAPTER_CONFIG), {
      peft_type: "LORA",
      task_type: "CAUSAL_LM",
      base_model_name_or_path: model.id,
      r: settings.lora_r,
      lora_alpha: settings.lora_alpha,
      lora_dropout: settings.lora_dropout,
      target_modules: layers,
      inference_mode: true,
    });
  });
  await rm(join(folder, FILES.checkpoints), { recursive: true, force: true });
}

async function takeCheckpoint(result: Result, folder: string): Promise<void> {
  const name = checkpointsOf(result.path).at(-1)!;
  const { settings } = await readJson(join(folder, FILES.spec), jobSpecSchema);
  const source = join(result.path, FILES.checkpoints, name);
  await loraLayers(join(source, "adapter.safetensors"), settings.lora_r);
  await tensorShapes(join(source, "optimizer.safetensors"));
  const { step, best } = JSON.parse(await readFile(join(source, "state.json"), "utf8"));
  if (best) await loraLayers(join(source, BEST_FILE), settings.lora_r);
  if (step !== checkpointStep(result.path)) throw new Error(`${name} holds another step`);
  await writeWhole(join(folder, FILES.checkpoints, name), (draft) => rename(source, draft));
  for (const old of checkpointsOf(folder).slice(0, -KEPT_CHECKPOINTS)) {
    await rm(join(folder, FILES.checkpoints, old), { recursive: true });
  }
}

/** Moves the adapter or checkpoint into the job's folder, unless the job is already further on. */
export async function takeTensors(
  result: Result,
  folder: string,
): Promise<"adapter" | "checkpoint" | undefined> {
  try {
    if (result.job !== basename(folder)) throw new Error(`it belongs to job ${result.job}`);
    if (existsSync(join(folder, FILES.adapter))) return;
    if (existsSync(join(result.path, ADAPTER))) {
      await takeAdapter(result, folder);
      return "adapter";
    }
    if (checkpointStep(result.path) <= checkpointStep(folder)) return;
    await takeCheckpoint(result, folder);
    return "checkpoint";
  } catch (error) {
    throw error instanceof TooltutorError ? error : refusal(result.source, error);
  }
}

/** Moves these of the result's files into the job's folder, where it has them. */
export async function takeFiles(result: Result, folder: string, names: string[]): Promise<void> {
  for (const name of names.filter((name) => existsSync(join(result.path, name)))) {
    const [from, to] = [result.path, folder].map((parent) => join(parent, name));
    // The result's event log includes earlier runs, but its worker log doesn't, so append that.
    await (name === FILES.workerLog ? appendFile(to, await readFile(from)) : rename(from, to));
  }
}

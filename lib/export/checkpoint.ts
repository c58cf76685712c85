/** The merged model as a plain transformers folder, which is what vLLM and the Hub take. */
import { constants, copyFile } from "node:fs/promises";
import { isAbsolute, join } from "node:path";
import { z } from "zod";
import { readJson, writeJson } from "../base/files.ts";
import { loadModel } from "../models/spec.ts";
import { workerFilesIn } from "../runtime/hub.ts";
import { type ExportSettings, type Format, type Runner, runnerOf } from "./format.ts";

const ROWS_AT_ONCE = 16;
const GENERATION_FILE = "generation_config.json";
const tokenIds = z.union([z.int(), z.array(z.int())]).nullish();
const tokenIdsSchema = z.object({
  bos_token_id: tokenIds,
  eos_token_id: tokenIds,
  pad_token_id: tokenIds,
});
const configSchema = z.object({ dtype: z.string().optional() });

/** transformers records the local paths of a model's files, which must not be published. */
export async function dropPaths(file: string): Promise<void> {
  const settings = Object.entries(await readJson(file, z.looseObject({})));
  const kept = settings.filter(([key, value]) =>
    !/name_or_path$/.test(key) && !(typeof value === "string" && isAbsolute(value))
  );
  await writeJson(file, Object.fromEntries(kept));
}

/**
 * Keeps only the base model's token ids, so that an export decodes greedily, as it was evaluated.
 * A repetition penalty would punish copying an argument from the question.
 */
export async function writeGreedyConfig(
  merged: string,
  folder: string,
  { tokenizer }: ExportSettings,
): Promise<void> {
  const ids = await readJson(join(merged, GENERATION_FILE), tokenIdsSchema);
  ids.eos_token_id = [...new Set([tokenizer.endToken.id, ids.eos_token_id ?? []].flat())];
  // transformers goes by do_sample, and vLLM and llama.cpp by the temperature.
  await writeJson(join(folder, GENERATION_FILE), { ...ids, do_sample: false, temperature: 0 });
}

/** Runs the model in the precision that it was saved in, if the device supports that. */
export async function openInWorker(folder: string, { device }: ExportSettings): Promise<Runner> {
  const { dtype } = await readJson(join(folder, "config.json"), configSchema);
  const model = await loadModel(`hf:${folder}`, { device, bf16: dtype === "bfloat16" });
  return { ...runnerOf(model, "Tooltutor's worker"), rowsAtOnce: ROWS_AT_ONCE };
}

export const checkpoint: Omit<Format, "usage"> = {
  precisions: ["merged"],

  async write(merged, draft, settings) {
    for (const name of await workerFilesIn(merged)) {
      await copyFile(join(merged, name), join(draft, name), constants.COPYFILE_FICLONE);
      if (name.endsWith("config.json")) await dropPaths(join(draft, name));
    }
    await writeGreedyConfig(merged, draft, settings);
  },

  open: openInWorker,
};

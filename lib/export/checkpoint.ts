/** The merged model as a plain transformers folder, which is what vLLM and the Hub take. */
import { constants, copyFile } from "node:fs/promises";
import { isAbsolute, join } from "node:path";
import { z } from "zod";
import { readJson, writeJson } from "../base/files.ts";
import { loadModel } from "../models/spec.ts";
import { workerFilesIn } from "../runtime/hub.ts";
import { type ExportSettings, type Format, type Runner, runnerOf } from "./format.ts";

const ROWS_AT_ONCE = 16;
const configSchema = z.object({ dtype: z.string().optional() });

/** transformers records the local paths of a model's files, which must not be published. */
async function dropPaths(file: string): Promise<void> {
  const settings = Object.entries(await readJson(file, z.looseObject({})));
  const kept = settings.filter(([key, value]) =>
    !/name_or_path$/.test(key) && !(typeof value === "string" && isAbsolute(value))
  );
  await writeJson(file, Object.fromEntries(kept));
}

/** Runs the model in the precision that it was saved in, if the device supports that. */
export async function openInWorker(folder: string, { device }: ExportSettings): Promise<Runner> {
  const { dtype } = await readJson(join(folder, "config.json"), configSchema);
  const model = await loadModel(`hf:${folder}`, { device, bf16: dtype === "bfloat16" });
  return { ...runnerOf(model, "Tooltutor's worker"), rowsAtOnce: ROWS_AT_ONCE };
}

export const checkpoint: Omit<Format, "usage"> = {
  precisions: ["merged"],

  async write(merged, draft) {
    for (const name of await workerFilesIn(merged)) {
      await copyFile(join(merged, name), join(draft, name), constants.COPYFILE_FICLONE);
      if (name.endsWith("config.json")) await dropPaths(join(draft, name));
    }
  },

  open: openInWorker,
};

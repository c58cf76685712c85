/** Loads a model's files into a Python worker. */
import { join } from "node:path";
import { z } from "zod";
import { readJson } from "../../base/files.ts";
import type { Tuning } from "../../jobs/records.ts";
import type { ModelHost } from "../../launchers/model_host.ts";
import { Worker } from "../../runtime/worker.ts";
import { readTokenizer } from "../../tokenize/files.ts";
import { workerEngine } from "./engine.ts";
import { LocalModel } from "./local.ts";
import type { PromptLimit } from "./prompt_limit.ts";

export interface ModelLocation {
  /** Where `weights` and `adapter` are, if not on this machine. */
  host?: ModelHost;
  weights: string;
  adapter?: string;
  /** Always on this machine. */
  tokenizerFolder: string;
  tuning?: Tuning;
}

export interface LoadSettings {
  device: string;
  bf16: boolean;
  four_bit: boolean;
  today: string | null;
  limit: PromptLimit;
}

const contextSchema = z.object({ max_position_embeddings: z.int().default(Infinity) });

/** The limit of the model in `folder`, by its own config. */
export async function contextLimit(folder: string): Promise<PromptLimit> {
  const config = await readJson(join(folder, "config.json"), contextSchema);
  return { tokens: config.max_position_embeddings, isSetting: false };
}

export async function loadInWorker(
  name: string,
  { tuning, host, tokenizerFolder, ...files }: ModelLocation,
  { today, limit, ...settings }: LoadSettings,
): Promise<LocalModel> {
  const tokenizer = await readTokenizer(tokenizerFolder, today);
  const worker = await (host?.startWorker() ?? Worker.start());
  try {
    await worker.callUntilStopped("load", { ...files, ...settings }, z.null());
  } catch (error) {
    await worker[Symbol.asyncDispose]();
    throw error;
  }
  return new LocalModel(name, tokenizer, tuning, workerEngine(worker), limit);
}

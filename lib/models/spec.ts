/** A spec names a model that needs no project: `hf:`, `onnx:`, or one behind a web API. */
import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { z } from "zod";
import { TooltutorError } from "../base/errors.ts";
import { readJson } from "../base/files.ts";
import type { Config } from "../config/schema.ts";
import { protectKernelFromStop } from "../display/interrupt.ts";
import { ADAPTER_CONFIG, ADAPTER_WEIGHTS, FILES } from "../jobs/folder.ts";
import { fetchModel, lastPush } from "../runtime/hub.ts";
import {
  HOSTED_PREFIXES,
  type HostedModel,
  type HostedOptions,
  openHosted,
} from "./hosted/hosted.ts";
import { contextLimit, loadInWorker } from "./local/checkpoint.ts";
import type { LocalModel } from "./local/local.ts";
import { openOnnx } from "./local/onnx.ts";

export interface LoadModelOptions
  extends HostedOptions, Partial<Pick<Config["training"], "device" | "bf16">> {}

const CHECKPOINT = /^hf:(?<base>.+?)(\+lora:(?<adapter>.*))?$/s;

export const isHosted = (spec: string): boolean =>
  HOSTED_PREFIXES.some((prefix) => spec.startsWith(prefix));
export const isSpec = (name: string): boolean => isHosted(name) || /^(hf|onnx):./s.test(name);

function adapterFolder(path: string): string {
  const files = [ADAPTER_CONFIG, ADAPTER_WEIGHTS];
  const missing = files.filter((name) => !existsSync(join(path, name)));
  if (!missing.length) return resolve(path);
  throw new TooltutorError(
    `"${path}" has no ${missing.join(" and no ")}. After +lora: comes the folder of a PEFT ` +
      "adapter, such as outputs/jobs/JOB/adapter.",
  );
}

/** A QLoRA adapter fits only the rounded weights that it was trained on. */
async function wasTrainedIn4Bits(adapter: string): Promise<boolean> {
  const fourBit = z.object({ load_in_4bit: z.literal(true) });
  const records = await Promise.allSettled([
    readJson(join(adapter, "..", FILES.spec), z.object({ settings: fourBit })),
    readJson(join(adapter, "metadata.json"), z.object({ training_config: fourBit })),
  ]);
  return records.some(({ status }) => status === "fulfilled");
}

async function loadCheckpoint(spec: string, options: LoadModelOptions): Promise<LocalModel> {
  const { device = "auto", bf16 = true } = options;
  const named = spec.match(CHECKPOINT)!.groups!;
  const adapter = named.adapter === undefined ? undefined : adapterFolder(named.adapter);
  // An adapter fits only the weights that it was trained on, so its base doesn't follow a push.
  const revision = adapter ? undefined : await lastPush(named.base);
  const { folder: weights } = await fetchModel(named.base, { revision });
  // An adapter was trained on the template that is saved with it.
  const tokenizerFolder = adapter && existsSync(join(adapter, "tokenizer.json"))
    ? adapter
    : weights;
  const four_bit = adapter !== undefined && await wasTrainedIn4Bits(adapter);
  const settings = { device, bf16, four_bit, today: null, limit: await contextLimit(weights) };
  return loadInWorker(spec, { weights, adapter, tokenizerFolder }, settings);
}

/** Opens a model by its spec, such as `hf:HuggingFaceTB/SmolLM2-360M-Instruct` or `openai:MODEL`. */
export function loadModel(
  spec: `${"hf" | "onnx"}:${string}`,
  options?: LoadModelOptions,
): Promise<LocalModel>;
export function loadModel(
  spec: string,
  options?: LoadModelOptions,
): Promise<LocalModel | HostedModel>;
export async function loadModel(
  spec: string,
  options: LoadModelOptions = {},
): Promise<LocalModel | HostedModel> {
  protectKernelFromStop();
  if (CHECKPOINT.test(spec)) return await loadCheckpoint(spec, options);
  if (spec.startsWith("onnx:")) return await openOnnx(spec.slice("onnx:".length));
  if (isHosted(spec)) return await openHosted(spec, options);
  throw new TooltutorError(
    `"${spec}" is not a model's spec. Write hf:ID_OR_PATH, hf:BASE+lora:ADAPTER, onnx:FOLDER, ` +
      "hf-api:MODEL, openai:MODEL or anthropic:MODEL.",
  );
}

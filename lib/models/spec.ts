import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { TooltutorError } from "../base/errors.ts";
import type { Config } from "../config/schema.ts";
import { protectKernelFromStop } from "../display/interrupt.ts";
import { fetchModel } from "../runtime/hub.ts";
import { HOSTED_PREFIXES, type HostedModel, openHosted } from "./hosted/hosted.ts";
import { LocalModel } from "./local/local.ts";
import { openOnnx } from "./local/onnx.ts";
import { contextLimit } from "./local/prompt_limit.ts";

export interface LoadModelOptions extends Partial<Pick<Config["training"], "device" | "bf16">> {
  /** Where keys are looked for after the environment: `.env` by default. */
  envFile?: string;
}

const LOCAL = /^hf:(?<base>.+?)(\+lora:(?<adapter>.*))?$/s;

function adapterFolder(path: string): string {
  const files = ["adapter_config.json", "adapter_model.safetensors"];
  const missing = files.filter((name) => !existsSync(join(path, name)));
  if (!missing.length) return resolve(path);
  throw new TooltutorError(
    `"${path}" has no ${missing.join(" and no ")}. After +lora: comes the folder of a PEFT ` +
      "adapter, such as outputs/jobs/JOB/adapter.",
  );
}

async function loadLocal(spec: string, options: LoadModelOptions): Promise<LocalModel> {
  const { device = "auto", bf16 = true } = options;
  const named = spec.match(LOCAL)!.groups!;
  const adapter = named.adapter === undefined ? undefined : adapterFolder(named.adapter);
  const { folder: weights } = await fetchModel(named.base);
  // An adapter was trained on the template that is saved with it.
  const tokenizerFolder = adapter && existsSync(join(adapter, "tokenizer.json"))
    ? adapter
    : weights;
  const limit = await contextLimit(weights);
  const settings = { device, bf16, four_bit: false, today: null, limit };
  return LocalModel.load(spec, { weights, adapter, tokenizerFolder }, settings);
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
  if (LOCAL.test(spec)) return await loadLocal(spec, options);
  if (spec.startsWith("onnx:")) return await openOnnx(spec.slice("onnx:".length));
  if (HOSTED_PREFIXES.some((prefix) => spec.startsWith(prefix))) return openHosted(spec, options);
  throw new TooltutorError(
    `"${spec}" is not a model's spec. Write hf:ID_OR_PATH, hf:BASE+lora:ADAPTER, onnx:FOLDER, ` +
      "hf-api:MODEL, openai:MODEL or anthropic:MODEL.",
  );
}

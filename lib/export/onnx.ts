/** ONNX, in the folder layout that transformers.js loads. */
import { existsSync } from "node:fs";
import { copyFile, mkdir } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { MANIFEST_FILE } from "../app/manifest.ts";
import { TooltutorError } from "../base/errors.ts";
import { packagePath, readJson, writeJson, writeText } from "../base/files.ts";
import { Progress } from "../display/progress.ts";
import { THRESHOLD_FILE } from "../jobs/threshold_file.ts";
import { loadModel } from "../models/spec.ts";
import { ensureSeparatePython } from "../runtime/python.ts";
import { saveTokenizer } from "../tokenize/files.ts";
import type { ChatTokenizer } from "../tokenize/tokenizer.ts";
import { RECORD_FILE, recordSchema } from "../trainer/merge.ts";
import { CALL_TYPES_FILE, callTypes } from "./call_types.ts";
import { dropPaths, writeGreedyConfig } from "./checkpoint.ts";
import { type ExportSettings, type Format, runnerOf } from "./format.ts";
import { withoutPath } from "./record.ts";
import { runStep } from "./step.ts";

/** For each precision of transformers.js: the converter's name for it, and the file it loads. */
const PRECISIONS: Record<string, { built: string; file: string }> = {
  q8: { built: "int8", file: "model_quantized.onnx" },
  fp32: { built: "fp32", file: "model.onnx" },
  q4: { built: "int4", file: "model_q4.onnx" },
};

/** The converter takes more, but only these have had their logits compared with transformers'. */
export const ONNX_ARCHITECTURES = ["llama", "qwen2", "qwen3"];
/** The converter silently ignores any other RoPE type in a Llama, and writes a wrong model. */
const ROPE_TYPES = ["default", "llama3"];

const configSchema = z.looseObject({
  model_type: z.string(),
  rope_parameters: z.looseObject({ rope_type: z.string().optional() }).nullish(),
});

function checkSupported({ model_type, rope_parameters }: z.output<typeof configSchema>): void {
  const kinds = [
    ["architecture", model_type, ONNX_ARCHITECTURES],
    ["RoPE type", rope_parameters?.rope_type ?? "default", ROPE_TYPES],
  ] as const;
  for (const [what, found, known] of kinds) {
    if (known.includes(found)) continue;
    throw new TooltutorError(
      `This model's ${what} is ${found}, and ONNX export takes only ${known.join(", ")}. ` +
        "Choose another format.",
    );
  }
}

async function convert(merged: string, draft: string, { precision, signal }: ExportSettings) {
  const { built, file } = PRECISIONS[precision];
  const python = await ensureSeparatePython("onnx", "kernels/export/onnx_requirements.txt");
  await using bar = new Progress("Converting to ONNX", 1);
  bar.update(0);
  await mkdir(join(draft, "onnx"));
  const script = packagePath("kernels/export/to_onnx.py");
  const command = [python, script, merged, join(draft, "onnx", file), built];
  await runStep("The ONNX converter", command, signal);
  bar.update(1);
}

/** transformers.js reads a template only from tokenizer_config.json. */
async function writeTokenizer(tokenizer: ChatTokenizer, draft: string): Promise<void> {
  await saveTokenizer(tokenizer, draft);
  const path = join(draft, "tokenizer_config.json");
  const settings = await readJson(path, z.looseObject({}));
  await writeJson(path, { ...settings, chat_template: tokenizer.template.source });
}

/** Evaluation needs their digests of questions, to leave out the rows that the model has met. */
async function copyRecords(merged: string, draft: string): Promise<void> {
  if (existsSync(join(merged, RECORD_FILE))) {
    const record = await readJson(join(merged, RECORD_FILE), recordSchema);
    await writeJson(join(draft, RECORD_FILE), { ...record, model: withoutPath(record.model) });
  }
  if (existsSync(join(merged, THRESHOLD_FILE))) {
    await copyFile(join(merged, THRESHOLD_FILE), join(draft, THRESHOLD_FILE));
  }
}

export const onnx: Format = {
  precisions: Object.keys(PRECISIONS) as [string, ...string[]],
  fullPrecision: "fp32",

  async write(merged, draft, settings) {
    const { precision, tokenizer } = settings;
    const config = await readJson(join(merged, "config.json"), configSchema);
    checkSupported(config);
    const manifest = await settings.manifest();
    await convert(merged, draft, settings);
    await writeJson(join(draft, "config.json"), {
      ...config,
      "transformers.js_config": { dtype: precision, use_external_data_format: true },
    });
    await writeTokenizer(tokenizer, draft);
    for (const file of ["config.json", "tokenizer_config.json"]) await dropPaths(join(draft, file));
    await writeGreedyConfig(merged, draft, settings);
    await writeJson(join(draft, MANIFEST_FILE), manifest);
    await writeText(join(draft, CALL_TYPES_FILE), await callTypes(manifest.tools));
    await copyRecords(merged, draft);
  },

  async open(folder) {
    const model = await loadModel(`onnx:${folder}`);
    const { env } = await import("@huggingface/transformers");
    return runnerOf(model, `transformers.js ${env.version}`);
  },

  usage: (folder) => [
    `In Tooltutor: await loadModel(${JSON.stringify(`onnx:${folder}`)})`,
    `In Node or a browser, with tooltutor/runtime: await load(${JSON.stringify(folder)})`,
  ],
};

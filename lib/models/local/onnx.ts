/** `onnx:FOLDER`: an exported model, which transformers.js runs with no Python. */
import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { z } from "zod";
import { messageOf, TooltutorError } from "../../base/errors.ts";
import { readJson } from "../../base/files.ts";
import { ChatTokenizer } from "../../tokenize/tokenizer.ts";
import { RECORD_FILE, recordSchema } from "../../trainer/merge.ts";
import { LocalModel } from "./local.ts";
import { OnnxEngine } from "./onnx_engine.ts";
import { contextLimit } from "./prompt_limit.ts";

/** Turns off ONNX Runtime's telemetry. */
export const NO_TELEMETRY = { ORT_DISABLE_TELEMETRY: "1" };

function sessionOptions() {
  return {
    intraOpNumThreads: z.coerce.number().int().positive().catch(0)
      .parse(Deno.env.get("OMP_NUM_THREADS")), // 0 is a thread a core
    // Threads that spin while they wait starve each other on a busy machine.
    extra: { session: { intra_op: { allow_spinning: "0" } } },
  };
}

async function openEngine(folder: string): Promise<OnnxEngine> {
  Object.entries(NO_TELEMETRY).forEach(([name, value]) => Deno.env.set(name, value));
  const library = await import("@huggingface/transformers");
  // A relative path could pass for a Hub id.
  const model = await library.AutoModelForCausalLM.from_pretrained(resolve(folder), {
    local_files_only: true,
    session_options: sessionOptions(),
  }).catch((error) => {
    throw new TooltutorError(
      `The ONNX model in ${folder} can't be loaded. Export it again.\n${messageOf(error)}`,
    );
  });
  return new OnnxEngine(library, model);
}

export async function openOnnx(folder: string): Promise<LocalModel> {
  if (!folder || !existsSync(join(folder, "onnx"))) {
    throw new TooltutorError(
      `"${folder}" has no onnx folder in it. After onnx: comes the folder that ` +
        "`tt export --format onnx` wrote.",
    );
  }
  const record = join(folder, RECORD_FILE);
  const tuning = existsSync(record) ? await readJson(record, recordSchema) : undefined;
  const [tokenizer, limit] = [await ChatTokenizer.fromFolder(folder), await contextLimit(folder)];
  return new LocalModel(`onnx:${folder}`, tokenizer, tuning, await openEngine(folder), limit);
}

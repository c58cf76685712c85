/** `onnx:FOLDER`: an exported model, which transformers.js runs with no Python. */
import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { messageOf, TooltutorError } from "../../base/errors.ts";
import { readJson } from "../../base/files.ts";
import { fromFolder, importTransformers } from "../../runtime/onnx.ts";
import { readTokenizer } from "../../tokenize/files.ts";
import { RECORD_FILE, recordSchema } from "../../trainer/merge.ts";
import { contextLimit } from "./checkpoint.ts";
import { LocalModel } from "./local.ts";
import { OnnxEngine } from "./onnx_engine.ts";

async function openEngine(folder: string): Promise<OnnxEngine> {
  const library = await importTransformers();
  // A relative path could pass for a Hub id.
  const model = await library.AutoModelForCausalLM.from_pretrained(resolve(folder), fromFolder())
    .catch((error) => {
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
  const [tokenizer, limit] = [await readTokenizer(folder), await contextLimit(folder)];
  return new LocalModel(`onnx:${folder}`, tokenizer, tuning, await openEngine(folder), limit);
}

/** Builds from an export's files the same `LocalModel` that `onnx:FOLDER` names. */
import { z } from "zod";
import { messageOf, TooltutorError } from "../base/errors.ts";
import { issuesOf } from "../base/json.ts";
import { LocalModel } from "../models/local/local.ts";
import { OnnxEngine } from "../models/local/onnx_engine.ts";
import { importTransformers } from "../runtime/onnx.ts";
import { ChatTokenizer, settingsSchema, vocabularySchema } from "../tokenize/tokenizer.ts";
import type { Folder } from "./folder.ts";
import { type Manifest, MANIFEST_FILE, manifestSchema } from "./manifest.ts";

const savedSettingsSchema = settingsSchema.extend({ chat_template: z.string() });

async function readJson<S extends z.ZodType>(folder: Folder, file: string, schema: S) {
  const text = await folder.read(file).catch((error) => {
    throw new TooltutorError(`${folder.name}/${file} can't be read: ${messageOf(error)}.`);
  });
  if (text === undefined) {
    throw new TooltutorError(
      `${folder.name} has no ${file}. Give the folder that \`tt export --format onnx\` wrote. ` +
        "If an older Tooltutor wrote it, export again.",
    );
  }
  try {
    return schema.parse(JSON.parse(text));
  } catch (error) {
    const cause = error instanceof z.ZodError ? issuesOf(error).join("; ") : messageOf(error);
    throw new TooltutorError(`${folder.name}/${file} is not valid (${cause}). Export again.`);
  }
}

export function readManifest(folder: Folder): Promise<Manifest> {
  return readJson(folder, MANIFEST_FILE, manifestSchema);
}

export async function openModel(folder: Folder): Promise<LocalModel> {
  const library = await importTransformers().catch((cause) => {
    throw new TooltutorError(
      "transformers.js can't be imported. Run `npm install @huggingface/transformers`, or in a " +
        `page with no bundler, name it in the import map.\n${messageOf(cause)}`,
    );
  });
  const [vocabulary, settings] = await Promise.all([
    readJson(folder, "tokenizer.json", vocabularySchema),
    readJson(folder, "tokenizer_config.json", savedSettingsSchema),
  ]);
  const template = settings.chat_template;
  const tokenizer = await ChatTokenizer.from({ vocabulary, settings, template });
  const graph = await folder.loadGraph(library).catch((error) => {
    throw new TooltutorError(
      `The ONNX model in ${folder.name} can't be loaded.\n${messageOf(error)}`,
    );
  });
  const limit = { tokens: graph.config.max_position_embeddings, isSetting: false };
  return new LocalModel(folder.name, tokenizer, undefined, new OnnxEngine(library, graph), limit);
}

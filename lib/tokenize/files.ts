/** Reads a tokenizer from a folder, and writes it to one. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { TooltutorError } from "../base/errors.ts";
import { packagePath, readJson, writeJson, writeText } from "../base/files.ts";
import type { Project } from "../config/project.ts";
import { fetchBaseModel } from "../runtime/hub.ts";
import {
  ChatTokenizer,
  settingsSchema,
  type TokenizerSettings,
  vocabularySchema,
} from "./tokenizer.ts";

/** transformers.js does not read chat_template.jinja. Python prefers it, so we do too. */
async function templateIn(folder: string, settings: TokenizerSettings): Promise<string> {
  const file = join(folder, "chat_template.jinja");
  if (existsSync(file)) return await Deno.readTextFile(file);
  const listed = settings.chat_template;
  if (typeof listed === "string") return listed;
  const named = (name: string) => listed?.find((entry) => entry.name === name)?.template;
  const template = named("tool_use") ?? named("default");
  if (template) return template;
  throw new TooltutorError(`${folder} has no chat template. Use the model's Instruct version.`);
}

export async function readTokenizer(folder: string, today?: string | null): Promise<ChatTokenizer> {
  const vocabulary = await readJson(join(folder, "tokenizer.json"), vocabularySchema);
  const settings = await readJson(join(folder, "tokenizer_config.json"), settingsSchema);
  const template = await templateIn(folder, settings);
  const prelude = await Deno.readTextFile(packagePath("lib/tokenize/tool_aware.jinja"));
  return ChatTokenizer.from({ vocabulary, settings, template, prelude }, today);
}

/** Writes the files that Python's transformers loads, with the template in use. */
export async function saveTokenizer(
  { files, template }: ChatTokenizer,
  folder: string,
): Promise<void> {
  const { chat_template: _, ...settings } = files.settings;
  await writeText(join(folder, "tokenizer.json"), JSON.stringify(files.vocabulary));
  await writeText(join(folder, "chat_template.jinja"), template.source);
  // A model's own tokenizer class may rebuild the pre-tokenizer, and give other ids than those
  // that it was trained on.
  await writeJson(join(folder, "tokenizer_config.json"), {
    ...settings,
    tokenizer_class: "PreTrainedTokenizerFast",
  });
}

/** The base model's tokenizer. This downloads no weights. */
export async function openTokenizer(project: Project): Promise<ChatTokenizer> {
  const { folder } = await fetchBaseModel(project, false);
  return readTokenizer(folder, project.config.project.today);
}

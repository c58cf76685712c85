import { type Command, InvalidArgumentError, Option } from "commander";
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import type { z } from "zod";
import { SETTINGS } from "../config/parse.ts";
import { openProject, type Project } from "../config/project.ts";
import { isModelName, MODEL_FORMS } from "../models/resolve.ts";
import { builtInSpecs, toolSetOf } from "../tools/project.ts";
import { isHubSource } from "../traces/source.ts";
import type { ToolSpec } from "../traces/trace.ts";
import { jsonCommand } from "./json.ts";

const DEFAULT_CONFIG = "config.yaml";

/** For commands that also work outside a project. A config that the user named must exist. */
export async function optionalProject(config: string): Promise<Project | undefined> {
  if (config !== DEFAULT_CONFIG || existsSync(config)) return await openProject({ config });
}

/** The tools for rows that list none: the project's, or outside one the built-in ones. */
export async function defaultToolSpecs(config: string): Promise<ToolSpec[]> {
  const project = await optionalProject(config);
  return project ? (await toolSetOf(project)).specs : builtInSpecs();
}

export function projectCommand(...args: Parameters<typeof jsonCommand>): Command {
  return jsonCommand(...args).option("--config <file>", "the project's config", DEFAULT_CONFIG);
}

/** A flag that overrides a setting, and is checked by that setting's schema. */
export function settingOption(flags: string, key: string): Option {
  const schema = SETTINGS.get(key) as z.ZodDefault<z.ZodType>;
  return new Option(flags, `instead of ${key}`).argParser((typed) => {
    const { success, data } = schema.safeParse(typed);
    if (!success) throw new InvalidArgumentError(`It accepts ${schema.unwrap().description}.`);
    return data;
  });
}

export function modelName(name: string): string {
  if (isModelName(name)) return name;
  throw new InvalidArgumentError(`It accepts ${MODEL_FORMS}.`);
}

/** A path in a flag starts at the current folder, while a setting's may start at the config's. */
export const absolutePath = (path: string): string => isHubSource(path) ? path : resolve(path);

export const upTo = (most: number, least = 1) => (text: string): number => {
  if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
  throw new InvalidArgumentError(`It accepts a whole number from ${least} to ${most}.`);
};

export function cacheOption(): Option {
  return new Option("--cache <on|off>", "use tool.cache_path").choices(["on", "off"]).default("on");
}

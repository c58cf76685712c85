import { homedir } from "node:os";
import { dirname, relative, resolve } from "node:path";
import { TooltutorError } from "../base/errors.ts";
import { isRecord } from "../base/json.ts";
import { protectKernelFromStop } from "../display/interrupt.ts";
import { announce } from "../display/output.ts";
import { table } from "../display/table.ts";
import { type View, Viewable } from "../display/view.ts";
import { keepKeysOutOfGit } from "./gitignore.ts";
import { useKeysIn } from "./keys.ts";
import { isTaken } from "./outputs.ts";
import { readConfig, SETTINGS } from "./parse.ts";
import { type Config, type Section, type Settings, WITHOUT_EFFECT } from "./schema.ts";
import { settingOf } from "./tool_trainer.ts";

/** A path as the user would type it from here. */
export function shortPath(path: string): string {
  const near = relative(Deno.cwd(), path);
  return near.startsWith("..") ? path : near || ".";
}

/** A checked config and the folder that its paths start from. */
export class Project extends Viewable {
  constructor(readonly config: Config, readonly root: string) {
    super();
  }

  /** A path from the config in full. No shell has read it, so `~` is expanded here. */
  absolute(path: string): string {
    return resolve(this.root, path.replace(/^~(?=\/|$)/, homedir));
  }

  /** Resolves a path from the config. An `hf://` name is left as it is. */
  path(path: string): string {
    return path.startsWith("hf://") ? path : shortPath(this.absolute(path));
  }

  output(...parts: string[]): string {
    return this.path(resolve(this.absolute(this.config.project.output_dir), ...parts));
  }

  /** The settings in force: all of them, or one section's. */
  view(section?: Section): View {
    const rows = [...SETTINGS.keys()]
      .filter((key) => !WITHOUT_EFFECT.test(key) && (!section || key.startsWith(`${section}.`)))
      .map((setting) => {
        const value = settingOf(this.config, setting);
        const text = isRecord(value) ? JSON.stringify(value).replaceAll(",", ", ") : String(value);
        return { setting, value: text };
      });
    return table(rows, { limit: Infinity });
  }
}

export interface OpenProjectOptions {
  /** `config.yaml` by default. */
  config?: string;
  /** Settings that override the file's. The file is not changed. */
  overrides?: Settings;
}

export async function openProject(options: OpenProjectOptions = {}): Promise<Project> {
  const { config: source = "config.yaml", overrides } = options;
  protectKernelFromStop();
  if (!isTaken(source)) {
    throw new TooltutorError(
      `There is no ${source}. Name your config with --config, or make a project with \`tt init\`. ` +
        "For the notebooks, start JupyterLab with `tt lab`.",
    );
  }
  useKeysIn(dirname(source));
  const { config, warnings, differences } = await readConfig(source, overrides);
  for (const warning of warnings) await announce(warning);
  if (differences.length) {
    await announce(
      `${source} leaves these to defaults that differ from tool-trainer's: ` +
        `${differences.join("; ")}. Set them, or add the line "version: 1" to accept ours.`,
    );
  }
  const root = resolve(config.project.paths_from === "cwd" ? "." : dirname(source));
  // Keys are read from the project's .env, or from the current folder's.
  for (const folder of new Set([resolve(dirname(source)), Deno.cwd()])) {
    await keepKeysOutOfGit(folder);
  }
  return new Project(config, root);
}

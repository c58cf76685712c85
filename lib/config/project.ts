import { existsSync } from "node:fs";
import { dirname, relative, resolve } from "node:path";
import { protectKernelFromStop } from "../display/interrupt.ts";
import { announce } from "../display/output.ts";
import { table } from "../display/table.ts";
import { type View, Viewable } from "../display/view.ts";
import { TooltutorError } from "./errors.ts";
import { readConfig, SETTINGS } from "./parse.ts";
import { type Config, type Section, type Settings, WITHOUT_EFFECT } from "./schema.ts";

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

  path(path: string): string {
    return shortPath(resolve(this.root, path));
  }

  output(...parts: string[]): string {
    return this.path(resolve(this.root, this.config.project.output_dir, ...parts));
  }

  /** The settings in force: all of them, or one section's. */
  view(section?: Section): View {
    const rows = [...SETTINGS.keys()]
      .filter((key) => !WITHOUT_EFFECT.test(key) && (!section || key.startsWith(`${section}.`)))
      .map((key) => {
        const value = key.split(".").reduce<object>((o, k) => Reflect.get(o, k), this.config);
        return { setting: key, value: String(value) };
      });
    return table(rows, { limit: Infinity });
  }
}

export interface OpenProjectOptions {
  /** `config.yaml` by default. */
  config?: string;
  /** Settings that win over the file's, for this value only. */
  overrides?: Settings;
}

export async function openProject(options: OpenProjectOptions = {}): Promise<Project> {
  const { config: source = "config.yaml", overrides } = options;
  protectKernelFromStop();
  if (!existsSync(source)) {
    throw new TooltutorError(
      `There is no ${source}. Name your config with --config, or make a project with \`tt init\`. ` +
        "For the notebooks, start JupyterLab with `deno task lab`.",
    );
  }
  const { config, warnings } = await readConfig(source, overrides);
  for (const warning of warnings) await announce(warning);
  return new Project(config, resolve(config.project.paths_from === "cwd" ? "." : dirname(source)));
}

import { existsSync } from "node:fs";
import { cp } from "node:fs/promises";
import { join } from "node:path";
import { stringify } from "yaml";
import { TooltutorError } from "./errors.ts";
import { packagePath, writeText, writeWhole } from "./files.ts";
import { parseConfig, readConfig } from "./parse.ts";
import { type PresetName, type Section, SECTIONS, WITHOUT_EFFECT } from "./schema.ts";

export interface InitResult {
  config: string;
  created: string[];
  /** What was there already, and was left alone. */
  kept: string[];
}

/** Only the preset is set, so that changing it changes the rest. */
function configText(preset?: PresetName): string {
  const { config } = parseConfig("", { overrides: { preset } });
  const sections = (Object.keys(SECTIONS) as Section[]).flatMap((section) => {
    const lines = Object.entries(config[section])
      .filter(([key]) => !WITHOUT_EFFECT.test(`${section}.${key}`))
      .map(([key, value]) =>
        key === "paths_from" ? "  paths_from: config\n" : `  # ${stringify({ [key]: value })}`
      );
    return lines.length ? [`${section}:\n${lines.join("")}`] : [];
  });
  return [
    `# The commented values are the ${config.preset} preset's. Remove a "# " to set your own.\n` +
    `version: 1\npreset: ${config.preset} # quick, cpu, t4 or 7b\n`,
    ...sections,
  ].join("\n");
}

/** Makes a project with the starter data. It never overwrites a file. */
export async function initProject(
  { path = ".", preset }: { path?: string; preset?: PresetName } = {},
): Promise<InitResult> {
  const result: InitResult = { config: join(path, "config.yaml"), created: [], kept: [] };
  if (preset && existsSync(result.config)) {
    const { config } = await readConfig(result.config);
    if (config.preset !== preset) {
      throw new TooltutorError(
        `${result.config} exists and has the preset ${config.preset}. Change it to ${preset} ` +
          "there, or choose another --path.",
      );
    }
  }
  const add = async (target: string, write: () => Promise<void>) => {
    if (existsSync(target)) return void result.kept.push(target);
    await write();
    result.created.push(target);
  };
  await add(result.config, () => writeText(result.config, configText(preset)));
  for (const name of ["data/traces.jsonl", "data/corpus", "data/README.md"]) {
    const target = join(path, name);
    const copy = (draft: string) => cp(packagePath(name), draft, { recursive: true });
    await add(target, () => writeWhole(target, copy));
  }
  return result;
}

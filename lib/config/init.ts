import { copyFileSync, existsSync, globSync, readFileSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { stringify } from "yaml";
import { TooltutorError } from "../base/errors.ts";
import { isTable, packagePath, readText, writeText, writeWhole } from "../base/files.ts";
import { addToGitignore } from "./gitignore.ts";
import { backupPath, isTaken } from "./outputs.ts";
import { parseConfig, readConfig } from "./parse.ts";
import type { PresetName, Settings } from "./schema.ts";

export const TEMPLATES = ["starter", "minimal"] as const;
type Template = typeof TEMPLATES[number];
const CORPUS = "data/corpus";
export const EMPTY_SHEET = "examples.csv";
const NOT_FOR_GIT = [".env", "outputs/", ".ipynb_checkpoints/"];

export interface InitOptions {
  path?: string;
  preset?: PresetName;
  /** "starter", the default, has traces and a corpus. "minimal" has a teacher and Tavily. */
  template?: Template;
  force?: boolean;
  /** In place of a template: a project of only a config, which names your own tools and data. */
  own?: OwnFiles;
}

export interface OwnFiles {
  tool: Settings["tool"];
  /** A sheet or a file of traces, as seen from the project's folder. Else an empty sheet is made. */
  examples?: string;
}

export interface InitResult {
  config: string;
  created: string[];
  /** What was there already, and was left alone. */
  kept: string[];
  /** Copies of the files that `force` replaced. */
  backups: string[];
}

/** Settings are written as comments, so that changing the preset still changes their values. */
function configText(chosen?: PresetName): string {
  const { preset, data, training } = parseConfig("", { overrides: { preset: chosen } }).config;
  return `# The commented values are the ${preset} preset's. Remove a "# " to set your own.
# In a notebook, project.view() lists every setting.
version: 1
preset: ${preset} # quick, cpu, t4 or 7b

project:
  paths_from: config
data:
  # traces: ${data.traces}
training:
  # base_model: ${training.base_model}
  # max_traces: ${training.max_traces}
  # epochs: ${training.epochs}
  # learning_rate: ${training.learning_rate}
`;
}

/** Each file of a template, by its place in the project. */
function filesOf(template: Template, preset?: PresetName): Map<string, string> {
  const own = (path: string) => readFileSync(packagePath(path), "utf8");
  const under = (folder: string) =>
    globSync(`${folder}/**/*.*`, { cwd: packagePath("") }).sort().map((p) => [p, own(p)] as const);
  const minimal = () => own("templates/minimal.yaml").replace("quick #", `${preset ?? "quick"} #`);
  return new Map([
    ["config.yaml", template === "minimal" ? minimal() : configText(preset)],
    [".env.example", own("templates/env.example")],
    ["data/train.jsonl", own("templates/questions.jsonl")],
    ...under("prompts"),
    ...template === "starter" ? under("data") : [],
  ]);
}

function ownFiles({ tool, examples }: OwnFiles, preset: PresetName = "cpu"): Map<string, string> {
  const traces = examples ?? EMPTY_SHEET;
  // Logs need a sheet's defaults too. Written out, those for SFT would bind every method.
  const project = { paths_from: "config", ...!isTable(traces) && { own_data: true } };
  const config = stringify({ version: 1, preset, project, tool, data: { traces } });
  const files = new Map([["config.yaml", config]]);
  return examples ? files : files.set(EMPTY_SHEET, "prompt,tool,arguments,reply\n");
}

/** True if its config names other traces, or if an earlier `tt init` left the starter data out. */
async function hasOwnData(path: string): Promise<boolean> {
  if (!existsSync(path)) return false;
  const { traces } = parseConfig("").config.data;
  const has = (name: string) => existsSync(join(dirname(path), name));
  return (await readConfig(path)).config.data.traces !== traces || has("prompts") && !has(CORPUS);
}

async function checkPreset(path: string, preset: PresetName): Promise<void> {
  const { config } = await readConfig(path);
  if (config.preset === preset) return;
  throw new TooltutorError(
    `${path} exists and has the preset ${config.preset}. Change it to ${preset} there, or choose ` +
      "another --path.",
  );
}

/** Makes a project. It replaces a file only with `force`, and then keeps a copy. */
export async function initProject(options: InitOptions = {}): Promise<InitResult> {
  const { path = ".", preset, template, force = false, own } = options;
  const config = join(path, "config.yaml");
  // `tt init` is also run after an upgrade, when invented pages must not join a user's project.
  const wanted = own
    ? ownFiles(own, preset)
    : !template && !force && await hasOwnData(config)
    ? new Map([["config.yaml", configText(preset)]])
    : filesOf(template ?? "starter", preset);
  if (
    own && !force && isTaken(config) && await readText(config, 1e6) !== wanted.get("config.yaml")
  ) {
    throw new TooltutorError(
      `${config} exists, and would not name your files. Add --force, which keeps a copy of it, or ` +
        "choose another --path.",
    );
  }
  if (preset && !force && existsSync(config)) await checkPreset(config, preset);
  const result: InitResult = { config, created: [], kept: [], backups: [] };
  // The corpus is copied whole or not at all, so that our invented pages never mix with a user's.
  const groupOf = ([name]: [string, string]) => name.startsWith(`${CORPUS}/`) ? CORPUS : name;
  for (const [name, files] of Map.groupBy(wanted, groupOf)) {
    const target = join(path, name);
    const isKept = isTaken(target) && (!force || name === CORPUS || name === EMPTY_SHEET);
    (isKept ? result.kept : result.created).push(target);
    if (isKept) continue;
    if (existsSync(target) && readFileSync(target, "utf8") !== files[0][1]) {
      result.backups.push(backupPath(target));
      copyFileSync(target, result.backups.at(-1)!);
    }
    await writeWhole(target, async (draft) => {
      for (const [file, text] of files) await writeText(draft + file.slice(name.length), text);
    });
  }
  await mkdir(join(path, "outputs"), { recursive: true });
  (addToGitignore(path, NOT_FOR_GIT) ? result.created : result.kept).push(join(path, ".gitignore"));
  return result;
}

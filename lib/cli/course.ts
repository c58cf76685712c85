import { existsSync, globSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { delimiter, dirname, join, relative, resolve } from "node:path";
import { packagePath, writeText } from "../base/files.ts";
import { isPackageRoot, linkLibrary } from "../config/deno_config.ts";
import { initProject } from "../config/init.ts";
import type { PresetName } from "../config/schema.ts";
import { announce } from "../display/output.ts";
import { ensurePython, environmentProgram } from "../runtime/python.ts";

const COURSE = "work/course";

export async function notebookNames(): Promise<string[]> {
  return (await readdir(packagePath("notebooks"))).filter((name) => name.endsWith(".ipynb")).sort();
}

/**
 * The current folder if it has the starter data or the course, unless work/course already exists.
 * Our invented pages must not join a user's own project unasked.
 */
export function defaultCoursePath(): string {
  const has = (...names: string[]) => ["config.yaml", ...names].every((name) => existsSync(name));
  const fits = has("data/traces.jsonl", "data/corpus/invented") || has("saved/glossary.md");
  return fits && !isPackageRoot(".") && !existsSync(COURSE) ? "." : COURSE;
}

/** Adds what `path` lacks of a starter project, and says what that was. Gives the config's path. */
export async function addStarter(path: string, preset?: PresetName): Promise<string> {
  const { config, created } = await initProject({ path, preset, template: "starter" });
  const names = created.map((file) => relative(path, file)).join(", ");
  if (names) await announce(`Added the starter project's files to ${resolve(path)}: ${names}`);
  return config;
}

/** A notebook's JSON with its code cells as yet unrun: all of them, or those that have `tag`. */
export function withoutOutputs(json: string, tag?: string): string {
  const notebook = JSON.parse(json);
  for (const cell of notebook.cells) {
    if (cell.cell_type !== "code" || (tag && !cell.metadata.tags?.includes(tag))) continue;
    Object.assign(cell, { outputs: [], execution_count: null });
  }
  return JSON.stringify(notebook, null, 1) + "\n";
}

/**
 * A project with a working copy of each notebook. A student's edits are never overwritten.
 * The shipped outputs go in `saved`, so that they can't be taken for the student's own.
 */
export async function prepareCourse(path: string, preset?: PresetName): Promise<void> {
  await addStarter(path, preset);
  // Written, not copied: a copy from a read-only install would be read-only too.
  const add = async (name: string, text: () => string) => {
    if (!existsSync(join(path, name))) await writeText(join(path, name), text());
  };
  const lessons = await notebookNames();
  const missing = lessons.filter((name) => !existsSync(join(path, name)));
  // A solution comes only with its lesson, so those that a teacher has removed stay away.
  const withSolutions = missing.length === lessons.length || existsSync(join(path, "solutions"));
  const solutions = missing.map((name) => `solutions/${name.replace(/ipynb$/, "*")}`);
  const patterns = ["*.ipynb", "glossary.md", "pictures/*", ...withSolutions ? solutions : []];
  for (const name of globSync(patterns, { cwd: packagePath("notebooks") })) {
    const text = () => Deno.readTextFileSync(packagePath(`notebooks/${name}`));
    await add(name, name.endsWith(".ipynb") ? () => withoutOutputs(text()) : text);
    if (dirname(name) !== "solutions") await add(join("saved", name), text);
  }
  await linkLibrary(path);
}

/** Lets Jupyter find our kernelspec and our Deno, with nothing installed in the user's home. */
export function jupyterEnvironment(): Record<string, string> {
  return {
    // Also trust the system's certificates, which a school's or company's proxy may need.
    DENO_TLS_CA_STORE: Deno.env.get("DENO_TLS_CA_STORE") ?? "mozilla,system",
    JUPYTER_PATH: packagePath(""),
    PATH: [dirname(environmentProgram("deno")), Deno.env.get("PATH")].join(delimiter),
  };
}

export async function jupyter(name: string, args: string[], cwd: string): Promise<Deno.Command> {
  await ensurePython("lab", "worker");
  const env = jupyterEnvironment();
  return new Deno.Command(environmentProgram(`jupyter-${name}`), { args, cwd, env });
}

/** JupyterLab on loopback, behind its own token. */
export async function startLab(path: string, extra: string[]): Promise<Deno.ChildProcess> {
  const [first] = await notebookNames();
  const args = [
    `--LabApp.default_url=/lab/tree/${first}`,
    "--LabApp.news_url=None",
    // Opens the glossary and the solutions as pages, not as Markdown source.
    `--LabApp.app_settings_dir=${packagePath("notebooks/lab_settings")}`,
    ...Deno.uid() === 0 ? ["--allow-root"] : [],
    ...extra,
  ];
  return (await jupyter("lab", args, path)).spawn();
}

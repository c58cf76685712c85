import { existsSync } from "node:fs";
import { cp, readdir } from "node:fs/promises";
import { delimiter, dirname, join } from "node:path";
import { z } from "zod";
import { packagePath, readJson, writeJson } from "../config/files.ts";
import { initProject } from "../config/init.ts";
import type { PresetName } from "../config/schema.ts";
import { ensurePython, environmentProgram } from "../runtime/python.ts";

const denoConfigSchema = z.looseObject({ imports: z.record(z.string(), z.string()).default({}) });

export async function notebookNames(): Promise<string[]> {
  return (await readdir(packagePath("notebooks"))).filter((name) => name.endsWith(".ipynb")).sort();
}

/** A project with a working copy of each notebook. A student's edits are never overwritten. */
export async function prepareCourse(path: string, preset?: PresetName): Promise<void> {
  await initProject({ path, preset });
  for (const name of [...await notebookNames(), "solutions"]) {
    await cp(packagePath(`notebooks/${name}`), join(path, name), { recursive: true, force: false });
  }
  await cp(packagePath("deno.lock"), join(path, "deno.lock"), { force: false });
  // The kernel takes its imports, and so the library's too, from the nearest deno.json.
  const target = join(path, "deno.json");
  const { imports } = await readJson(packagePath("deno.json"), denoConfigSchema);
  const own = existsSync(target) ? await readJson(target, denoConfigSchema) : { imports: {} };
  const tooltutor = import.meta.resolve("../mod.ts");
  await writeJson(target, { ...own, imports: { ...own.imports, ...imports, tooltutor } });
}

/** Lets Jupyter find our kernelspec and our Deno, with nothing installed in the user's home. */
export function jupyterEnvironment(): Record<string, string> {
  return {
    // The kernel's Deno would refuse a school's or firm's proxy that the system itself trusts.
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
    ...Deno.uid() === 0 ? ["--allow-root"] : [],
    ...extra,
  ];
  return (await jupyter("lab", args, path)).spawn();
}

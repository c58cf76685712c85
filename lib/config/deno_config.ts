/** The deno.json through which a project's notebooks and scripts find this copy of the library. */
import { copyFileSync, existsSync, readFileSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { packagePath, readJson, writeJson, writeText } from "../base/files.ts";
import { announce } from "../display/output.ts";
import { backupPath } from "./outputs.ts";

const denoConfigSchema = z.looseObject({ imports: z.record(z.string(), z.string()).default({}) });

export function isPackageRoot(folder: string): boolean {
  return realpathSync(folder) === realpathSync(packagePath(""));
}

/** A Deno config in the folder that the user wrote for something else. */
export function foreignDenoConfig(folder: string): string | undefined {
  return ["deno.json", "deno.jsonc"].map((name) => join(folder, name))
    .find((path) => existsSync(path) && !readFileSync(path, "utf8").includes('"tooltutor"'));
}

/** Adds our imports to the user's in the folder's deno.json. Run it again if Tooltutor moves. */
export async function linkLibrary(folder: string): Promise<void> {
  if (isPackageRoot(folder)) return;
  const [target, lock] = [join(folder, "deno.json"), join(folder, "deno.lock")];
  if (!existsSync(lock)) await writeText(lock, readFileSync(packagePath("deno.lock"), "utf8"));
  // Deno takes the library's own imports, too, from the deno.json nearest to the notebook.
  const ours = await readJson(packagePath("deno.json"), denoConfigSchema);
  const cure = "Tooltutor adds its imports to this file, so keep it plain JSON, with no comments.";
  const own = existsSync(target) ? await readJson(target, denoConfigSchema, cure) : { imports: {} };
  const tooltutor = pathToFileURL(packagePath("lib/mod.ts")).href;
  const imports: Record<string, string> = { ...own.imports, ...ours.imports, tooltutor };
  const linked = {
    // Else a package.json nearby would have Deno look for them in node_modules.
    nodeModulesDir: "none",
    // Else Deno would warn of install scripts that nothing needs.
    allowScripts: ours.allowScripts,
    ...own,
    imports,
  };
  if (isDeepStrictEqual(linked, own)) return;
  const changed = Object.entries(own.imports)
    .filter(([name, source]) => name !== "tooltutor" && imports[name] !== source);
  if (changed.length) {
    const backup = backupPath(target);
    copyFileSync(target, backup);
    await announce(
      `${target} now has Tooltutor's version of ${changed.map(([name]) => name).join(", ")}. ` +
        `${backup} is the file as it was.`,
    );
  }
  await writeJson(target, linked);
}

/** Runs the course at full size in a new project and saves its outputs: `deno task notebooks`. */
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { packagePath, writeText } from "../lib/base/files.ts";
import { jupyter, notebookNames, prepareCourse, withoutOutputs } from "../lib/cli/course.ts";
import { readmePictures } from "./readme_pictures.ts";

/**
 * `deno fmt --check` rejects every notebook with a code cell, even one that it wouldn't change.
 * So deno.json leaves notebooks out, and a test compares each with this.
 */
export function formatNotebook(json: string): string {
  const options = { input: json, encoding: "utf8", cwd: packagePath("") } as const;
  return execFileSync(Deno.execPath(), ["fmt", "--ext=ipynb", "-"], options);
}

/** Runs one notebook in a fresh kernel, and returns it with its outputs. */
export async function executeNotebook(folder: string, name: string): Promise<string> {
  const command = await jupyter("execute", ["--inplace", name], folder);
  const { success, stderr } = await command.output();
  if (!success) {
    throw new Error(`${name} failed:\n${new TextDecoder().decode(stderr).slice(-3000)}`);
  }
  const notebook = JSON.parse(await Deno.readTextFile(join(folder, name)));
  for (const cell of notebook.cells) delete cell.metadata.execution; // timestamps
  return JSON.stringify(notebook, null, 1) + "\n";
}

if (import.meta.main) {
  const folder = await Deno.makeTempDir({ prefix: "tooltutor-course-" });
  await prepareCourse(folder);
  for (const name of await notebookNames()) {
    console.error(`Running ${name}`);
    // A live cell shows a server's page, which is gone once the kernel ends.
    const executed = withoutOutputs(await executeNotebook(folder, name), "live");
    await writeText(packagePath(`notebooks/${name}`), formatNotebook(executed));
  }
  for (const [path, svg] of Object.entries(readmePictures())) {
    await writeText(packagePath(path), svg);
  }
  await Deno.remove(folder, { recursive: true });
}

/**
 * Bundles `tooltutor/runtime`, since Node runs no TypeScript under node_modules. `deno task pack`
 * runs this, as a prepare or prepack script makes `npm install -g git+URL` install a dead link.
 */
import { globSync, readFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { writeText } from "../lib/base/files.ts";

/** The bundler's comment above each file of a package, as far as the package's folder. */
const PACKAGE_FOLDER = /(?<=^\/\/ ).*\/npm\/.*?\/\d+\.\d+\.\d+[^/]*/gm;

const flags = ["--quiet", "--frozen", "--platform=browser", "--external=@huggingface/transformers"];
const { success, stdout } = await new Deno.Command(Deno.execPath(), {
  args: ["bundle", ...flags, "lib/app/mod.ts"],
  stderr: "inherit",
}).output();
if (!success) Deno.exit(1);

let code = new TextDecoder().decode(stdout);
const licences: string[] = [];
for (const folder of new Set(code.match(PACKAGE_FOLDER))) {
  const name = `${basename(dirname(folder))}@${basename(folder)}`;
  const [file] = globSync("{LICENSE,license}*", { cwd: folder });
  licences.push(`${name}\n\n${readFileSync(join(folder, file), "utf8")}`);
  code = code.replaceAll(folder, name); // no path of this machine is shipped
}
await writeText("dist/runtime.js", code);
await writeText("dist/LICENSES.txt", licences.join("\n\n"));

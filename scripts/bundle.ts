/** Bundles a module for the browser, and collects the licences of the packages that go into it. */
import { globSync, readFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";

/** The bundler's comment above each file of a package, as far as the package's folder. */
const PACKAGE_FOLDER = /(?<=^\/\/ ).*\/npm\/.*?\/\d+\.\d+\.\d+[^/]*/gm;

export interface Bundle {
  code: string;
  licences: string;
  /** Where each package is on this machine. */
  folders: string[];
}

/** A package that ships no licence file at least names its licence. */
function licenceOf(folder: string): string {
  const read = (file: string) => readFileSync(join(folder, file), "utf8");
  const [file] = globSync("{LICENSE,license}*", { cwd: folder });
  return file ? read(file) : `Licence: ${JSON.parse(read("package.json")).license}`;
}

export async function bundle(entry: string, ...flags: string[]): Promise<Bundle> {
  const { success, stdout } = await new Deno.Command(Deno.execPath(), {
    args: ["bundle", "--quiet", "--frozen", "--platform=browser", ...flags, entry],
    stderr: "inherit",
  }).output();
  if (!success) Deno.exit(1);

  let code = new TextDecoder().decode(stdout);
  const folders = [...new Set(code.match(PACKAGE_FOLDER))];
  const licences: string[] = [];
  for (const folder of folders) {
    const name = `${basename(dirname(folder))}@${basename(folder)}`;
    licences.push(`${name}\n\n${licenceOf(folder)}`);
    code = code.replaceAll(folder, name); // no path of this machine is shipped
  }
  return { code, licences: licences.join("\n\n"), folders };
}

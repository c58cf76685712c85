/** Tells which setting a source of tools belongs in. */
import { statSync } from "node:fs";
import { delimiter, join } from "node:path";
import { quote, split } from "shlex";
import { messageOf, TooltutorError } from "../base/errors.ts";

const KINDS = "Name a .json list of tools, a .ts, .js or .mjs module, or an MCP server by its " +
  'URL or its command, such as "python server.py".';
const LIST = /\.json$/i;
const MODULE = /\.m?[jt]s$/i;
/** A word that ends as a file of tools does, and is neither a flag nor a package. */
const FILE_NAME = /^(?![-@])[^:]+\.(json|m?[jt]s|py)$/i;

export const isUrl = (source: string): boolean => /^https?:\/\//i.test(source);

function modeOfFile(path: string): number | undefined {
  try {
    const info = statSync(path);
    return info.isFile() ? info.mode : undefined;
  } catch {
    return undefined;
  }
}

function isProgram(name: string): boolean {
  const folders = name.includes("/") ? [""] : Deno.env.get("PATH")?.split(delimiter) ?? [];
  return folders.some((folder) => (modeOfFile(join(folder, name)) ?? 0) & 0o111);
}

/** The program and its arguments. Quotes are read as a shell reads them, and nothing is expanded. */
export function commandWords(line: string): string[] {
  try {
    return split(line);
  } catch (error) {
    throw new TooltutorError(`The command can't be read (${messageOf(error)}). Close its quotes.`);
  }
}

/** The part of the `tool` section for a file, a URL or a command line. Nothing is run. */
export function toolSettingOf(
  source: string,
): { list: string } | { module: string } | { mcp: string } {
  if (isUrl(source)) return { mcp: source };
  if (modeOfFile(source) !== undefined) {
    if (LIST.test(source)) return { list: source };
    if (MODULE.test(source)) return { module: source };
    const path = source.includes("/") ? source : `./${source}`;
    if (isProgram(path)) return { mcp: quote(path) };
    throw new TooltutorError(`${source} is not a kind of file that holds tools. ${KINDS}`);
  }
  const words = commandWords(source);
  if (!words.length || !isProgram(words[0])) {
    const program = words.length > 1 ? `, and no program ${words[0]}` : "";
    throw new TooltutorError(`There is no file ${source}${program}. Check the name. ${KINDS}`);
  }
  // A mistyped file name with a space in it may begin with a program's name, as "test tools.json" does.
  const last = words.at(-1)!;
  if (FILE_NAME.test(last) && modeOfFile(last) === undefined) {
    throw new TooltutorError(
      `There is no file "${source}", and no ${last} for ${words[0]} to read. Check the name. ` +
        "If the command is right, put it in the config as tool.mcp.",
    );
  }
  return { mcp: source };
}

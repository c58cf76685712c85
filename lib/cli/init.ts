import { type Command, Option } from "commander";
import { join, relative, sep } from "node:path";
import { TooltutorError } from "../base/errors.ts";
import { foreignDenoConfig, linkLibrary } from "../config/deno_config.ts";
import { initProject, TEMPLATES } from "../config/init.ts";
import { PRESET_NAMES } from "../config/schema.ts";
import { jsonCommand, print } from "./json.ts";

const NEXT: Record<string, string> = {
  starter: "`tt lab` opens the course.",
  minimal: "copy .env.example to .env, fill in your keys, and run `tt validate`.",
};

/** The address is computed, or Deno would fetch the packages of every kind of tool beforehand. */
function importOwnFiles(): Promise<typeof import("./own_files.ts")> {
  return import(new URL("own_files.ts", import.meta.url).href);
}

/** One line for the files, in which a folder stands for those in it. */
function listed(verb: string, files: string[], folder: string): string[] {
  const names = new Set(files.map((file) => join(folder, relative(folder, file).split(sep)[0])));
  return names.size ? [`${verb} ${[...names].join(", ")}`] : [];
}

export function addProjectOptions(command: Command, path: string, preset = "quick"): Command {
  return command.option("--path <folder>", "the project's folder", path)
    .addOption(new Option("--preset <name>", `${preset} by default`).choices(PRESET_NAMES));
}

export function addInit(tt: Command): void {
  const about = "make a project, with the starter data or with your own tools";
  addProjectOptions(jsonCommand(tt, "init", about), ".", "quick, or with --tools cpu,")
    .addOption(
      new Option("--template <name>", "minimal is tool-trainer's: Tavily, and no starter data")
        .choices(TEMPLATES).conflicts("tools"),
    )
    .option("--tools <source>", "a JSON list, a module, or an MCP server's URL or command")
    .option("--examples <file>", "a sheet of requests with their calls, or traces")
    .option("--force", "replace files that exist, keeping each as NAME.bak")
    .action(async ({ json, path, preset, template, force, tools, examples }) => {
      if (tools === undefined && examples !== undefined) {
        throw new TooltutorError("--examples needs --tools: a list, a module or an MCP server.");
      }
      const forTools = tools === undefined ? undefined : await importOwnFiles();
      const own = forTools?.ownFiles(path, tools, examples);
      const result = await initProject({ path, preset, template, force, own });
      const foreign = foreignDenoConfig(path);
      if (foreign) result.kept.push(foreign);
      else await linkLibrary(path);
      const ending = own && await forTools?.checkOwnFiles(result.config, own).catch((error) => {
        if (error instanceof TooltutorError) {
          error.message += `\n${result.config} is made. Mend that, and check with \`tt validate\`.`;
        }
        throw error;
      });
      print(json, result, [
        ...listed("Created", result.created, path),
        ...listed("Kept your", result.kept, path),
        ...result.backups.map((file) => `Yours is now ${file}`),
        ...ending ?? [`Next${path === "." ? "" : `, in ${path}`}: ${NEXT[template ?? "starter"]}`],
      ]);
    });
}

import { type Command, Option } from "commander";
import { existsSync } from "node:fs";
import { join, relative } from "node:path";
import { TooltutorError } from "../base/errors.ts";
import { foreignDenoConfig, linkLibrary } from "../config/deno_config.ts";
import { EMPTY_SHEET, initProject, type OwnFiles, TEMPLATES } from "../config/init.ts";
import { openProject } from "../config/project.ts";
import { PRESET_NAMES } from "../config/schema.ts";
import { count } from "../display/format.ts";
import { toolSetOf } from "../tools/project.ts";
import { toolSettingOf } from "../tools/tool_source.ts";
import { readTraces } from "../traces/read.ts";
import { someOf } from "../traces/row.ts";
import { isHubSource } from "../traces/source.ts";
import { jsonCommand, print } from "./shared.ts";

export function addProjectOptions(command: Command, path: string, preset = "quick"): Command {
  return command.option("--path <folder>", "the project's folder", path)
    .addOption(new Option("--preset <name>", `${preset} by default`).choices(PRESET_NAMES));
}

/** The files stay where they are, so that the sheet which the user edits is the one trained on. */
function ownFiles(folder: string, tools?: string, examples?: string): OwnFiles | undefined {
  if (tools === undefined) {
    if (examples === undefined) return;
    throw new TooltutorError("--examples needs --tools: a list, a module or an MCP server.");
  }
  const fromProject = (file: string) => relative(folder, file);
  const [[key, source]] = Object.entries(toolSettingOf(tools));
  const tool = { [key]: key === "mcp" ? source : fromProject(source) };
  if (examples === undefined || isHubSource(examples)) return { tool, examples };
  if (existsSync(examples)) return { tool, examples: fromProject(examples) };
  throw new TooltutorError(`There is no ${examples}. Check the name after --examples.`);
}

/** Reads both at once, so that a fault shows now and not when training should start. */
async function checkOwnFiles(config: string, { examples }: OwnFiles): Promise<string[]> {
  const project = await openProject({ config });
  const { specs } = await toolSetOf(project);
  const tools = `Tools: ${someOf(specs.map((spec) => spec.function.name))}.`;
  const train = config === "config.yaml" ? "tt train" : `tt train --config ${config}`;
  if (!examples) {
    return [tools, `Next: write examples in ${project.path(EMPTY_SHEET)}, and run \`${train}\`.`];
  }
  const { length } = await readTraces(project.path(examples), specs);
  return [tools, `Examples: ${count(length)}.`, `Next: \`${train}\``];
}

export function addInit(tt: Command): void {
  const about = "make a project, with the starter data or with your own tools";
  addProjectOptions(jsonCommand(tt, "init", about), ".", "quick, or with --tools cpu,")
    .addOption(
      new Option("--template <name>", "minimal is tool-trainer's: Tavily, and no starter data")
        .choices(TEMPLATES).default("starter").conflicts("tools"),
    )
    .option("--tools <source>", "a JSON list, a module, or an MCP server's URL or command")
    .option("--examples <file>", "a sheet of requests with their calls, or traces")
    .option("--force", "replace files that exist, keeping each as NAME.bak")
    .action(async ({ json, path, preset, template, force, tools, examples }) => {
      const own = ownFiles(path, tools, examples);
      const result = await initProject({ path, preset, template, force, own });
      const foreign = foreignDenoConfig(path);
      if (foreign) result.kept.push(foreign);
      else await linkLibrary(path);
      const starterNote =
        "This template needs no key. tool-trainer's default is --template minimal.";
      const ending = own
        ? await checkOwnFiles(join(path, "config.yaml"), own).catch((error) => {
          if (error instanceof TooltutorError) {
            error.message +=
              `\n${result.config} is made. Mend that, and check with \`tt validate\`.`;
          }
          throw error;
        })
        : template === "starter"
        ? [starterNote]
        : [];
      print(json, result, [
        ...result.created.map((file) => `Created ${file}`),
        ...result.kept.map((file) => `Kept your ${file}`),
        ...result.backups.map((file) => `Yours is now ${file}`),
        ...ending,
      ]);
    });
}

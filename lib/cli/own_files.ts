/** `tt init --tools`: a project for a user's own tools and examples. */
import { existsSync } from "node:fs";
import { relative } from "node:path";
import { TooltutorError } from "../base/errors.ts";
import { EMPTY_SHEET, type OwnFiles } from "../config/init.ts";
import { openProject } from "../config/project.ts";
import { count } from "../display/format.ts";
import { toolSetOf } from "../tools/project.ts";
import { toolSettingOf } from "../tools/tool_source.ts";
import { readTraces } from "../traces/read.ts";
import { someOf } from "../traces/row.ts";
import { isHubSource } from "../traces/source.ts";

/** The files stay where they are, so that the sheet which the user edits is the one trained on. */
export function ownFiles(folder: string, tools: string, examples?: string): OwnFiles {
  const fromProject = (file: string) => relative(folder, file);
  const [[key, source]] = Object.entries(toolSettingOf(tools));
  const tool = { [key]: key === "mcp" ? source : fromProject(source) };
  if (examples === undefined || isHubSource(examples)) return { tool, examples };
  if (existsSync(examples)) return { tool, examples: fromProject(examples) };
  throw new TooltutorError(`There is no ${examples}. Check the name after --examples.`);
}

/** Reads both at once, so that a fault shows now and not when training should start. */
export async function checkOwnFiles(config: string, { examples }: OwnFiles): Promise<string[]> {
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

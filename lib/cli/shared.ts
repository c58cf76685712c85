import type { Command, CommandOptions } from "commander";
import { existsSync } from "node:fs";
import { openProject, type Project } from "../config/project.ts";
import { printable } from "../display/view.ts";

const DEFAULT_CONFIG = "config.yaml";

/** For commands that also work outside a project. A config that the user named must exist. */
export async function optionalProject(config: string): Promise<Project | undefined> {
  if (config !== DEFAULT_CONFIG || existsSync(config)) return await openProject({ config });
}

export function print(json: boolean | undefined, data: unknown, forPeople: unknown[]): void {
  if (json) return console.log(JSON.stringify(data, null, 2));
  for (const part of forPeople) console.log(typeof part === "string" ? printable(part) : part);
}

export function jsonCommand(
  parent: Command,
  name: string,
  description: string,
  options?: CommandOptions,
): Command {
  return parent.command(name, options).description(description)
    .option("--json", "print the result as JSON");
}

export function projectCommand(...args: Parameters<typeof jsonCommand>): Command {
  return jsonCommand(...args).option("--config <file>", "the project's config", DEFAULT_CONFIG);
}

/** The --json flag. */
import type { Command, CommandOptions } from "commander";
import { printable } from "../display/view.ts";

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

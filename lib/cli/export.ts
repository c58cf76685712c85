import { type Command, Option } from "commander";
import { openProject } from "../config/project.ts";
import { DEFAULT_ROWS, exportModel, FORMATS } from "../export/export.ts";
import { print } from "./json.ts";
import { projectCommand, upTo } from "./shared.ts";

export function addExport(tt: Command): void {
  const precisions = Object.entries(FORMATS).filter(([, { precisions }]) => precisions.length > 1)
    .map(([name, { precisions }]) => `${name}: ${precisions.join(", ")}`);
  projectCommand(tt, "export", "write the tuned model for another program, and check it there")
    .addOption(
      new Option("--format <name>", "what to write").choices(Object.keys(FORMATS))
        .makeOptionMandatory(),
    )
    .option("--output <folder>", "for the model (default: outputs/export/FORMAT)")
    .option("--precision <name>", `${precisions.join("; ")} (default: by the model's size)`)
    .option("--rows <count>", "the most rows to check it on", upTo(1e9), DEFAULT_ROWS)
    .option("--data <file>", "traces or questions to check it on (default: the held-out traces)")
    .option("--repo <owner/name>", "hub: the repository, which is made if need be")
    .option("--public", "hub: let anyone see it")
    .option("--dry-run", "hub: write the folder and its card, and push nothing")
    .option("--evaluation <folder>", "hub: the report for the card (default: outputs/eval)")
    .action(async ({ json, config, ...options }) => {
      const exported = await exportModel(await openProject({ config }), options);
      const { folder, record, usage, warnings, pushed } = exported;
      print(json, { folder, ...record, usage, warnings, pushed }, [exported]);
    });
}

import { type Command, Option } from "commander";
import { convertTraces, TARGETS } from "../traces/convert.ts";
import { print } from "./json.ts";
import { defaultToolSpecs, projectCommand } from "./shared.ts";

export function addConvert(tt: Command): void {
  projectCommand(tt, "convert", "write traces in another format")
    .argument(
      "<file>",
      "JSON Lines, JSON, Parquet, a sheet or hf://datasets/OWNER/NAME[@REV][/PATH]",
    )
    .requiredOption("--output <file>", "the JSON Lines file to write")
    .addOption(new Option("--to <format>", "its format").choices(TARGETS).makeOptionMandatory())
    .option("--for-api", "with openai: arguments as strings, for OpenAI's own fine-tuning")
    .action(async (source, { json, config, ...options }) => {
      const tools = await defaultToolSpecs(config);
      const conversion = await convertTraces(source, { ...options, tools });
      print(json, conversion.summary, [conversion]);
    });
}

import { type Command, Option } from "commander";
import { openProject } from "../config/project.ts";
import { DEFAULT_QUESTIONS } from "../generate/generate.ts";
import { DEFAULT_METHOD, improve, IMPROVE_METHODS } from "../generate/improve.ts";
import { skillsOption } from "./generate.ts";
import { print } from "./json.ts";
import { projectCommand, settingOption, upTo } from "./shared.ts";

export function addImprove(tt: Command): void {
  projectCommand(tt, "improve", "train the tuned model on its own attempts, and test the gain")
    .addOption(
      new Option("--method <name>", "rejection sampling, DPO with an SFT term, or GRPO")
        .choices(IMPROVE_METHODS).default(DEFAULT_METHOD),
    )
    .option("--limit <rows>", "training questions to attempt", upTo(1e9), DEFAULT_QUESTIONS)
    .addOption(skillsOption())
    .addOption(settingOption("--lr <rate>", "training.learning_rate"))
    .action(async ({ json, config, lr, ...options }) => {
      const training = lr && { learning_rate: lr };
      const result = await improve(await openProject({ config }), { ...options, training });
      const { job, helped, settings, report: { summary: { differences: [difference] } } } = result;
      print(json, { job: job.id, helped, difference, settings }, [result]);
    });
}

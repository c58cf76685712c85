import type { Command } from "commander";
import { train } from "../trainer/train.ts";
import { launcherOption, projectOn, showToEnd } from "./jobs.ts";
import { projectCommand } from "./shared.ts";

export function addTrain(tt: Command): void {
  projectCommand(tt, "train", "start the job, resume it or attach to it")
    .addOption(launcherOption())
    .action(async ({ json, config, launcher }) => {
      await showToEnd(await train(await projectOn(config, launcher)), json);
    });
}

import { type Command, InvalidArgumentError, Option } from "commander";
import { existsSync } from "node:fs";
import { readConfig } from "../config/parse.ts";
import { openProject, Project } from "../config/project.ts";
import type { Config, LauncherName } from "../config/schema.ts";
import { announce } from "../display/output.ts";
import { checkAdapterFolder } from "../jobs/adapter_folder.ts";
import type { JobStatus } from "../jobs/events.ts";
import { dataKeyOf, isJobId, settingsApart } from "../jobs/identity.ts";
import type { Job } from "../trainer/job.ts";
import { train } from "../trainer/train.ts";
import { launcherOption, showToEnd } from "./jobs.ts";
import { absolutePath, projectCommand, settingOption } from "./shared.ts";

/** The flag for each training setting that has one. */
const FLAGS = {
  method: "--method <name>",
  start_from: "--start-from <job-or-folder>",
  dpo_beta: "--beta <number>",
  base_model: "--base-model <id-or-folder>",
  epochs: "--epochs <count>",
  learning_rate: "--lr <rate>",
  per_device_batch_size: "--batch-size <count>",
  lora_r: "--lora-r <rank>",
  lora_alpha: "--lora-alpha <number>",
  report_to: "--report-to <name>",
  seed: "--seed <number>",
};

export interface TrainOptions extends Record<string, unknown> {
  json: boolean;
  config: string;
  launcher?: LauncherName;
  data?: string;
  output?: string;
  bf16?: boolean;
}

function folderName(typed: string): string {
  if (!typed.trim()) throw new InvalidArgumentError("It accepts the path of a folder.");
  return typed;
}

/** The project with the flags applied, and without them. */
export async function openWithFlags(
  options: TrainOptions,
): Promise<{ project: Project; withoutFlags?: Project }> {
  const { config, data, bf16 } = options;
  const launcher = { type: options.launcher };
  // Errors are left to `openProject` below, since a flag may override the faulty setting.
  const plain = await readConfig(config, { launcher }).catch(() => undefined);
  const fromHere = (path: string) =>
    plain?.config.project.paths_from === "cwd" ? path : absolutePath(path);

  const training: Partial<Config["training"]> = Object.fromEntries(
    Object.entries(FLAGS).map(([key, flag]) => [key, options[new Option(flag).attributeName()]]),
  );
  const model = training.base_model;
  if (model && existsSync(model)) training.base_model = fromHere(model);
  const start = training.start_from;
  if (start && start !== "tuned" && !isJobId(start)) training.start_from = fromHere(start);
  const method = training.method ?? plain?.config.training.method;
  const project = await openProject({
    config,
    overrides: {
      launcher,
      data: { [dataKeyOf(method)]: data && fromHere(data) },
      training: { ...training, bf16 },
    },
  });
  return { project, withoutFlags: plain && new Project(plain.config, project.root) };
}

/** Notes on options that have had no effect. */
function unfulfilledOptions(
  project: Project,
  { output, bf16 }: TrainOptions,
  status: JobStatus,
): string[] {
  const { state, started } = status;
  const waiting = [
    output && `save the adapter in ${output}`,
    project.config.training.report_to === "wandb" && "report the job to wandb",
  ].filter(Boolean);
  if (state === "packed" && waiting.length) {
    const todo = waiting.join(" and ");
    return [`Nothing is trained yet. After the import, run this command again to ${todo}.`];
  }
  if (!bf16 || !started || started.precision === "bfloat16") return [];
  return [`--bf16 had no effect: the job ran in ${started.precision} on ${started.device}.`];
}

async function sayHowToKeepFlags(withoutFlags: Project, job: Job, config: string): Promise<void> {
  const lines = await settingsApart(withoutFlags, job.folder);
  if (!lines.length) return;
  await announce(
    `Flags hold for one command, and merge, eval and chat look for the job that ${config} ` +
      `describes. To make that job ${job.id}, set there:\n  ${lines.join("\n  ")}`,
  );
}

function dataOption(): Option {
  const option = settingOption("--data <file>", "data.traces");
  option.description += ", or with --method dpo of data.pairs";
  return option;
}

/** The flags that say which job is meant. */
export function addJobFlags(command: Command): Command {
  command.addOption(launcherOption())
    .addOption(dataOption())
    .option("--output <folder>", "also save the adapter and tokenizer here", folderName);
  for (const [key, flag] of Object.entries(FLAGS)) {
    command.addOption(settingOption(flag, `training.${key}`));
  }
  return command.option("--bf16", "use bfloat16 where the hardware has it")
    .option("--no-bf16", "never use bfloat16 or int8");
}

export async function checkOutputFlag(project: Project, { output }: TrainOptions): Promise<void> {
  if (!output) return;
  const { training: { start_from, base_model }, data: { traces, pairs } } = project.config;
  const files = [start_from ?? [], base_model, traces, pairs].flat();
  await checkAdapterFolder(output, [...files.map((f) => project.path(f)), project.output("jobs")]);
}

export function addTrain(tt: Command): void {
  addJobFlags(projectCommand(tt, "train", "start the job, resume it or attach to it"))
    .action(async (options: TrainOptions) => {
      const { project, withoutFlags } = await openWithFlags(options);
      if (options.beta !== undefined && project.config.training.method !== "dpo") {
        await announce("--beta has no effect without --method dpo.");
      }
      await checkOutputFlag(project, options);
      const job = await train(project);
      const status = await showToEnd(job, options.json, options.output);
      for (const note of unfulfilledOptions(project, options, status)) await announce(note);
      if (withoutFlags) await sayHowToKeepFlags(withoutFlags, job, options.config);
    });
}

import { type Command, Option } from "commander";
import { TooltutorError } from "../base/errors.ts";
import { readConfig } from "../config/parse.ts";
import { openProject, type Project } from "../config/project.ts";
import { SECTIONS } from "../config/schema.ts";
import { estimateGeneration } from "../generate/estimate.ts";
import { filterTraces } from "../generate/filter_file.ts";
import { asksStudent, generate, replay } from "../generate/generate.ts";
import type { Generation } from "../generate/summary.ts";
import { MAX_QUESTIONS, writeQuestions } from "../generate/write_questions.ts";
import { print } from "./json.ts";
import { absolutePath, cacheOption, projectCommand, settingOption, upTo } from "./shared.ts";

const heldOutOption = () =>
  new Option("--held-out <files...>", "evaluation rows to keep out (generation.held_out)");

export const skillsOption = (): Option =>
  new Option("--skills <names...>", "ask the student only rows with these as metadata.skill");

function addTeacherOptions(command: Command): Command {
  return command
    .addOption(settingOption("--teacher-model <spec>", "teacher.model"))
    .addOption(settingOption("--concurrency <rows>", "generation.concurrency"))
    .addOption(settingOption("--max-cost <dollars>", "generation.max_cost"))
    .addOption(heldOutOption());
}

function addRowOptions(command: Command, needsFiles = true): Command {
  const file = (flag: string, about: string) =>
    new Option(flag, about).makeOptionMandatory(needsFiles);
  return addTeacherOptions(command)
    .addOption(file("--input <file>", "the questions; for a student, also traces"))
    .addOption(file("--output <file>", "where to write"))
    .option("--limit <rows>", "at most this many new questions", upTo(1e9))
    .addOption(settingOption("--max-search-steps <count>", "generation.max_search_steps"))
    .addOption(settingOption("--labels <from>", "generation.labels"));
}

interface Flags {
  config: string;
  teacherModel?: string;
  student?: string;
  concurrency?: number;
  maxCost?: number;
  heldOut?: string[];
  maxSearchSteps?: number;
  labels?: Project["config"]["generation"]["labels"];
}

function projectWith({ config, teacherModel, heldOut, ...flags }: Flags): Promise<Project> {
  const generation = {
    concurrency: flags.concurrency,
    max_cost: flags.maxCost,
    held_out: heldOut?.map(absolutePath),
    max_search_steps: flags.maxSearchSteps,
    labels: flags.labels,
    student: flags.student,
  };
  return openProject({ config, overrides: { teacher: { model: teacherModel }, generation } });
}

function configuredMode(config: string): Promise<string | undefined> {
  return readConfig(config).then((read) => read.config.generation.mode, () => undefined);
}

function printRun(json: boolean, run: Generation): void {
  const rejected = run.summary.rejected.map(({ trace: _, ...rest }) => rest);
  print(json, { ...run.summary, rejected }, [run]);
}

export function addGenerate(tt: Command): void {
  const modes = SECTIONS.generation.shape.mode.unwrap().out.options;
  const about = "have a teacher write a trace for each question, or a student attempt them";
  const command = addRowOptions(projectCommand(tt, "generate", about), false)
    .addOption(
      new Option("--mode <name>", "what to write, instead of generation.mode").choices(modes),
    )
    .addOption(settingOption("--student <spec>", "generation.student"))
    .addOption(skillsOption())
    .option("--resume", "keep the output's rows, and add the rest")
    .addOption(cacheOption())
    .option("--dry-run", "estimate the calls and the cost, and send nothing")
    .action(async ({ json, mode, cache, dryRun, input, output, limit, resume, ...flags }) => {
      if (mode && mode !== "sft" && !asksStudent(mode)) {
        throw new TooltutorError(
          `This version can't write --mode ${mode}. Use sft, preference or attempts.`,
        );
      }
      const missing = !asksStudent(mode) && (!input ? "--input" : !output && "--output");
      // A missing flag is reported even without a config.
      if (missing && (mode || !asksStudent(await configuredMode(flags.config)))) {
        command.error(`error: required option '${missing} <file>' not specified`);
      }
      const project = await projectWith(flags);
      const options = {
        input,
        output,
        limit,
        resume,
        mode,
        skills: flags.skills,
        cache: cache === "on",
      };
      if (!dryRun) return printRun(json, await generate(project, options));
      if (asksStudent(mode ?? project.config.generation.mode)) {
        throw new TooltutorError(
          "--dry-run can't estimate pairs or attempts. From traces they need no teacher; from " +
            "questions, --mode sft --dry-run gives the teacher's cost.",
        );
      }
      const estimate = await estimateGeneration(project, options);
      print(json, estimate.summary, [estimate]);
    });

  addRowOptions(projectCommand(tt, "replay", "write the same traces again from a cache"))
    .option("--cache <file>", "the cache (default: tool.cache_path)")
    .action(async ({ json, input, output, limit, cache, ...flags }) => {
      printRun(json, await replay(await projectWith(flags), { input, output, limit, cache }));
    });

  addTeacherOptions(
    projectCommand(tt, "questions", "have a teacher write questions for your tools"),
  )
    .requiredOption("--count <number>", "how many", upTo(MAX_QUESTIONS))
    .requiredOption("--output <file>", "a new file for them")
    .action(async ({ json, count, output, ...flags }) => {
      const { length } = await writeQuestions(await projectWith(flags), { count, output });
      print(json, { output, questions: length }, [`${output} has ${length} questions.`]);
    });

  projectCommand(tt, "filter", "put traces from anywhere through the filters")
    .argument("<file>", "traces in any format")
    .option("--output <file>", "where to write those that pass")
    .addOption(heldOutOption())
    .action(async (input, { json, output, ...flags }) => {
      const filtered = await filterTraces(await projectWith(flags), { input, output });
      const { traces, removed, imported: { rejected } } = filtered;
      print(json, { traces: traces.length, removed, rejected }, [filtered]);
    });
}

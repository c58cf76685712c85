import type { Command } from "commander";
import { existsSync } from "node:fs";
import { loadPrompts } from "../agents/prompts.ts";
import { faultReport, TooltutorError } from "../base/errors.ts";
import { parseConfig } from "../config/parse.ts";
import type { Project } from "../config/project.ts";
import { count } from "../display/format.ts";
import { prose, stack } from "../display/view.ts";
import { openFilters } from "../generate/filters.ts";
import { teacherSettings } from "../models/cached.ts";
import { isHosted } from "../models/spec.ts";
import { openTools } from "../tools/project.ts";
import { readQuestions } from "../traces/questions.ts";
import { holdsTraces } from "../traces/read.ts";
import { checkLauncher, checkTraining } from "../trainer/check.ts";
import { print } from "./json.ts";
import { absolutePath, projectCommand } from "./shared.ts";
import { addJobFlags, checkOutputFlag, openWithFlags, type TrainOptions } from "./train.ts";

/** What one check found: for people, and for `--json`. */
interface Finding {
  shown: unknown;
  data?: object;
}

/** A project with only starter traces and a local corpus needs no key. */
function needsTeacher({ config }: Project): boolean {
  return config.tool.provider === "tavily" || config.teacher.model !== null;
}

/** True of a project whose teacher is yet to write its traces, as a new one of tool-trainer's. */
function awaitsTraces(project: Project): boolean {
  const { traces } = project.config.data;
  const isNamed = traces !== parseConfig("").config.data.traces;
  return !isNamed && !existsSync(project.path(traces)) && needsTeacher(project);
}

async function checkQuestions(project: Project, path?: string): Promise<Finding> {
  const data = { ready_for: "generate" };
  if (!path) {
    return { shown: `There is no ${project.path(project.config.data.traces)} yet.`, data };
  }
  const { length } = await readQuestions(path);
  return { shown: `${path} has ${count(length)} questions.`, data: { ...data, questions: length } };
}

async function checkJob(project: Project, options: TrainOptions): Promise<Finding> {
  await checkOutputFlag(project, options);
  const { noun, data, traces, warnings } = await checkTraining(project, { everyRow: true });
  if (options.ping !== false) await checkLauncher(project);
  const rows = `${noun}s`;
  const used = `The job takes ${count(traces.length)} of ${
    count(data.train.length)
  } training ${rows}.`;
  return {
    shown: stack([data.view(), prose([used])]),
    data: { ready_for: "train", [rows]: traces.length, splits: data.counts(), warnings },
  };
}

async function checkTools(project: Project): Promise<Finding> {
  const tools = (await openTools(project)).map((tool) => tool.spec.function.name);
  return { shown: `Tools: ${tools.join(", ") || "none"}.`, data: { tools } };
}

async function checkTeacher(project: Project, ping?: boolean): Promise<Finding> {
  const { name: spec, temperature, maxNewTokens, open } = await teacherSettings(project);
  if (!needsTeacher(project) && !ping) {
    return { shown: `The config names no teacher. --ping tries the default, ${spec}.` };
  }
  if (ping === false && !isHosted(spec)) return { shown: `The teacher ${spec} was not loaded.` };
  await using model = await open();
  if (ping === false) return { shown: `The key for ${spec} is set. It was not tried.` };
  await model.chat([{ role: "user", content: "Reply with the word OK." }], {
    temperature,
    maxNewTokens: Math.min(maxNewTokens, 64),
  });
  return { shown: `The teacher ${spec} replied.`, data: { teacher: spec } };
}

/** Runs every check, so that all the faults can be mended in one go. */
async function validate(
  project: Project,
  checkData: () => Promise<Finding>,
  ping?: boolean,
): Promise<Finding[]> {
  const checks: (() => Promise<Finding | void>)[] = [
    checkData,
    () => checkTools(project),
    async () => void await loadPrompts(project.path("prompts")),
    async () => void await openFilters(project),
    () => checkTeacher(project, ping),
  ];
  const [findings, faults] = [[] as Finding[], new Set<string>()];
  for (const check of checks) {
    try {
      const finding = await check();
      if (finding) findings.push(finding);
    } catch (error) {
      if (!(error instanceof TooltutorError)) throw error;
      faults.add(error.message);
    }
  }
  if (faults.size > 1) throw faultReport("The project", [...faults]);
  if (faults.size) throw new TooltutorError([...faults][0]);
  return findings;
}

function verdictOn({ config: { launcher } }: Project, readyFor: string, ping?: boolean): string {
  if (readyFor === "generate") {
    return "Nothing stands in the way of `tt generate`. Training needs the traces that it writes.";
  }
  const isChecked = ping !== false || ["local", "manual"].includes(launcher.type);
  return "Nothing stands in the way of `tt train`." +
    (isChecked ? "" : ` The ${launcher.type} launcher was not tried.`);
}

export function addValidate(tt: Command): void {
  const about = "check all that train would, and the tools, the prompts and the keys";
  addJobFlags(projectCommand(tt, "validate", about))
    .option(
      "--questions <file>",
      "check these questions for generate, instead of the training data",
    )
    .option("--ping", "make one call to the teacher (the default, if the config names one)")
    .option("--no-ping", "check that its key is set, and contact neither it nor a launcher")
    .action(async (options: TrainOptions & { questions?: string; ping?: boolean }) => {
      const { project, withoutFlags = project } = await openWithFlags(options);
      const data = options.data && absolutePath(options.data);
      // tool-trainer's users name their questions with --data.
      const isForTeacher = awaitsTraces(withoutFlags) && project.config.training.method === "sft" &&
        !(data && await holdsTraces(data).catch(() => true));
      const questions = options.questions ? absolutePath(options.questions) : data;
      const checkData = options.questions || isForTeacher
        ? () => checkQuestions(project, questions)
        : () => checkJob(project, options);
      const findings = await validate(project, checkData, options.ping);
      const result = Object.assign({}, ...findings.map((finding) => finding.data));
      const verdict = verdictOn(project, result.ready_for, options.ping);
      print(options.json, result, [...findings.map(({ shown }) => shown), verdict]);
    });
}

import type { Command } from "commander";
import { existsSync } from "node:fs";
import { loadPrompts } from "../agents/prompts.ts";
import { faultReport, TooltutorError } from "../base/errors.ts";
import { parseConfig } from "../config/parse.ts";
import { openProject, type Project } from "../config/project.ts";
import { count } from "../display/format.ts";
import { openFilters } from "../generate/filters.ts";
import { dataKeyOf } from "../jobs/identity.ts";
import { teacherSettings } from "../models/cached.ts";
import { isHosted } from "../models/spec.ts";
import { openTools } from "../tools/project.ts";
import { readQuestions } from "../traces/questions.ts";
import { holdsPairs, holdsTraces } from "../traces/read.ts";
import { prepare } from "../trainer/prepare.ts";
import { absolutePath, print, projectCommand } from "./shared.ts";

/** What one check found: for people, and for `--json`. */
interface Finding {
  shown: unknown;
  data?: object;
}

/** A project with only starter traces and a local corpus needs no key. */
function needsTeacher({ config }: Project): boolean {
  return config.tool.provider === "tavily" || config.teacher.model !== null;
}

async function checkData(project: Project): Promise<Finding> {
  if (project.config.training.method === "dpo") {
    const { data, traces, warnings } = await prepare(project);
    const path = project.path(project.config.data.pairs);
    const shown = `${path} has ${count(traces.length)} pairs to train on.`;
    return { shown, data: { pairs: traces.length, splits: data.counts(), warnings } };
  }
  const path = project.path(project.config.data.traces);
  const isNamed = project.config.data.traces !== parseConfig("").config.data.traces;
  if (!isNamed && !existsSync(path) && needsTeacher(project)) {
    return { shown: `There is no ${path} yet. --data FILE checks other traces, or questions.` };
  }
  if (await holdsTraces(path)) {
    // All that `train` would check, with no weights fetched.
    const { data, warnings } = await prepare(project);
    return { shown: data, data: { splits: data.counts(), warnings } };
  }
  const { length } = await readQuestions(path);
  return { shown: `${path} has ${count(length)} questions.`, data: { questions: length } };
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
async function validate(project: Project, ping?: boolean): Promise<Finding[]> {
  const checks: (() => Promise<Finding | void>)[] = [
    () => checkData(project),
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

export function addValidate(tt: Command): void {
  projectCommand(tt, "validate", "check the config, the data, the tools, the prompts and the keys")
    .option("--data <file>", "check these traces, questions or pairs instead of the config's")
    .option("--ping", "make one call to the teacher (the default, if the config names one)")
    .option("--no-ping", "check that its key is set, and send nothing")
    .action(async ({ json, config, data, ping }) => {
      const path = data && absolutePath(data);
      // A file that can't be read is reported by its check, together with the other faults.
      const method = path && (await holdsPairs(path).catch(() => false) ? "dpo" : "sft");
      const overrides = {
        data: { [dataKeyOf(method)]: path },
        training: { method, max_traces: null, validation_traces: 1e5 },
      };
      const findings = await validate(await openProject({ config, overrides }), ping);
      const result = Object.assign({}, ...findings.map((finding) => finding.data));
      print(json, result, [...findings.map(({ shown }) => shown), "Nothing stands in the way."]);
    });
}

/** Learning from its own attempts: sample them, train on them, and see whether that helped. */
import { join } from "node:path";
import { TooltutorError } from "../base/errors.ts";
import { writeJson, writeJsonLines } from "../base/files.ts";
import { writeOutput } from "../config/outputs.ts";
import { defaultsOfMethod } from "../config/presets.ts";
import { Project } from "../config/project.ts";
import { type Config, SECTIONS } from "../config/schema.ts";
import { announce } from "../display/output.ts";
import { prose, stack, type View, Viewable } from "../display/view.ts";
import { evaluate } from "../eval/evaluate.ts";
import type { Report } from "../eval/report/report.ts";
import { settingsApart } from "../jobs/identity.ts";
import { THRESHOLD_FILE } from "../jobs/threshold_file.ts";
import type { ResolvedModel } from "../models/resolve.ts";
import { pairRow } from "../traces/pair.ts";
import { nothingToLearn } from "../trainer/attempt_examples.ts";
import { pairsOf, readAttempts } from "../trainer/attempts.ts";
import type { Job } from "../trainer/job.ts";
import { train } from "../trainer/train.ts";
import { studentOf } from "./attempter.ts";
import { generate } from "./generate.ts";

const RECIPES = {
  rft: {},
  // Every chosen first turn is a call, so at its usual weight that token would teach "always call".
  dpo: { dpo_sft_weight: 1, decision_weight: 0.01 },
  grpo: {},
};
export type ImproveMethod = keyof typeof RECIPES;
export const IMPROVE_METHODS = Object.keys(RECIPES) as ImproveMethod[];
export const DEFAULT_METHOD: ImproveMethod = "rft";

/** One pass, since after it the attempts are no longer the model's own. */
const EVERY_RECIPE = {
  epochs: 1,
  max_traces: null,
  validation_traces: 8,
  keep_best: false,
} as const;
const SIGNIFICANCE = 0.05;

export interface LearnOptions {
  /** Rejection sampling, DPO with an SFT term, or GRPO. */
  method?: ImproveMethod;
  /** Settings that overrule the method's own. */
  training?: Partial<Config["training"]>;
}

export interface ImproveOptions extends LearnOptions {
  /** How many training questions to attempt. */
  limit?: number;
  /** Only traces with one of these as `metadata.skill`. */
  skills?: string[];
}

async function tunedStudent(project: Project): Promise<ResolvedModel & { job: string }> {
  const { job, ...student } = await studentOf(project);
  if (job) return { ...student, job };
  throw new TooltutorError(
    `Only a job of this project can be improved, and the student is ${student.name}. Run ` +
      "`tt train` first, and leave generation.student unset, or set it to tuned or job:ID.",
  );
}

/** Writes one pair for each question that has any, beside the attempts. Gives the setting's value. */
async function writePairs(project: Project): Promise<string> {
  const source = project.config.generation.attempts_path;
  const pairs = (await readAttempts(project.path(source))).flatMap((g) => pairsOf(g).slice(0, 1));
  if (!pairs.length) throw nothingToLearn(project.path(source));
  const file = source.replace(/(\.jsonl)?$/, ".pairs.jsonl");
  const write = (draft: string) => writeJsonLines(draft, pairs.map(pairRow));
  await writeOutput(project.path(file), "generate", write);
  return file;
}

/** Starts the job in which the student goes on from its own adapter, on its stored attempts. */
export async function learnFromAttempts(
  project: Project,
  { method = DEFAULT_METHOD, training: own }: LearnOptions = {},
): Promise<Job> {
  if (!IMPROVE_METHODS.includes(method)) {
    throw new TooltutorError(`There is no method "${method}". Use ${IMPROVE_METHODS.join(", ")}.`);
  }
  const [{ config, root }, student] = [project, await tunedStudent(project)];
  const training = SECTIONS.training.parse({
    ...{ ...config.training, ...EVERY_RECIPE, ...RECIPES[method], method, start_from: student.job },
    ...defaultsOfMethod(config.preset, method),
    ...own,
  });
  const data = { ...config.data, ...method === "dpo" && { pairs: await writePairs(project) } };
  const job = await train(new Project({ ...config, data, training }, root));
  // When to call is not what it learns, so the student's threshold still holds.
  if (student.savedThreshold) {
    await writeJson(join(job.folder, THRESHOLD_FILE), { ...student.savedThreshold, job: job.id });
  }
  return job;
}

/** The new job, and how it compares with the student on validation rows. */
export class Improvement extends Viewable {
  constructor(
    readonly job: Job,
    readonly report: Report,
    /** The lines of the config that would make the job `tuned`. */
    readonly settings: string[],
  ) {
    super();
  }

  /** True if it finishes more tasks, and a paired test says that this is not luck. */
  get helped(): boolean {
    const [{ gained, lost, p_value }] = this.report.summary.differences;
    return gained.length > lost.length && p_value < SIGNIFICANCE;
  }

  view(): View {
    const advice = this.helped
      ? `To make job ${this.job.id} the tuned model, set in the config:\n  ${
        this.settings.join("\n  ")
      }`
      : `That shows no gain. More questions (--limit) may give one, and more rows ` +
        `(evaluation.held_out_rows) can show a smaller one. The new model is job:${this.job.id}.`;
    return stack([this.report.differences(), prose([advice])]);
  }
}

/** Each step is cached or resumed, so a second call goes on from where the first stopped. */
export async function improve(
  project: Project,
  options: ImproveOptions = {},
): Promise<Improvement> {
  const { limit, skills, ...learning } = options;
  const student = await tunedStudent(project);
  await announce((await generate(project, { mode: "attempts", limit, skills })).view().text);
  const job = await learnFromAttempts(project, learning);
  await job.watch();
  const report = await evaluate(project, {
    models: [`job:${student.job}`, `job:${job.id}`],
    benchmark: "validation",
    output: project.output("improve"),
    resume: true,
  });
  return new Improvement(job, report, await settingsApart(project, job.folder));
}

/** What a job takes along to another machine, besides its folder. */
import { createReadStream } from "node:fs";
import { isAbsolute, join } from "node:path";
import { createInterface } from "node:readline";
import { digest } from "../base/digest.ts";
import { TooltutorError } from "../base/errors.ts";
import { readJson } from "../base/files.ts";
import type { Project } from "../config/project.ts";
import { decisionRows, evenSample } from "../data/decisions.ts";
import { loadData } from "../data/load.ts";
import { FILES } from "../jobs/folder.ts";
import { baseModelOf, readPlan } from "../jobs/records.ts";
import type { Replies } from "../jobs/replies.ts";
import type { BundleOptions } from "../launchers/bundle.ts";
import { workerFlags } from "../launchers/local.ts";
import type { Example } from "../tokenize/examples.ts";
import { ChatTokenizer } from "../tokenize/tokenizer.ts";
import { shapeSchema, T4, trainingSeconds } from "./estimate.ts";
import type { Job } from "./job.ts";
import { treeSize } from "./tree.ts";

/** The length of the replies that a job brings back, if `evaluation.max_new_tokens` is not set. */
const DEFAULT_REPLY_TOKENS = 64;

/** The prompts that `tt eval --decisions-only` would send for the test split. */
async function evaluationPrompts(project: Project, job: Job): Promise<object | undefined> {
  const { max_examples, held_out_rows, batch_size } = project.config.evaluation;
  const max_new_tokens = project.config.evaluation.max_new_tokens ?? DEFAULT_REPLY_TOKENS;
  const tokenizer = await ChatTokenizer.fromFolder(join(job.folder, FILES.tokenizer));
  const rows = decisionRows((await loadData(project)).test);
  const prompts = evenSample(rows, max_examples ?? held_out_rows ?? Infinity)
    .map(({ context, tools }) => tokenizer.prompt(context, tools))
    .filter((ids) => ids.length < project.config.training.max_seq_length); // evaluate names these
  if (!prompts.length) return;
  const label: Replies["label"] = { prompts: prompts.map(digest), max_new_tokens };
  const { opener, endToken } = tokenizer;
  return { format: 1, label, prompts, opener, end_token: endToken.id, batch_size, max_new_tokens };
}

export async function bundleOptions(project: Project, job: Job): Promise<BundleOptions> {
  const { launcher, training } = project.config;
  const { id, revision, folder } = await baseModelOf(job, false);
  return {
    model: { id, revision },
    weights: isAbsolute(id) ? folder : undefined,
    flags: [...workerFlags(project.config), ...training.device === "auto" ? ["--expect-gpu"] : []],
    seconds: launcher.time_limit_minutes ? 60 * launcher.time_limit_minutes : undefined,
    prompts: launcher.evaluate ? await evaluationPrompts(project, job) : undefined,
  };
}

/** From the job's own tokens, since a user's traces may be far longer than the starter's. */
export async function secondsOnT4(project: Project, job: Job): Promise<number> {
  const { folder } = await baseModelOf(job, false);
  const shape = await readJson(join(folder, "config.json"), shapeSchema).catch(() => {
    const cure = "Set launcher.time_limit_minutes.";
    throw new TooltutorError(`There is no estimate for a model like ${job.spec.model.id}. ${cure}`);
  });
  const byTrace = new Map<string, number[][]>();
  for await (const line of createInterface(createReadStream(join(job.folder, FILES.examples)))) {
    const { trace, ids }: Example = JSON.parse(line);
    byTrace.set(trace, [...byTrace.get(trace) ?? [], ids]);
  }
  const { steps } = await readPlan(job.folder);
  const tokens = steps.reduce(
    (sum, { traces }) => sum + treeSize(traces.flatMap((trace) => byTrace.get(trace)!)),
    0,
  );
  // The reference's forward pass is half of the work of a forward and a backward one.
  const work = { steps: steps.length, tokens: job.spec.settings.dpo ? 1.5 * tokens : tokens };
  return trainingSeconds(project.config.training, shape, T4, work);
}

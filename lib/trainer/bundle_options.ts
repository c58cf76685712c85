/** What goes into a remote job's bundle, besides its folder. */
import { isAbsolute, join } from "node:path";
import { digest } from "../base/digest.ts";
import type { Project } from "../config/project.ts";
import { decisionRows, proportionalSample } from "../data/decisions.ts";
import { loadData } from "../data/load.ts";
import { FILES } from "../jobs/folder.ts";
import { baseModelOf, type StoredJob } from "../jobs/records.ts";
import type { Replies } from "../jobs/replies.ts";
import type { BundleOptions } from "../launchers/bundle.ts";
import { workerFlags } from "../launchers/local.ts";
import { readTokenizer } from "../tokenize/files.ts";

/** The length of the replies that a job brings back, if `evaluation.max_new_tokens` is not set. */
const DEFAULT_REPLY_TOKENS = 64;

/** The prompts that `tt eval --decisions-only` would send for the test split. */
async function evaluationPrompts(project: Project, job: StoredJob): Promise<object | undefined> {
  const { max_examples, held_out_rows, batch_size } = project.config.evaluation;
  const max_new_tokens = project.config.evaluation.max_new_tokens ?? DEFAULT_REPLY_TOKENS;
  const tokenizer = await readTokenizer(join(job.folder, FILES.tokenizer));
  const rows = decisionRows((await loadData(project)).test);
  const prompts = proportionalSample(rows, max_examples ?? held_out_rows ?? Infinity)
    .map(({ context, tools }) => tokenizer.prompt(context, tools))
    // Evaluation reports the rows that are too long.
    .filter((ids) => ids.length < project.config.training.max_seq_length);
  if (!prompts.length) return;
  const label: Replies["label"] = { prompts: prompts.map(digest), max_new_tokens };
  const { opener, endToken } = tokenizer;
  return { format: 1, label, prompts, opener, end_token: endToken.id, batch_size, max_new_tokens };
}

export async function bundleOptions(project: Project, job: StoredJob): Promise<BundleOptions> {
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
